"""Result files: the figures of one or more runs, as JSON."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..targets import KILN, Source

FORMAT = 1
UNKNOWN = "unknown"


class EvidenceError(Exception):
    """A failure whose message is all that the user needs."""


@dataclass
class Phase:
    name: str
    call: int
    host_microseconds: float = 0
    device_microseconds: float = 0


@dataclass
class Figure:
    """As in harness/figure.hpp."""

    workload: str
    by: str
    error: str = ""
    microseconds: float = 0
    host_microseconds: float = 0
    first_microseconds: float = 0
    flops: float = 0
    bytes: int = 0
    launches: int = 0
    late_compiles: int = 0
    peak_bytes: int = 0
    host_peak_bytes: int = 0
    node_bytes: int = 0
    fresh: bool = False
    phases: list[Phase] = field(default_factory=list)


@dataclass
class Run:
    """Figures made one after another on one machine. A ratio never takes its two sides from different runs."""

    time: str
    device: str
    platform: str
    driver: str
    gpu: bool = False
    smoke: bool = False
    host: str = ""
    commit: str = UNKNOWN  # of the code that was measured; it ends in -dirty if the tree differed from it
    empty_caches: bool = False  # known to have begun with them
    note: str = ""  # shown beside the run
    software: dict[str, str] = field(default_factory=dict)
    figures: list[Figure] = field(default_factory=list)

    def find(self, source: Source) -> Figure | None:
        return next((figure for figure in self.figures if (figure.workload, figure.by) == source), None)

    def kiln(self, workload: str) -> Figure | None:
        return self.find(Source(workload, KILN))

    def timed(self, source: Source) -> Figure | None:
        """The figure, if it is there and did not fail."""
        figure = self.find(source)
        return figure if figure and not figure.error else None


def figure_from(fields: dict[str, Any]) -> Figure:
    figure = Figure(**{**fields, "phases": [Phase(**phase) for phase in fields.get("phases", [])]})
    if not figure.error and not figure.microseconds > 0:
        raise ValueError(f"{figure.workload} by {figure.by} has neither a time nor an error")
    return figure


def parse(text: bytes, origin: object) -> list[Run]:
    try:
        content = json.loads(text)
        if content["format"] != FORMAT:
            raise EvidenceError(f"{origin} has format {content['format']}, and this version reads format {FORMAT}")
        return [Run(**{**run, "figures": [figure_from(item) for item in run["figures"]]}) for run in content["runs"]]
    except KeyError as error:
        raise EvidenceError(f"{origin} is not a result file: it lacks {error}") from error
    except (TypeError, ValueError) as error:
        raise EvidenceError(f"{origin} is not a result file: {error}") from error


def load(path: Path) -> list[Run]:
    return parse(path.read_bytes(), path)


def write_whole(path: Path, text: str) -> None:
    """Writes by rename, so that a failure leaves the old file."""
    partial = path.with_name(path.name + ".partial")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)


def save(runs: list[Run], path: Path) -> None:
    def measured(fields: list[tuple[str, Any]]) -> dict[str, Any]:
        always = ("platform", "driver", "figures")
        return {k: round(v, 3) if isinstance(v, float) else v for k, v in fields if v or k in always}

    content = {"format": FORMAT, "runs": [asdict(run, dict_factory=measured) for run in runs]}
    write_whole(path, json.dumps(content, indent=1) + "\n")
