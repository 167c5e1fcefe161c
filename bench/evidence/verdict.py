"""Holds the figures of a run against a target."""

from dataclasses import dataclass
from statistics import geometric_mean

from ..targets import Measure, Source, Target
from .results import Figure, Run


@dataclass
class Verdict:
    target: Target
    run: Run
    kiln: list[Figure]  # one for each term
    against: list[Figure]  # likewise, the fastest that was timed; empty if a term has none

    @property
    def error(self) -> str:
        return next((figure.error for figure in self.kiln if figure.error), "")

    @property
    def missing(self) -> list[Source]:
        """The peers that the run has no time of. One might have been the fastest, so a ratio is then a lower bound."""
        return [source for term in self.target.terms for source in term.against if not self.run.timed(source)]

    @property
    def microseconds(self) -> float:
        return sum(figure.microseconds for figure in self.kiln)

    @property
    def other_microseconds(self) -> float:
        return sum(figure.microseconds for figure in self.against)

    @property
    def memory_ratio(self) -> float:
        return self.kiln[0].peak_bytes / self.kiln[0].bytes

    @property
    def value(self) -> float | None:
        """In the target's measure; None where a figure is missing."""
        if self.error:
            return None
        match self.target.measure:
            case Measure.MILLISECONDS:
                return self.microseconds / 1000
            case Measure.MEMORY_RATIO:
                return self.memory_ratio
            case Measure.PEAK_MEBIBYTES:
                return self.kiln[0].peak_bytes / 2**20
            case Measure.FIRST_SECONDS if self.kiln[0].fresh:
                return self.kiln[0].first_microseconds / 1e6
            case Measure.NODE_BYTES if self.kiln[0].fresh:
                return self.kiln[0].node_bytes or None
            case Measure.MEAN_RATIO if self.against:
                pairs = zip(self.kiln, self.against, strict=True)
                return geometric_mean(own.microseconds / other.microseconds for own, other in pairs)
            case Measure.TIME_RATIO if self.against:
                return self.microseconds / self.other_microseconds
            case Measure.BANDWIDTH_SHARE if self.against:
                return self.kiln[0].bytes / self.microseconds / (self.against[0].bytes / self.other_microseconds)
        return None

    @property
    def decided(self) -> bool:
        return bool(self.error) or self.value is not None

    def within(self, bound: float) -> bool | None:
        if self.value is None:
            return None
        met = self.value >= bound if self.target.measure == Measure.BANDWIDTH_SHARE else self.value <= bound
        return None if met and self.missing else met

    def excesses(self) -> list[str]:
        """The must's limits on launches and memory that were passed."""
        found = []
        if self.target.launches and self.kiln[0].launches > self.target.launches:
            found.append(f"{self.kiln[0].launches} launches")
        if self.target.memory and self.memory_ratio > self.target.memory:
            found.append(f"{self.memory_ratio:.2f} x the memory")
        return found

    @property
    def must_met(self) -> bool | None:
        """None where the run cannot tell."""
        if self.error or self.excesses():
            return False
        return True if self.target.must is None else self.within(self.target.must)

    @property
    def aim_met(self) -> bool | None:
        if self.target.aim is None or self.error:
            return None
        if not self.target.aim_against:
            return self.within(self.target.aim)
        other = self.run.timed(self.target.aim_against)
        return self.microseconds <= self.target.aim * other.microseconds if other else None


def fastest(run: Run, sources: tuple[Source, ...]) -> Figure | None:
    figures = [figure for source in sources if (figure := run.timed(source))]
    return min(figures, key=lambda figure: figure.microseconds, default=None)


def judge(target: Target, run: Run) -> Verdict | None:
    kiln = [figure for term in target.terms if (figure := run.kiln(term.workload))]
    against = [figure for term in target.terms if (figure := fastest(run, term.against))]
    if len(kiln) < len(target.terms):
        return None
    return Verdict(target, run, kiln, against if len(against) == len(kiln) else [])


def latest(target: Target, runs: list[Run]) -> Verdict | None:
    """From the latest run with all that the target needs, or else with some of its peers, or else with Kiln's side."""

    def rank(verdict: Verdict) -> tuple[bool, bool, str]:
        return verdict.decided, bool(verdict.error) or not verdict.missing, verdict.run.time

    return max(reversed([verdict for run in runs if (verdict := judge(target, run))]), key=rank, default=None)
