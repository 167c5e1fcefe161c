"""Tests of judging, merging, comparing and publishing, on made-up figures."""

import json
import shutil
import subprocess
import sys
import tempfile
import unittest
from contextlib import ExitStack
from pathlib import Path
from xml.etree import ElementTree

from .. import targets
from ..targets import BARE, COMPILED, COMPILED_GRAPH, CUDNN, EAGER, IN_GRAPH, KILN, OPENBLAS, Measure, Source
from . import collect, compare, document, headlines, results, sweeps, tables
from .results import UNKNOWN, EvidenceError, Figure, Run
from .suites import suites_of
from .verdict import Verdict

ROOT = Path(__file__).resolve().parents[2]


def run_of(*figures: Figure, time: str = "1", gpu: bool = True, device: str = "Card") -> Run:
    return Run(time, device, "Platform", "1.0", gpu, figures=list(figures))


def kiln(workload: str, microseconds: float, launches: int = 1, peak_bytes: int = 1000) -> Figure:
    return Figure(workload, KILN, microseconds=microseconds, launches=launches, bytes=1000, peak_bytes=peak_bytes)


def peer(workload: str, microseconds: float, by: str = COMPILED) -> Figure:
    return Figure(workload, by, microseconds=microseconds, bytes=1000)


def suite_run(title: str, ratios: list[float], time: str = "1", gpu: bool = True, device: str = "Card") -> Run:
    """The suite's first rows, with all their peers."""
    section = next(section for section in targets.sections(gpu) if section.title == title)
    run = run_of(time=time, gpu=gpu, device=device)
    for target, ratio in zip(section.targets, ratios, strict=False):
        [(workload, against)] = target.terms
        run.figures += [kiln(workload, 100 * ratio), *(peer(source.workload, 100, source.by) for source in against)]
    return run


def verdict(*runs: Run) -> Verdict:
    return tables.verdicts_of(list(runs))[0]


def verdict_on(measure: Measure, *runs: Run) -> Verdict:
    return next(verdict for verdict in tables.verdicts_of(list(runs)) if verdict.target.measure == measure)


