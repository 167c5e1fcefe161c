"""Puts the figures into the README and the docs, between two marks in each page, and draws the charts."""

from pathlib import Path

from . import chart, headlines, sweeps, tables
from .results import EvidenceError, Run, write_whole
from .suites import suites_of
from .sweeps import Sweep

BEGIN = "<!-- `python3 -m bench report` writes what follows from bench/results.json. -->"
END = "<!-- The end of what it writes. -->"


def filled(page: Path, paragraphs: list[str]) -> str:
    before, begin, rest = page.read_text(encoding="utf-8").partition(BEGIN)
    _, end, after = rest.partition(END)
    if not (begin and end):
        raise EvidenceError(f"{page} lacks the lines between which the figures go: {BEGIN} and {END}")
    return "\n\n".join([before + begin, *(text.strip() for text in paragraphs if text), end + after])


def files(runs: list[Run], swept: list[Sweep], root: Path) -> dict[Path, str]:
    """What each file should hold."""
    suites = suites_of(runs)
    losses, provenance = headlines.losses(suites), headlines.provenance(suites)
    summary = [headlines.mean_table(suites), losses, headlines.first_calls(suites), provenance]
    pages = {
        root / "README.md": [headlines.means(suites), losses, provenance],
        root / "docs/performance.md": [*summary, *sweeps.markdown(swept)],
        root / "docs/results.md": [tables.markdown(runs)],
    }
    texts = {page: filled(page, paragraphs) for page, paragraphs in pages.items()}
    return {**texts, root / "docs/performance.svg": chart.svg(suites), root / "docs/sweep.svg": sweeps.svg(swept)}


def write(runs: list[Run], swept: list[Sweep], root: Path) -> None:
    for path, text in files(runs, swept, root).items():
        write_whole(path, text)
