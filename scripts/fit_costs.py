#!/usr/bin/env python3
"""Fits the cost model's constants to a file from `kiln_bench sweep --json`, for compiler/base/hardware.hpp.

It takes the programs of one kernel that only stream through memory. The fit has the least sum of errors in the
logarithms of their times, so a few slow kernels do not move it.
"""

import argparse
import json
import math
import re
import statistics
import sys
from pathlib import Path
from typing import NamedTuple

KINDS = ("map", "reduction", "normalisation", "gradient")
FEWEST = 8


class Sample(NamedTuple):
    moved: int  # bytes
    nanoseconds: float


class Fit(NamedTuple):
    launch: float  # nanoseconds
    rate: float  # bytes in a nanosecond

    def errors(self, samples: list[Sample]) -> list[float]:
        """Against the model of compiler/base/cost.ipp."""
        return [abs(math.log((self.launch + moved / self.rate) / time)) for moved, time in samples]


def samples_of(lines: list[str]) -> list[Sample]:
    samples = []
    for outcome in map(json.loads, lines):
        if outcome.get("kind") not in KINDS or outcome["error"] or outcome["fused"] <= 0 or outcome["flops"] > 0:
            continue
        kernels = re.findall(r", moving (\d+) bytes", outcome["plan"])
        if len(kernels) == 1:
            samples.append(Sample(int(kernels[0]), 1000 * outcome["fused"]))
    return samples


def fitted(samples: list[Sample]) -> Fit:
    """Searches a grid around the best fit so far, ever more finely."""
    best = Fit(min(time for _, time in samples), max(moved / time for moved, time in samples))
    for halvings in range(12):
        factors = [2 ** (k / 2**halvings) for k in range(-4, 5)]
        grid = [Fit(best.launch * a, best.rate * b) for a in factors for b in factors]
        best = min(grid, key=lambda fit: sum(fit.errors(samples)))
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", type=Path)
    parser.add_argument("--units", type=int, default=132, help="the device's compute units")
    parser.add_argument("--gigahertz", type=float, default=1.7, help="its clock")
    options = parser.parse_args()
    if options.units < 1 or not options.gigahertz > 0:
        parser.error("the units and the clock must be positive")
    try:
        samples = samples_of(options.sweep.read_text(encoding="utf-8").splitlines())
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        sys.exit(f"fit_costs: {options.sweep} is not what `kiln_bench sweep --json` writes: {error!r}.")
    if len(samples) < FEWEST:
        sys.exit(f"fit_costs: {options.sweep} has {len(samples)} programs that suit, and {FEWEST} are needed.")
    fit = fitted(samples)
    print(f"launch_cost: {fit.launch * options.gigahertz:.0f} cycles, or {fit.launch / 1000:.1f} us")
    print(f"memory_bytes_a_cycle: {fit.rate / options.gigahertz / options.units:.1f}, or {fit.rate:.0f} GB/s")
    print(f"The median error over {len(samples)} programs is {math.expm1(statistics.median(fit.errors(samples))):.0%}.")


if __name__ == "__main__":
    main()
