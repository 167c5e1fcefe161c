"""scripts/fit_costs.py, on sweeps whose constants are known."""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SCRIPT = Path(__file__).parents[1] / "scripts" / "fit_costs.py"


def outcome(moved, slowdown=1, kind="map"):
    plan = f"1 launch of 1 kernel\n\n1. map_add_f32, moving {moved} bytes\n"
    return {"kind": kind, "error": "", "flops": 0, "plan": plan, "fused": slowdown * (6 + moved / 2e6)}


def fit(lines):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sweep.jsonl")
        path.write_text("\n".join(map(json.dumps, lines)), encoding="utf-8")
        command = [sys.executable, SCRIPT, path, "--units=100", "--gigahertz=2"]
        return subprocess.run(command, capture_output=True, text=True, check=False)


class FitCosts(unittest.TestCase):
    def test_cliffs_and_other_kinds_do_not_move_the_fit(self):
        others = [{"device": "paper"}, outcome(1 << 26, 9)] + [outcome(1 << 20, 5, "scatter")] * 30
        text = fit(others + [outcome(1 << k) for k in range(12, 30)]).stdout
        self.assertIn("or 6.0 us", text)
        self.assertIn("memory_bytes_a_cycle: 10.0,", text)

    def test_bad_files_are_refused(self):
        self.assertIn("8 are needed", fit([outcome(1000)]).stderr)
        self.assertIn("is not what", fit([[1, 2]]).stderr)


if __name__ == "__main__":
    unittest.main()
