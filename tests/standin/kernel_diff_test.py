"""The parts of scripts/kernel-diff: real programs on the stand-in driver, and the comparison of made-up kernels."""

import os
import re
import unittest
from pathlib import Path

from kernel_diff.compare import Side, compare, diff_lines, name_of
from kernel_diff.record import BENCH, DEVICES, Case, Record, cases_of, ending_of, kernel_text, record
from kernel_diff.workshop import lenient

DRIVER, PROGRAMS = Path(os.environ["DRIVER"]), Path(os.environ["PROGRAMS"])


def workload(name, device):
    return record(DRIVER, next(case for case in cases_of(PROGRAMS / BENCH) if case.name == name), device)


class StandIn(unittest.TestCase):
    def test_each_device_gets_its_own_product(self):
        marks = {"cpu": "float16", "gpu": "barrier(", "h100": "wgmma.mma_async"}
        for device, mark in marks.items():
            with self.subTest(device):
                found = workload("gemm_4096_f16", device)
                self.assertEqual(found.ending, "")
                (product,) = (text for text in found.kernels if "matmul" in name_of(text))
                self.assertIn(mark, product)
                self.assertEqual(bool(re.search(r"\basm\b", product)), device == "h100")
                self.assertTrue(any(launch.startswith(name_of(product)) for launch in found.launches))

    def test_the_kernels_of_a_plan_come_one_by_one_and_the_same_each_time(self):
        for device in DEVICES:
            with self.subTest(device):
                found = workload("mlp_step", device)
                self.assertEqual(found.ending, "")
                self.assertGreater(len(found.kernels), 5)
                self.assertEqual({text.count("\nkernel ") for text in found.kernels}, {1})
                self.assertEqual(found, workload("mlp_step", device))

    def test_a_test_program_runs_case_by_case(self):
        program = next(PROGRAMS.glob("*_products_test"))
        case = next(case for case in cases_of(program) if "portable family" in case.name)
        found = record(DRIVER, case, "gpu")
        self.assertEqual(found.ending, "")
        self.assertTrue(any("matmul" in name_of(text) for text in found.kernels))

    def test_cases_with_threads_are_left_out(self):
        cases = cases_of(next(PROGRAMS.glob("*_endurance_test")))
        self.assertEqual({case.has_threads for case in cases}, {False, True})
        found = record(DRIVER, next(case for case in cases if case.has_threads), "cpu")
        self.assertEqual((found.kernels, found.left_out), ([], "its threads race"))

    def test_an_early_end_is_told(self):
        self.assertEqual(record(DRIVER, Case("", ["sh", "-c", "kill $$"]), "cpu").ending, "ended by SIGTERM")
        self.assertRegex(record(DRIVER, Case("", [str(PROGRAMS / BENCH), "--what"]), "cpu").ending, "^exited with")
        self.assertEqual(ending_of("a_test", 1, '<Exception line="1">\n  a &lt; b\n</Exception>'), "threw: a < b")
        self.assertEqual(ending_of("a_test", 1, '<Expression success="false"/></TestCase>'), "")
        self.assertEqual(ending_of("a_test", 0, "<Catch></Catch>"), "exited with 0")

    def test_a_failed_requirement_does_not_end_a_test(self):
        self.assertEqual(lenient("tests/a.cpp", b"REQUIRE(a); REQUIRE_FALSE(b);"), b"CHECK(a); CHECK_FALSE(b);")

    def test_options_count_unless_they_are_for_warnings(self):
        self.assertEqual(kernel_text("-a -w", "text"), kernel_text("-a -Werror", "text"))
        self.assertNotEqual(kernel_text("-a", "text"), kernel_text("-a -cl-mad-enable", "text"))


def kernel(name, body="x = 1;"):
    return f"kernel __attribute__((reqd_work_group_size(1, 1, 1)))\nvoid {name}() {{\n{body}\n}}\n"


def side(program="a_test", launches=(), **cases):
    return Side.of(Record(program, case, "cpu", kernels, list(launches)) for case, kernels in cases.items())


def counts(old, new):
    """Same, changed, new and gone."""
    found = compare(old, new)
    return found.same, len(found.changed), len(found.new), len(found.gone)


ADD, OTHER_ADD, SUM = kernel("add"), kernel("add", "x = 2;"), kernel("sum")


class Comparison(unittest.TestCase):
    def test_moved_and_renamed_tests_change_nothing(self):
        self.assertEqual(counts(side(a=[ADD, SUM], b=[SUM]), side("b_test", a=[SUM, ADD], c=[SUM])), (2, 0, 0, 0))

    def test_a_changed_kernel_is_shown_against_its_namesake(self):
        found = compare(side(a=[ADD, SUM]), side(a=[kernel("sum", ""), OTHER_ADD]))
        self.assertEqual(list(found.changed), [(ADD, OTHER_ADD), (SUM, kernel("sum", ""))])
        self.assertIn(" void add() {\n-x = 1;\n+x = 2;\n }", "\n".join(diff_lines("cpu", found)))

    def test_it_is_found_under_a_new_name_or_in_a_renamed_case(self):
        self.assertEqual(counts(side(a=[ADD]), side(a=[SUM])), (0, 1, 0, 0))
        self.assertEqual(counts(side(a=[ADD]), side(b=[OTHER_ADD])), (0, 1, 0, 0))

    def test_it_is_found_though_another_case_keeps_the_old_text(self):
        self.assertEqual(counts(side(a=[ADD], b=[ADD]), side(a=[OTHER_ADD], b=[ADD])), (1, 1, 0, 0))

    def test_only_a_new_case_makes_new_kernels(self):
        self.assertEqual(counts(side(a=[ADD]), side(a=[ADD], b=[OTHER_ADD])), (1, 0, 1, 0))
        self.assertEqual(counts(side(a=[ADD]), side(a=[ADD, OTHER_ADD])), (1, 1, 0, 0))

    def test_a_kernel_that_no_case_makes_is_gone(self):
        self.assertEqual(counts(side(a=[ADD, SUM]), side(a=[ADD])), (1, 0, 0, 1))

    def test_other_launches_are_noticed(self):
        found = compare(side(a=[ADD], launches=["add: 64"]), side(a=[ADD], launches=["add: 128"]))
        self.assertEqual(list(diff_lines("cpu", found))[-2:], ["-add: 64", "+add: 128"])


if __name__ == "__main__":
    unittest.main()
