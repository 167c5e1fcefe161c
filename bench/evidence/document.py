"""Puts the figures into the README and the docs, between two marks in each page, and draws the chart."""

from pathlib import Path

from . import chart, headlines, tables
from .results import EvidenceError, Run, write_whole
from .suites import suites_of

BEGIN = "<!-- `python3 -m bench report` writes what follows from bench/results.json. -->"
END = "<!-- The end of what it writes. -->"


def filled(page: Path, paragraphs: list[str]) -> str:
    before, begin, rest = page.read_text(encoding="utf-8").partition(BEGIN)
    _, end, after = rest.partition(END)
    if not (begin and end):
        raise EvidenceError(f"{page} lacks the lines between which the figures go: {BEGIN} and {END}")
    return "\n\n".join([before + begin, *(text.strip() for text in paragraphs if text), end + after])


def files(runs: list[Run], root: Path) -> dict[Path, str]:
    """What each file should hold."""
    suites = suites_of(runs)
    losses, provenance = headlines.losses(suites), headlines.provenance(suites)
    pages = {
        root / "README.md": [headlines.means(suites), losses, provenance],
        root / "docs/performance.md": [headlines.mean_table(suites), losses, headlines.first_calls(suites), provenance],
        root / "docs/results.md": [tables.markdown(runs)],
    }
    texts = {page: filled(page, paragraphs) for page, paragraphs in pages.items()}
    return {**texts, root / "docs/performance.svg": chart.svg(suites)}


def write(runs: list[Run], root: Path) -> None:
    for path, text in files(runs, root).items():
        write_whole(path, text)
