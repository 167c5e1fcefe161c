"""The suites: for each, the ratios of all its workloads on one device, and their geometric mean."""

from dataclasses import dataclass
from statistics import geometric_mean

from .. import targets
from ..targets import Section
from .results import Run
from .tables import at_least, by_device
from .verdict import Verdict, latest


@dataclass
class Suite:
    section: Section
    rows: list[Verdict]  # those that have a ratio or failed; never empty

    @property
    def gpu(self) -> bool:
        return self.rows[0].run.gpu

    @property
    def device(self) -> str:
        """A driver's name for a CPU says less than the host's."""
        run = self.rows[0].run
        return run.device if run.gpu else run.host or run.device

    @property
    def ranked(self) -> list[Verdict]:
        """The rows that have a ratio, Kiln's best first."""
        return sorted((row for row in self.rows if not row.error), key=ratio)

    @property
    def mean(self) -> float | None:
        """None unless every workload has a ratio: a part of a suite could be picked to flatter."""
        whole = len(self.ranked) == len(self.section.targets)
        return geometric_mean(map(ratio, self.rows)) if whole else None

    @property
    def lower_bound(self) -> bool:
        return any(row.missing for row in self.ranked)

    @property
    def headline(self) -> str:
        if self.mean is None:
            return f"none ({len(self.ranked)} of {len(self.section.targets)} timed)"
        return f"{at_least(self.lower_bound)}{self.mean:.2f} x"


def ratio(row: Verdict) -> float:
    assert row.value is not None
    return row.value


def suites_of(runs: list[Run]) -> list[Suite]:
    """On a GPU, then on a CPU. Each comes from the device that has the most of its rows, and then the newest."""
    suites = []
    for gpu in (True, False):
        devices = [group for group in by_device(runs) if group[0].gpu == gpu]
        for section in (section for section in targets.sections(gpu) if section.peers):
            found = [[row for t in section.targets if (row := latest(t, own)) and row.decided] for own in devices]
            if any(found):
                rows = max(filter(None, found), key=lambda rows: (len(rows), min(row.run.time for row in rows)))
                suites.append(Suite(section, rows))
    return suites
