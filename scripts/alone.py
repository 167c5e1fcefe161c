"""Checks that each file of a build, and each header, compiles alone. Usage: alone.py BUILD_FOLDER [PATTERN]

The other builds group files and give all tests the same headers, where one file's includes hide what the next lacks.
Most of the time goes to headers that files share, so a few sets of those are precompiled. A file gets a set only if it
includes all of that set itself, directly or not, so nothing is hidden. Clang reads them quickest, so it goes first, and
leaves warnings to the builds. What it refuses, the build's own compiler judges, with nothing precompiled.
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
CLANG = ["clang++-16", "-std=c++20", "-w"]

# Estimates of time, in bytes of Kiln's own text.
SYSTEM_HEADER = 50_000
PRECOMPILING = 1_000_000  # beside reading the headers twice

Header = Path | str  # the project's own, or the name of another
Headers = frozenset[Header]


@cache
def includes_of(file: Path) -> tuple[list[str], list[str]]:
    """Those that it is sure to make, and those under a condition or after a macro, which may change what they mean."""
    sure: list[str] = []
    unsure: list[str] = []
    depth, defined = 0, False
    text = file.read_text(encoding="utf-8")
    for directive, rest in re.findall(r"^#(include|define|if|endif)(.*)", text, re.MULTILINE):
        depth += (directive == "if") - (directive == "endif")
        defined |= directive == "define"
        if directive == "include":
            (unsure if depth or defined else sure).append(rest.split()[0])
    return sure, unsure


@cache
def reach_of(file: Path) -> Headers:
    """What it is sure to include."""
    reach: set[Header] = set()
    for written in includes_of(file)[0]:
        name = written[1:-1]
        own = (file.parent / name if written[0] == '"' else ROOT / name.removeprefix("kiln/")).resolve()
        reach |= {own, *reach_of(own)} if own.is_file() else {name}
    return frozenset(reach)


@cache
def cost_of(header: Header) -> int:
    if isinstance(header, str):
        return SYSTEM_HEADER
    return header.stat().st_size + SYSTEM_HEADER * sum(written[0] == "<" for written in includes_of(header)[1])


@dataclass(frozen=True)
class Unit:
    file: Path
    compiler: str
    flags: tuple[str, ...]


def units_of(build: Path) -> list[Unit]:
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text(encoding="utf-8")):
        compiler, *words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        flags = (word for word in words if word.startswith(("-D", "-I", "-isystem", "-W", "-std")))
        units.append(Unit(Path(entry["file"]), compiler, tuple(flags)))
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


def clang_accepts(*arguments: str | Path) -> bool:
    return subprocess.run([*CLANG, *arguments], capture_output=True, check=False).returncode == 0


def complaints(unit: Unit) -> str:
    run = subprocess.run([unit.compiler, *unit.flags, "-fsyntax-only", unit.file], capture_output=True, check=False)
    return f"{unit.file} does not compile:\n{run.stderr.decode()}" if run.returncode != 0 else ""


def main() -> int:
    pattern = sys.argv[2] if len(sys.argv) > 2 else ""
    units = [unit for unit in units_of(Path(sys.argv[1])) if re.search(pattern, str(unit.file))]
    if not units:
        sys.exit(f"No file of {sys.argv[1]} matches '{pattern}'.")
    chosen = choose_sets(units)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        files = {headers: Path(scratch, f"{k}.hpp") for k, headers in enumerate(set(chosen.values()))}

        # With the flags that its users share.
        def precompile(headers: Headers) -> None:
            first, *others = (unit.flags for unit in chosen if chosen[unit] == headers)
            shared = [word for word in first if all(word in other for other in others)]
            file = files[headers]
            file.write_text("".join(f"#include <{name}>\n" for name in sorted(map(str, headers))), encoding="utf-8")
            clang_accepts(*shared, "-fpch-instantiate-templates", "-x", "c++-header", "-o", f"{file}.pch", file)

        def check(unit: Unit) -> str:
            prefix = ["-include-pch", f"{files[chosen[unit]]}.pch"] if unit in chosen else []
            return "" if clang_accepts(*unit.flags, "-fsyntax-only", *prefix, unit.file) else complaints(unit)

        list(pool.map(precompile, files))
        report = "".join(pool.map(check, units))
    print(report or f"{len(units)} files compile alone")
    return 1 if report else 0


if __name__ == "__main__":
    sys.exit(main())
