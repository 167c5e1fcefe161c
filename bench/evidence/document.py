"""Puts the tables into docs/performance.md, and the chart beside it."""

from pathlib import Path

from . import chart, tables
from .results import EvidenceError, Run, write_whole

MARK = "<!-- `python3 -m bench` writes all that follows from bench/results.json. -->"


def write(runs: list[Run], docs: Path) -> None:
    page = docs / "performance.md"
    method, mark, _ = page.read_text(encoding="utf-8").partition(MARK)
    if not mark:
        raise EvidenceError(f"{page} lacks the line after which the tables go: {MARK}")
    picture = chart.svg(runs)
    shown = "![The headline figures](performance.svg)\n\n" if picture else ""
    write_whole(page, f"{method}{mark}\n\n{shown}{tables.markdown(runs)}".rstrip() + "\n")
    if picture:
        write_whole(docs / "performance.svg", picture)
