"""Checks that each file of a build, and each header, compiles alone. Usage: alone.py BUILD_FOLDER [PATTERN]

The other builds group files and give all tests the same headers, where one file's includes hide what the next lacks.
Most of the time goes to headers that files share, so a few sets of those are precompiled. A file gets a set only if it
includes all of that set itself, directly or not, so nothing is hidden.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# Estimates of time, in bytes of Kiln's own text.
SYSTEM_HEADER = 50_000
PRECOMPILING = 1_000_000  # beside reading the headers twice

Header = Path | str  # the project's own, or the name of another
Headers = frozenset[Header]


@cache
def halves_of(file: Path) -> tuple[str, str]:
    """Its text before its first macro or condition, and the rest, whose includes may depend on that."""
    head, *rest = re.split(r"^#(?:define|if)", file.read_text(encoding="utf-8"), maxsplit=1, flags=re.MULTILINE)
    return head, "".join(rest)


@cache
def reach_of(file: Path) -> Headers:
    """What it is sure to include."""
    reach: set[Header] = set()
    for bracket, name in re.findall(r'^#include ([<"])(.+?)[>"]', halves_of(file)[0], re.MULTILINE):
        own = (file.parent / name if bracket == '"' else ROOT / name.removeprefix("kiln/")).resolve()
        reach |= {own, *reach_of(own)} if own.is_file() else {name}
    return frozenset(reach)


def cost_of(header: Header) -> int:
    if isinstance(header, str):
        return SYSTEM_HEADER
    return header.stat().st_size + SYSTEM_HEADER * halves_of(header)[1].count("#include <")


@dataclass(frozen=True)
class Unit:
    file: Path
    command: tuple[str, ...]


def units_of(build: Path) -> list[Unit]:
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text(encoding="utf-8")):
        compiler, *words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        flags = (word for word in words if word.startswith(("-D", "-I", "-isystem", "-W", "-std")))
        units.append(Unit(Path(entry["file"]), (compiler, *flags)))
    return units


def choose_sets(units: list[Unit]) -> dict[Unit, Headers]:
    """Among what neighbours have in common, takes the set that saves most, for as long as one saves anything."""
    reaches = [reach_of(unit.file) for unit in units]
    costs = {a & b: sum(map(cost_of, a & b)) for a, b in pairwise([frozenset(), *reaches])}
    users = {headers: [k for k, reach in enumerate(reaches) if headers <= reach] for headers in costs}
    saved = [0] * len(units)
    chosen = {}

    def gain(headers: Headers) -> int:
        cost = costs[headers]
        return sum(max(cost - saved[k], 0) for k in users[headers]) - 2 * cost - PRECOMPILING

    while gain(best := max(costs, key=gain)) > 0:
        for k in users[best]:
            if saved[k] < costs[best]:
                chosen[units[k]], saved[k] = best, costs[best]
    return chosen


def complaints(*command: str | Path) -> str:
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    return f"{command[-1]} does not compile:\n{run.stderr}" if run.returncode != 0 else ""


def main() -> int:
    pattern = sys.argv[2] if len(sys.argv) > 2 else ""
    units = [unit for unit in units_of(Path(sys.argv[1])) if re.search(pattern, str(unit.file))]
    if not units:
        sys.exit(f"No file of {sys.argv[1]} matches '{pattern}'.")
    chosen = choose_sets(units)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        files = {headers: Path(scratch, f"{k}.hpp") for k, headers in enumerate(set(chosen.values()))}

        # With the flags that its users share. GCC reads the text instead if a further one would change it.
        def precompile(headers: Headers) -> str:
            first, *others = (unit.command for unit in chosen if chosen[unit] == headers)
            shared = [word for word in first if all(word in other for other in others)]
            file = files[headers]
            file.write_text("".join(f"#include <{name}>\n" for name in sorted(map(str, headers))), encoding="utf-8")
            return complaints(*shared, "-x", "c++-header", "-o", f"{file}.gch", file)

        def check(unit: Unit) -> str:
            prefix = ["-include", str(files[chosen[unit]])] if unit in chosen else []
            return complaints(*unit.command, "-fsyntax-only", *prefix, unit.file)

        report = "".join(pool.map(precompile, files)) or "".join(pool.map(check, units))
    print(report or f"{len(units)} files compile alone")
    return 1 if report else 0


if __name__ == "__main__":
    sys.exit(main())
