"""Fits the tiles' costs to a file from `kiln tune --survey`, and says how well each table chooses.

Regret is the time of the tile that a table picks for a product, over that of the quickest tile.
"""

import argparse
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

Vector: TypeAlias = NDArray[np.float64]
Table: TypeAlias = dict[str, Vector]  # by tile: busy, ends, alone, start, narrow_a, narrow_b
Columns: TypeAlias = dict[str, NDArray[Any]]

FOLDS = 4


def predicted_nanoseconds(costs: Vector, work: Columns) -> Vector:
    """As in compiler/kernels/product/tile_cost.ipp, without the kernel that adds the parts."""
    busy, ends, alone, start, narrow_a, narrow_b = costs
    narrow = (work["narrow_a"] * narrow_a + work["narrow_b"] * narrow_b) / 100
    turns = np.maximum(work["scale"] + work["narrow_scale"] * narrow, work["fetching"] / busy) * work["turns"]
    return np.hypot(work["groups"] * (turns * busy + ends), turns * alone + start)


@dataclass
class Survey:
    file: dict[str, Any]
    table: Table  # that the file was made with
    times: Columns  # a row for each tile on each product

    @staticmethod
    def of(file: dict[str, Any]) -> "Survey":
        if "kiln_survey_version" not in file or file["kiln_survey_version"] != 1:
            raise ValueError("it is not a file from `kiln tune --survey`")
        rows = [
            {"product": number, **time.pop("work"), **time}
            for number, product in enumerate(file["products"])
            for time in map(dict, product["times"])
        ]
        times = {key: np.array([row[key] for row in rows]) for key in rows[0]}
        table = {tile: np.array(row["costs"], float) for tile, row in file["table"].items() if tile in times["tile"]}
        survey = Survey(file, table, times)
        if not np.allclose(survey.predicted(table), times["predicted_ns"], rtol=1e-9):
            raise ValueError("its predictions are not this script's. The formula must be that of tile_cost.ipp")
        return survey

    def where(self, chosen: NDArray[np.bool_]) -> Columns:
        return {key: column[chosen] for key, column in self.times.items()}

    def predicted(self, table: Table) -> Vector:
        predicted = self.times["adding"].astype(float)
        for tile, costs in table.items():
            own = self.times["tile"] == tile
            predicted[own] += predicted_nanoseconds(costs, self.where(own))
        return predicted

    def regrets(self, table: Table) -> Vector:
        """For each product."""
        predicted = self.predicted(table) * np.where(self.times["parts"] > 1, self.file["split_handicap"], 1)
        measured = self.times["product_ns"] + self.times["adding_ns"]
        products = (self.times["product"] == number for number in range(len(self.file["products"])))
        return np.array([measured[own][predicted[own].argmin()] / measured[own].min() for own in products])

    def fit(self, used: NDArray[np.bool_]) -> Table:
        """To the times that are `used`."""
        tiles = self.times["tile"]
        return {tile: fit_tile(self.where(used & (tiles == tile)), old) for tile, old in self.table.items()}

    def held_out_regrets(self) -> Vector:
        """For each product, with a table that was fitted without it."""
        regrets = np.empty(len(self.file["products"]))
        for fold in range(FOLDS):
            regrets[fold::FOLDS] = self.regrets(self.fit(self.times["product"] % FOLDS != fold))[fold::FOLDS]
        return regrets


def fit_tile(times: Columns, old: Vector) -> Vector:
    """The costs with the least relative errors, of which outliers count less. One that no time shows stays `old`."""
    measured = times["product_ns"]
    if len(measured) < len(old):
        return old

    def errors(costs: Vector) -> Vector:
        return np.log(predicted_nanoseconds(costs, times) / measured)

    # The error has several minima, so the search starts both from a full device's time and from a lone work-group's.
    turn = max(np.min(measured / (times["groups"] * times["turns"] * times["scale"])), 2)
    starts = [np.array([turn, turn, share * turn, measured.min() / 2, 10, 10]) for share in (0.1, 1)]
    bounds = ([1, 0, 0, 0, 0, 0], np.inf)
    fits = [least_squares(errors, start, bounds=bounds, x_scale=start, loss="soft_l1", f_scale=0.1) for start in starts]
    costs = np.array([round(float(f"{cost:.3g}")) for cost in min(fits, key=lambda fit: fit.cost).x], float)
    shown = np.array([True, True, True, True, times["narrow_a"].any(), times["narrow_b"].any()])
    return np.where(shown, costs, old)


def table_row(tile: str, sizes: list[int], costs: Vector) -> str:
    kernel = tile.partition("_")[0] + ","
    widths = (5, 5, 6, 5, 4, 5, 4, 6, 7, 6, 7, 6, 5, 4)
    numbers = ",".join(f"{int(number):{width}}" for number, width in zip([*sizes, *costs], widths, strict=True))
    return f"    {{{kernel:7}{numbers}}},"


def report(survey: Survey) -> str:
    device, products = survey.file["device"], survey.file["products"]
    fitted = survey.fit(np.full(len(survey.times["tile"]), True))
    lines = [f"{device['name']}, driver {device['driver']}: {len(products)} products"]
    lines += [f"The survey left out {series}." for series in survey.file["left_out"]]
    lines += ["", *(table_row(tile, survey.file["table"][tile]["sizes"], costs) for tile, costs in fitted.items()), ""]

    regrets = {
        "as surveyed": survey.regrets(survey.table),
        "fitted": survey.regrets(fitted),
        "held out": survey.held_out_regrets(),
    }
    lines.append(f"{'regret: mean, worst':22}" + "".join(f"{name:>14}" for name in regrets))
    series = np.array([product["series"] for product in products])
    for name in [*dict.fromkeys(series), "all"]:
        chosen = (values if name == "all" else values[series == name] for values in regrets.values())
        lines.append(f"{name:22}" + "".join(f"{values.mean():8.3f}{values.max():6.2f}" for values in chosen))
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/fit-tiles", description=__doc__)
    parser.add_argument("survey", type=Path)
    path = parser.parse_args().survey
    try:
        survey = Survey.of(json.loads(path.read_text(encoding="utf-8")))
    except (OSError, ValueError) as error:
        sys.exit(f"fit-tiles: cannot read {path}: {error}.")
    print(report(survey))


if __name__ == "__main__":
    main()