class Judging(unittest.TestCase):
    def test_a_must_covers_time_launches_and_memory(self) -> None:
        for figure, met in [
            (kiln("chain", 104), True),
            (kiln("chain", 106), False),
            (kiln("chain", 90, launches=2), False),
            (kiln("chain", 90, peak_bytes=1020), False),
            (Figure("chain", KILN, error="wrong"), False),
        ]:
            self.assertIs(verdict(run_of(figure, peer("chain", 100), peer("chain", 101, COMPILED_GRAPH))).must_met, met)

    def test_the_faster_of_a_peer_and_its_graph_counts(self) -> None:
        for called, replayed in [(20, 5), (5, 20)]:
            run = run_of(kiln("chain", 10), peer("chain", called), peer("chain", replayed, COMPILED_GRAPH))
            self.assertEqual(tables.result(verdict(run)), "2.00 x")

    def test_without_one_of_its_peers_a_ratio_is_a_lower_bound_that_meets_nothing(self) -> None:
        for microseconds, shown, met in [(50, "≥ 0.50 x", None), (200, "≥ 2.00 x", False)]:
            judged = verdict(run_of(kiln("chain", microseconds), peer("chain", 100)))
            self.assertEqual((tables.result(judged), judged.must_met, judged.aim_met), (shown, met, met))
            self.assertIn(f"not timed against: {COMPILED_GRAPH}.", "".join(tables.gaps([judged])))

    def test_a_graph_that_fails_is_named_with_its_error(self) -> None:
        judged = verdict(run_of(kiln("chain", 1), peer("chain", 2), Figure("chain", COMPILED_GRAPH, "no capture")))
        self.assertEqual(tables.result(judged), "≥ 0.50 x")
        self.assertEqual(list(tables.gaps([judged])), [f"{COMPILED_GRAPH} failed on `chain`: no capture\n"])

    def test_a_run_with_all_peers_outranks_a_later_one_with_some(self) -> None:
        whole, part = suite_run("Streaming", [2]), run_of(kiln("chain", 1), peer("chain", 1), time="2")
        self.assertIs(verdict(whole, part).run, whole)

    def test_every_row_against_pytorch_has_a_graph_among_its_peers(self) -> None:
        for term in (term for target in targets.every(True) for term in target.terms):
            peers = [s.by for s in term.against if s.by not in (KILN, BARE) and collect.library_of(s) == "torch"]
            if peers and not term.workload.startswith("big_lstm"):
                self.assertTrue(any(by.endswith(IN_GRAPH) for by in peers), term.workload)

    def test_a_first_call_says_whether_it_had_a_process_to_itself(self) -> None:
        for fresh, shown in [(True, "250"), (False, "250 †")]:
            run = run_of(Figure("spmv", KILN, microseconds=1, first_microseconds=250e3, fresh=fresh))
            self.assertEqual(tables.cells(verdict(run))["First call, ms"], shown)

    def test_a_tiny_ratio_keeps_a_digit(self) -> None:
        self.assertEqual(tables.result(verdict(suite_run("Streaming", [0.004]))), "0.004 x")

    def test_a_share_of_bandwidth_is_a_floor(self) -> None:
        judged = verdict_on(Measure.BANDWIDTH_SHARE, run_of(kiln("chain", 125), peer("copy", 100, BARE), gpu=False))
        self.assertEqual((judged.value, judged.must_met, judged.aim_met), (0.8, True, False))

    def test_tf32_convolutions_meet_the_faster_precision_of_each_entry(self) -> None:
        run = run_of()
        for i, name in enumerate(targets.CONV_PASSES):
            run.figures += [kiln(f"{name}_tf32", 30), peer(f"{name}_tf32", 20, CUDNN)]
            run.figures += [peer(f"{name}_f32", 10 if i % 2 else 90, CUDNN)]
        self.assertEqual(next(v.value for v in tables.verdicts_of([run]) if v.target.terms == targets.TF32_TERMS), 2)

    def test_the_mean_is_geometric_and_over_the_fastest_peer_of_each_row(self) -> None:
        run = run_of()
        for i, (name, peers) in enumerate(targets.NEARBY_TERMS):
            run.figures.append(kiln(name, 400 if i % 2 else 25))
            run.figures += [peer(name, 100 if j == i % len(peers) else 900, by) for j, (_, by) in enumerate(peers)]
        judged = verdict_on(Measure.MEAN_RATIO, run)
        self.assertAlmostEqual(judged.value or 0, 1)
        self.assertEqual((judged.must_met, judged.aim_met), (True, False))
        run.figures.pop()
        self.assertIsNone(verdict_on(Measure.MEAN_RATIO, run).must_met)

    def test_a_first_call_counts_only_with_empty_caches(self) -> None:
        cold = run_of(Figure("spmv", KILN, microseconds=1, first_microseconds=2e6, fresh=True))
        warm = run_of(Figure("spmv", KILN, microseconds=1, first_microseconds=1e3), time="2")
        self.assertIsNone(verdict_on(Measure.FIRST_SECONDS, warm).must_met)
        self.assertEqual(tables.must_cell(verdict_on(Measure.FIRST_SECONDS, cold, warm)), "1.5 s: **missed**")

    def test_a_peak_is_in_mebibytes(self) -> None:
        for peak_bytes, met in [(300 << 20, True), (301 << 20, False)]:
            run = run_of(kiln("attention_forward", 1, peak_bytes=peak_bytes))
            self.assertIs(verdict_on(Measure.PEAK_MEBIBYTES, run).must_met, met)

    def test_runs_of_different_workloads_are_all_kept(self) -> None:
        runs = [run_of(kiln("chain", 1), peer("chain", 1)), run_of(kiln("gpt2_train", 1), time="2")]
        self.assertEqual(tables.runs_in_use(runs), runs)

    def test_a_ratio_never_spans_runs(self) -> None:
        self.assertIsNone(verdict(run_of(kiln("chain", 1)), run_of(peer("chain", 2), time="2")).must_met)

    def test_the_latest_deciding_run_wins_and_the_rest_are_dropped(self) -> None:
        old, new = (run_of(kiln("chain", t), peer("chain", 100), time=time) for t, time in [(50, "1"), (200, "2")])
        alone = run_of(kiln("chain", 10), time="3")
        self.assertEqual(tables.runs_in_use([new, alone, old]), [new])
        failed = run_of(Figure("chain", KILN, error="wrong"), time="4")
        self.assertEqual(tables.runs_in_use([new, failed]), [failed])


