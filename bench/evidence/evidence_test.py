"""Tests of judging, merging, comparing and publishing, on made-up figures."""

import sys
import tempfile
import unittest
from contextlib import ExitStack
from pathlib import Path
from xml.etree import ElementTree

from .. import targets
from ..targets import BARE, COMPILED, CUDNN, EAGER, KILN, Measure, Source
from . import collect, compare, document, results, tables
from .results import EvidenceError, Figure, Run
from .verdict import Verdict


def run_of(*figures: Figure, time: str = "1", gpu: bool = True, device: str = "Card") -> Run:
    return Run(time, device, "Platform", "1.0", gpu, figures=list(figures))


def kiln(workload: str, microseconds: float, launches: int = 1, peak_bytes: int = 1000) -> Figure:
    return Figure(workload, KILN, microseconds=microseconds, launches=launches, bytes=1000, peak_bytes=peak_bytes)


def peer(workload: str, microseconds: float, by: str = COMPILED) -> Figure:
    return Figure(workload, by, microseconds=microseconds, bytes=1000)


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
            self.assertIs(verdict(run_of(figure, peer("chain", 100))).must_met, met)

    def test_a_share_of_bandwidth_is_a_floor(self) -> None:
        judged = verdict(run_of(kiln("chain", 125), peer("copy", 100, BARE), gpu=False))
        self.assertEqual((judged.value, judged.must_met, judged.aim_met), (0.8, True, False))

    def test_tf32_convolutions_meet_the_faster_precision_of_each_entry(self) -> None:
        run = run_of()
        for i, name in enumerate(targets.CONV_PASSES):
            run.figures += [kiln(f"{name}_tf32", 30), peer(f"{name}_tf32", 20, CUDNN)]
            run.figures += [peer(f"{name}_f32", 10 if i % 2 else 90, CUDNN)]
        self.assertEqual(verdict(run).value, 2)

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
        self.assertEqual(collect.wanted(run, "must"), [Source("chain", COMPILED)])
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
        results.save(runs, self.folder / "a.json")
        self.assertEqual(results.load(self.folder / "a.json"), runs)

    def test_other_files_are_refused_by_name(self) -> None:
        for text in [b"", b"[]", b"{}", b'{"format": 2}', b'{"format": 1, "runs": [{"figures": [{}]}]}', b"\xff"]:
            with self.assertRaisesRegex(EvidenceError, "a.json"):
                results.parse(text, "a.json")

    def test_the_page_keeps_its_method_and_shows_a_loss(self) -> None:
        page = self.folder / "performance.md"
        page.write_text(f"Method\n{document.MARK}\nstale")
        document.write([run_of(kiln("softmax", 300), peer("softmax", 100), device="A <b> | & card")], self.folder)
        self.assertRegex(page.read_text(), r"(?s)^Method\n.*3\.00 x \| 1\.05 x, 1 launch: \*\*missed")
        self.assertRegex(page.read_text(), r"(?s)Targets not measured, and not counted: \d+.*Not measured: `chain`")
        self.assertNotIn("### Models", page.read_text())
        self.assertNotIn("stale", page.read_text())
        self.assertIn(
            "A <b> | & card", "".join(ElementTree.parse(self.folder / "performance.svg").getroot().itertext())
        )
