"""Checks the library's includes.

They run one way: a folder includes only those that are listed before it. And each header that programs include brings
the definitions of all that it declares, which only header-only users would miss.
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

FOLDERS = """
    compiler/base compiler/graph compiler/form compiler/kernels compiler/kernels/product compiler/kernels/linalg
    compiler/fuse compiler/loop compiler/chain compiler/rewrite compiler/plan compiler/emit compiler/stencil
    compiler/join compiler/inspect compiler

    runtime/host runtime/settings runtime/opencl runtime/profile runtime/cache runtime/device
    runtime/cache_admin runtime/eval runtime

    ops/core ops/elementwise ops/indexing ops/reduce ops/sort ops/arrange ops/product ops/random ops/interop
    ops/statistics ops/calculus ops/grad ops/transform ops/fft ops/scan ops/io ops/npz ops/nn ops/optim ops/mpi
    ops/sparse ops/linalg
""".split()


def includes_of(file: Path) -> list[Path]:
    names = re.findall(r'^#include "(.+)"', file.read_text(encoding="utf-8"), re.MULTILINE)
    return [Path(os.path.normpath(file.parent / name)) for name in names]


def library_files(root: Path) -> list[Path]:
    return sorted(file for layer in ("compiler", "runtime", "ops") for file in (root / layer).rglob("*.[hi]pp"))


def wrong_directions(root: Path) -> Iterator[str]:
    rank = {root / folder: place for place, folder in enumerate(FOLDERS)}
    for file in library_files(root):
        if file.parent not in rank:
            yield f"{file}: give its folder a place in {__file__}"
            continue
        for included in includes_of(file):
            if rank.get(included.parent, len(rank)) > rank[file.parent]:
                yield f"{file}: includes {included}, whose folder is not below its own"


def reach_of(header: Path) -> set[Path]:
    reach, waiting = {header}, [header]
    while waiting:
        fresh = set(includes_of(waiting.pop())) - reach
        reach |= fresh
        waiting += fresh
    return reach


def missing_definitions(root: Path) -> Iterator[str]:
    definitions = {file for file in library_files(root) if file.suffix == ".ipp"}
    for header in sorted(root.glob("*.hpp")):
        reach = reach_of(header)
        needed = definitions if header.name == "kiln.hpp" else definitions & {one.with_suffix(".ipp") for one in reach}
        for file in sorted(needed - reach):
            yield f"{header}: does not bring {file}"


if __name__ == "__main__":
    checkout = Path(__file__).resolve().parent.parent
    sys.exit("\n".join([*wrong_directions(checkout), *missing_definitions(checkout)]) or None)