class Suites(unittest.TestCase):
    def test_a_suite_has_one_ratio_to_another_library_for_each_workload(self) -> None:
        for gpu in (True, False):
            rows = [target for section in targets.sections(gpu) if section.peers for target in section.targets]
            self.assertEqual(len({row.title for row in rows}), len(rows))
            for row in rows:
                [term] = row.terms
                self.assertEqual(row.measure, Measure.TIME_RATIO)
                self.assertTrue(term.against and not {source.by for source in term.against} & {KILN, BARE})

    def test_only_a_whole_suite_has_a_mean(self) -> None:
        run = suite_run("Solvers", [0.5, 1, 4, 8])
        self.assertEqual(suites_of([run])[0].headline, "2.00 x")
        run.figures.pop()
        self.assertEqual(suites_of([run])[0].headline, "≥ 2.00 x")
        self.assertEqual(suites_of([suite_run("Solvers", [0.5, 1, 4])])[0].headline, "none (3 of 4 timed)")

    def test_one_run_of_everything_leaves_no_gap(self) -> None:
        for gpu in (True, False):
            terms = [term for target in targets.every(gpu) for term in target.terms]
            run = run_of(*(kiln(name, 200) for name in dict.fromkeys(term.workload for term in terms)), gpu=gpu)
            sources = [*collect.wanted(run, "must"), Source("gemm_1024_f32", OPENBLAS)]
            run.figures += [peer(source.workload, 100, source.by) for source in sources]
            count = sum(bool(section.peers) for section in targets.sections(gpu))
            self.assertEqual([suite.headline for suite in suites_of([run])], ["2.00 x"] * count)

    def test_the_fullest_device_is_shown_and_then_the_newest(self) -> None:
        old = suite_run("Solvers", [1] * 4, device="Old")
        for ratios, shown in [([2.0] * 3, "Old"), ([2.0] * 4, "Card")]:
            self.assertEqual(suites_of([old, suite_run("Solvers", ratios, time="2")])[0].device, shown)

    def test_a_new_failure_does_not_hide_behind_another_device(self) -> None:
        new = suite_run("Solvers", [1] * 4, time="2")
        new.figures[0].error = "wrong"
        suites = suites_of([suite_run("Solvers", [1] * 4, device="Old"), new])
        self.assertIsNone(suites[0].mean)
        self.assertIn("It fails `cholesky_16384_of_32`.", headlines.losses(suites))

    def test_the_losses_are_counted_and_the_worst_named_on_both_kinds_of_device(self) -> None:
        runs = [suite_run("Solvers", [0.5, 2, 1, 3]), suite_run("Streaming", [0.5, 1.5], gpu=False, device="Cores")]
        self.assertEqual(
            headlines.losses(suites_of(runs)),
            "On a GPU Kiln is the slower in 2 of 4 workloads, most of all `solve_1_of_4096` (3.00 x) and "
            "`solve_16384_of_32` (2.00 x). On a CPU Kiln is the slower in 1 of 2 workloads, most of all `gelu` "
            "(1.50 x).",
        )


class Comparing(unittest.TestCase):
    def test_only_a_slowdown_past_the_tolerance_or_a_failure_is_worse(self) -> None:
        old = [run_of(kiln("chain", 100))]
        for figure, worse in [
            (kiln("chain", 109), False),
            (kiln("chain", 111), True),
            (Figure("chain", KILN, "x"), True),
        ]:
            self.assertIs(compare.changes(old, [run_of(figure)], 0.1)[0].worse, worse)

    def test_other_devices_do_not_compare(self) -> None:
        with self.assertRaisesRegex(EvidenceError, "share no workload"):
            compare.changes([run_of(kiln("chain", 1))], [run_of(kiln("chain", 1), device="Other")], 0.1)


class Collecting(unittest.TestCase):
    def test_only_the_peers_of_right_results_are_wanted(self) -> None:
        run = run_of(kiln("chain", 1), Figure("gelu", KILN, error="wrong"))
        self.assertEqual(collect.wanted(run, "must"), [Source("chain", COMPILED), Source("chain", COMPILED_GRAPH)])
        self.assertIn(Source("chain", EAGER), collect.wanted(run, "all"))

    def errors_of(self, workloads: list[str], timeout: float = 60) -> list[str]:
        """By a peer that runs each workload's name as Python."""
        script = (
            "from bench.peers import runner; import os, time; runner.begin(False, {});"
            "runner.send_all(runner.parser('').parse_args().sources, lambda source: eval(source.workload))"
        )
        sources = [Source(workload, EAGER) for workload in workloads]
        with ExitStack() as stack:

            def start(own: list[Source]) -> collect.Peer:
                return collect.Peer([sys.executable, "-B", "-c", script, *map(":".join, own)], {}, stack)

            return [figure.error for figure in collect.figures_of(start(sources), start, sources, run_of(), timeout)]

    def test_a_peer_that_hangs_fails_its_figures(self) -> None:
        self.assertEqual(self.errors_of(["time.sleep(60)", "1"], 0.1), ["its process took more than 0.1 s"] * 2)

    def test_a_failure_or_a_crash_costs_one_figure(self) -> None:
        self.assertEqual(
            self.errors_of(["1", "1 / 0", "2", "os._exit(3)", "3"]),
            ["", "ZeroDivisionError: division by zero", "", "its process ended with status 3", ""],
        )


