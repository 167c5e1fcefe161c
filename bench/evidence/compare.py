"""Finds what became slower from one set of runs to another."""

from typing import NamedTuple

from ..targets import KILN
from .results import EvidenceError, Figure, Run


class Change(NamedTuple):
    text: str
    worse: bool


def latest_figures(runs: list[Run]) -> dict[tuple[str, bool, str], Figure]:
    """Kiln's, by device, sizes and workload."""
    ordered = sorted(runs, key=lambda run: run.time)
    return {(run.device, run.smoke, f.workload): f for run in ordered for f in run.figures if f.by == KILN}


def change(old: Figure, new: Figure, tolerance: float) -> Change:
    if new.error:
        return Change(f"{new.workload:28} FAILED: {new.error}", True)
    if old.error:
        return Change(f"{new.workload:28} no longer fails", False)
    ratio = new.microseconds / old.microseconds
    worse = ratio > 1 + tolerance
    text = f"{new.workload:28} {old.microseconds:12.1f} -> {new.microseconds:12.1f} us {ratio - 1:+8.1%}"
    launches = f"  launches {old.launches} -> {new.launches}" if old.launches != new.launches else ""
    return Change(text + launches + ("  SLOWER" if worse else ""), worse)


def changes(old_runs: list[Run], new_runs: list[Run], tolerance: float) -> list[Change]:
    old, new = latest_figures(old_runs), latest_figures(new_runs)
    found = [change(old[key], new[key], tolerance) for key in new if key in old]
    if not found:
        old_devices, new_devices = (sorted({run.device for run in runs}) for runs in (old_runs, new_runs))
        raise EvidenceError(
            f"the files share no workload on one device at one size: the old has {old_devices}, the new {new_devices}"
        )
    if len(found) < len(old):
        found.append(Change(f"{len(old) - len(found)} of the old file's figures are not in the new one", False))
    return found
