"""Sweeps of random programs (docs/sweep.md): their files, and their summary as Markdown and as a picture."""

import json
import subprocess
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

from .chart import BOLD, END, FASTER, GREY, LINE, MARGIN, MIDDLE, SLOWER, WIDTH, picture, text, upright
from .results import EvidenceError, write_whole
from .tables import plain, table

NAMED_WORST = 5
SLOWDOWN_ALLOWED = 1.05  # as in sweep/outcome.hpp
LEFT, RIGHT, MOST_SHARE = 150, 800, 1.2  # the ends of the picture's axis


@dataclass
class Program:
    number: int
    kind: str
    share: float  # of its bound
    slowdown: float  # over its time unfused
    memory_bound: bool
    text: str = ""  # kept only for the worst


@dataclass
class Sweep:
    device: str
    gpu: bool
    commit: str
    seed: int
    max_elements: int
    programs: list[Program]  # the worst first


def from_lines(lines: list[str], commit: str, seed: int, max_elements: int) -> Sweep:
    """Reads what `kiln_bench sweep --json` printed."""
    if len(lines) < 2:
        raise EvidenceError("the sweep ran no program")
    setup, *outcomes = map(json.loads, lines)
    if failed := [outcome["number"] for outcome in outcomes if outcome["error"]]:
        raise EvidenceError(f"programs of the sweep failed: {failed}")
    outcomes.sort(key=lambda outcome: outcome["share"])
    programs = [
        Program(o["number"], o["kind"], round(o["share"], 3), round(o["slowdown"], 3), o["memory_bound"])
        for o in outcomes
    ]
    for program, outcome in zip(programs[:NAMED_WORST], outcomes, strict=False):
        program.text = outcome["program"]
    return Sweep(setup["device"], setup["gpu"], commit, seed, max_elements, programs)


def make(programs: Path, commit: str, seed: int, max_elements: int, options: list[str]) -> Sweep:
    command = [str((programs / "kiln_bench").absolute()), "sweep", "--json", *options]
    command += ["--seed", str(seed), "--max-elements", str(max_elements)]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout
    return from_lines(printed.splitlines(), commit, seed, max_elements)


def load(path: Path) -> list[Sweep]:
    try:
        content = json.loads(path.read_bytes())
        return [Sweep(**{**sweep, "programs": [Program(**item) for item in sweep["programs"]]}) for sweep in content]
    except (KeyError, TypeError, ValueError) as error:
        raise EvidenceError(f"{path} is not a file of sweeps: {error}") from error


def save(sweeps: list[Sweep], path: Path) -> None:
    lines = json.dumps([asdict(sweep) for sweep in sweeps]).replace('{"number"', '\n{"number"')
    write_whole(path, lines.replace(" \n", "\n") + "\n")


def latest(sweeps: list[Sweep]) -> list[Sweep]:
    """The last on a GPU, and the last on a CPU."""
    return sorted({sweep.gpu: sweep for sweep in sweeps}.values(), key=lambda sweep: not sweep.gpu)


def median_share(programs: list[Program]) -> str:
    return f"{median(program.share for program in programs):.0%}" if programs else ""


def summary(sweep: Sweep) -> dict[str, str]:
    large = [program for program in sweep.programs if program.memory_bound]
    return {
        "Device": plain(sweep.device),
        "Programs": f"{len(sweep.programs)}, of up to {sweep.max_elements:,} elements",
        "Median share": f"**{median_share(sweep.programs)}**",
        "Bound by memory": f"{len(large)}: median {median_share(large)}, least {large[0].share:.0%}" if large else "0",
        "Slower than unfused": str(sum(program.slowdown > SLOWDOWN_ALLOWED for program in sweep.programs)),
        "Seed": str(sweep.seed),
        "Commit": plain(sweep.commit),
    }


def markdown(sweeps: list[Sweep]) -> list[str]:
    if not sweeps:
        return []
    paragraphs = [
        "## Random programs",
        "[The sweep](sweep.md) draws short programs, and gives each one's speed as a share of its bound: a bare "
        "launch, and then a copy of its bytes or its arithmetic at the peak.",
        "![The share of its bound that each program of the sweeps reaches](sweep.svg)",
        "\n".join(table([summary(sweep) for sweep in sweeps])),
    ]
    for sweep in sweeps:
        worst = (f"- {program.share:.1%}: `{program.text}`" for program in sweep.programs[:NAMED_WORST])
        paragraphs += [f"The worst on {plain(sweep.device)}:", "\n".join(worst)]
    return paragraphs


def x_of(share: float) -> float:
    return LEFT + (RIGHT - LEFT) * min(share, MOST_SHARE) / MOST_SHARE


def draw(title: str, programs: list[Program], y: int) -> Iterator[str]:
    yield text(MARGIN + 12, y + 4, title)
    for program in programs:
        x, nudge, colour = x_of(program.share), program.number % 7 - 3, SLOWER if program.memory_bound else FASTER
        yield f'<circle cx="{x:.0f}" cy="{y + 2 * nudge}" r="3" fill="{colour}" opacity="0.6"/>'
    yield upright(x_of(median(program.share for program in programs)), y - 9, y + 9, "#212529", 3)
    yield text(WIDTH - MARGIN, y + 4, median_share(programs), END + BOLD)


def svg(sweeps: list[Sweep]) -> str:
    top = y = MARGIN + LINE
    lines = []
    for sweep in sweeps:
        lines.append(text(MARGIN, y + 16, sweep.device, BOLD))
        y += LINE
        for kind in sorted({program.kind for program in sweep.programs}):
            lines += draw(kind, [program for program in sweep.programs if program.kind == kind], y + LINE // 2)
            y += LINE
    caption = "Each program's share of its bound. Orange ones are bound by memory, and a bar is the median of a kind."
    axis = [text(MARGIN, MARGIN + 10, caption, GREY)]
    for percent in range(0, round(100 * MOST_SHARE) + 1, 20):
        x = x_of(percent / 100)
        axis.append(upright(x, top + LINE, y, "#868e96" if percent == 100 else "#e9ecef", 1))
        axis.append(text(x, y + 16, f"{percent}%" + ("+" if x == RIGHT else ""), MIDDLE + GREY))
    return picture([*axis, *lines], y + 2 * MARGIN)