class Files(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def test_runs_come_back_as_saved(self) -> None:
        runs = [run_of(kiln("chain", 1.5), Figure("gelu", KILN, error="wrong"))]
        runs[0].commit = "abc-dirty"
        results.save(runs, self.folder / "a.json")
        self.assertEqual(results.load(self.folder / "a.json"), runs)

    def test_other_files_are_refused_by_name(self) -> None:
        for text in [b"", b"[]", b"{}", b'{"format": 2}', b'{"format": 1, "runs": [{"figures": [{}]}]}', b"\xff"]:
            with self.assertRaisesRegex(EvidenceError, "a.json"):
                results.parse(text, "a.json")

    def test_a_commit_is_dirty_once_its_code_changes(self) -> None:
        def git(*arguments: str) -> str:
            settings = ["-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"]
            return subprocess.check_output(["git", *settings, *arguments], cwd=self.folder, text=True).strip()

        self.assertEqual(collect.commit_of(self.folder), UNKNOWN)
        if not shutil.which("git"):
            self.skipTest("git is not installed")
        git("init", "--quiet")
        git("commit", "--quiet", "--allow-empty", "--message", "Begin")
        head = git("rev-parse", "HEAD")[:12]
        (self.folder / "bench").mkdir()
        for name, expected in [("README.md", head), ("bench/results.json", head), ("bench/new.cpp", f"{head}-dirty")]:
            (self.folder / name).touch()
            self.assertEqual(collect.commit_of(self.folder), expected)

    def pages(self) -> list[Path]:
        (self.folder / "docs").mkdir()
        pages = [self.folder / name for name in ("README.md", "docs/performance.md", "docs/results.md")]
        for page in pages:
            page.write_text(f"Before\n{document.BEGIN}\nstale\n{document.END}\nAfter\n")
        return pages

    def test_the_pages_keep_their_prose_and_show_a_loss_and_its_commit(self) -> None:
        pages, run = self.pages(), suite_run("Streaming", [3], device="A <b> | & card")
        run.commit = "abc-dirty"
        document.write([run], [], self.folder)
        texts = [page.read_text(encoding="utf-8") for page in pages]
        for text in texts:
            self.assertRegex(text, r"(?s)^Before\n.*3\.00 x.*\nAfter\n$")
            self.assertIn("abc-dirty", text)
            self.assertNotIn("stale", text)
        self.assertRegex(texts[2], r"3\.00 x \| 1\.05 x, 1 launch: \*\*missed")
        self.assertRegex(texts[2], r"(?s)Targets not measured, and not counted: \d+.*Not measured: `gelu`")
        self.assertNotIn("### Models", texts[2])
        picture = ElementTree.parse(self.folder / "docs/performance.svg").getroot()
        self.assertIn("A <b> | & card", "".join(picture.itertext()))

    def test_a_sweep_shows_its_median_and_its_worst_programs(self) -> None:
        def printed(error: str) -> list[str]:
            same = {"kind": "map", "error": error}
            outcomes = [
                {"number": n, "share": (7 - n) / 10, "slowdown": n / 5, "memory_bound": n < 3, "program": f"p{n}"}
                for n in range(7)
            ]
            return [json.dumps({"device": "Card", "gpu": True}), *(json.dumps(same | o) for o in outcomes)]

        file, pages = self.folder / "sweep.json", self.pages()
        sweeps.save([sweeps.from_lines(printed(""), "abc", seed, 1000) for seed in (1, 2)], file)
        document.write([], sweeps.latest(sweeps.load(file)), self.folder)
        page = pages[1].read_text(encoding="utf-8")
        self.assertIn("**40%** | 3: median 60%, least 50% | 1 | 2 | abc |", page)
        self.assertRegex(page, r"- 10.0%: `p6`\n(.*\n){3}- 50.0%: `p2`\n\n")
        self.assertEqual(len(ElementTree.parse(self.folder / "docs/sweep.svg").findall("{*}circle")), 7)
        with self.assertRaisesRegex(EvidenceError, "failed"):
            sweeps.from_lines(printed("wrong"), "abc", 1, 1000)

    def test_a_page_without_its_marks_is_refused_before_any_is_written(self) -> None:
        readme, _, last = self.pages()
        last.write_text(document.BEGIN)
        with self.assertRaisesRegex(EvidenceError, "results.md lacks"):
            document.write([], [], self.folder)
        self.assertIn("stale", readme.read_text())


class Published(unittest.TestCase):
    def test_the_pages_and_the_chart_show_the_recorded_results(self) -> None:
        files = document.files(results.load(ROOT / "bench/results.json"), sweeps.load(ROOT / "bench/sweeps.json"), ROOT)
        stale = [path.name for path, text in files.items() if path.read_text(encoding="utf-8") != text]
        self.assertEqual(stale, [], "run `python3 -m bench report`")
