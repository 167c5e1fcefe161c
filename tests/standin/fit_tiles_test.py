"""scripts/fit-tiles, on the surveys that `kiln tune` makes of the stand-in driver's devices, with made-up times."""

import copy
import functools
import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
from fit_tiles import Survey, report, table_row

TABLE = Path(__file__).parents[2] / "compiler/kernels/product/tiles.ipp"


@functools.cache
def surveyed(device, *options):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "standin.icd").write_text(os.environ["DRIVER"], encoding="utf-8")
        posing = {"OCL_ICD_VENDORS": f"{folder}/", "STANDIN_DEVICE": device, "STANDIN_LOG": os.devnull}
        posing["KILN_CACHE_DIR"] = "off"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("KILN_", "OCL_ICD_"))}
        command = [os.environ["KILN"], "tune", "--survey", f"{folder}/survey.json", *options]
        subprocess.run(command, env=inherited | posing, check=True, stdout=subprocess.DEVNULL)
        return json.loads(Path(folder, "survey.json").read_text(encoding="utf-8"))


def with_known_costs(device):
    """A survey whose times follow from another table than its own, and that table."""
    survey = Survey.of(surveyed(device))
    random = np.random.default_rng(0)
    known = {tile: np.round((costs + 20) * random.uniform(0.5, 2, 6)) for tile, costs in survey.table.items()}
    for tile, costs in known.items():  # a tile that meets no narrow operand cannot show what one costs
        for place, column in ((4, "narrow_a"), (5, "narrow_b")):
            if not survey.times[column][survey.times["tile"] == tile].any():
                costs[place] = survey.table[tile][place]
    survey.times["adding_ns"] = survey.times["adding"]
    survey.times["product_ns"] = survey.predicted(known) - survey.times["adding"]
    return survey, known


class Fit(unittest.TestCase):
    def test_the_surveys_have_every_row_of_the_table_as_it_is_written(self):
        rows = [
            table_row(tile, surveyed(device)["table"][tile]["sizes"], costs)
            for device in ("h100", "cpu")
            for tile, costs in Survey.of(surveyed(device)).table.items()
        ]
        self.assertIn("\n".join(["start   narrow", *rows, "});"]), TABLE.read_text(encoding="utf-8"))

    def test_a_known_table_is_recovered(self):
        survey, known = with_known_costs("h100")
        fitted = survey.fit(np.full(len(survey.times["tile"]), True))
        np.testing.assert_allclose(survey.predicted(fitted), survey.predicted(known), rtol=0.01)
        # Where a turn is quicker than its fetches, the times do not show how much.
        fetching = {tile: survey.times["fetching"][survey.times["tile"] == tile].min() for tile in known}
        shown = [tile for tile, costs in known.items() if costs[0] > fetching[tile]]
        self.assertGreater(len(shown), 0.8 * len(known))
        for tile in shown:
            np.testing.assert_allclose(fitted[tile], known[tile], rtol=0.01, err_msg=tile)
        self.assertGreater(survey.regrets(survey.table).mean(), 1.1)
        self.assertLess(survey.regrets(fitted).mean(), 1.001)

    def test_noise_and_outliers_leave_the_choices_good_on_other_shapes(self):
        survey, _ = with_known_costs("cpu")
        random, count = np.random.default_rng(1), len(survey.times["tile"])
        noisy = copy.deepcopy(survey)
        noisy.times["product_ns"] *= random.lognormal(0, 0.03, count) * np.where(random.random(count) < 0.05, 5, 1)
        fitted = noisy.fit(survey.times["product"] % 4 != 0)
        self.assertLess(survey.regrets(fitted)[::4].mean(), 1.02)

    def test_the_report_has_the_rows_and_the_regrets(self):
        text = report(with_known_costs("cpu")[0])
        self.assertRegex(text, r"\n    \{panels,   64,   64,    64,")
        self.assertRegex(text, r"\nall +1\.(?!00)\d+ +[\d.]+ +1\.00\d +[\d.]+ +1\.00\d +[\d.]+$")

    def test_a_survey_out_of_time_names_what_it_left_out(self):
        file = surveyed("gpu", "--seconds", "0", "--shapes", "2")
        self.assertEqual([product["series"] for product in file["products"]], ["f32 by_transposed"] * 2)
        self.assertIn("The survey left out f32 plain.", report(Survey.of(file)))

    def test_another_formula_or_another_file_is_refused(self):
        file = copy.deepcopy(surveyed("cpu"))
        file["products"][3]["times"][2]["predicted_ns"] *= 1.001
        self.assertRaisesRegex(ValueError, "predictions are not this script's", Survey.of, file)
        self.assertRaisesRegex(ValueError, "not a file from `kiln tune --survey`", Survey.of, [])


if __name__ == "__main__":
    unittest.main()
