"""Checks that includes run one way: a folder of the library includes only those that are listed before it."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

FOLDERS = """
    compiler/base compiler/graph compiler/kernels compiler/kernels/product compiler/kernels/linalg compiler/fuse
    compiler/loop compiler/chain compiler/rewrite compiler/plan compiler/emit compiler/inspect compiler

    runtime/host runtime/settings runtime/opencl runtime/profile runtime/cache runtime/device
    runtime/cache_admin runtime/eval runtime

    ops/core ops/elementwise ops/indexing ops/reduce ops/sort ops/arrange ops/product ops/random ops/interop
    ops/statistics ops/calculus ops/grad ops/transform ops/fft ops/scan ops/io ops/npz ops/nn ops/optim ops/mpi
    ops/sparse ops/linalg ops
""".split()


def faults(root: Path) -> Iterator[str]:
    rank = {root / folder: place for place, folder in enumerate(FOLDERS)}
    for layer in ("compiler", "runtime", "ops"):
        for file in sorted((root / layer).rglob("*.[hi]pp")):
            if file.parent not in rank:
                yield f"{file}: give its folder a place in {__file__}"
                continue
            for name in re.findall(r'^#include "(.+)"', file.read_text(encoding="utf-8"), re.MULTILINE):
                folder = Path(os.path.normpath(file.parent / name)).parent
                if rank.get(folder, len(rank)) > rank[file.parent]:
                    yield f"{file}: includes {name}, whose folder is not below its own"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(__file__).resolve().parent.parent)) or None)
