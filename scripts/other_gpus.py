"""Compiles Kiln's kernels for AMD's and Intel's GPUs, and fails if one spills or has grown past its recorded bound.

The kernels are those that `kiln doctor` and a few large products get on each named target. They are taken from the
stand-in driver, so no GPU is needed. scripts/portability installs the compilers, and calls this.
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

BOUNDS = Path(__file__).with_name("other_gpus.json")
ROOM = 1.1  # between a count and the bound that is recorded for it
ROCM_LIBRARIES = "/usr/lib/x86_64-linux-gnu/amdgcn/bitcode"
LARGE_PRODUCTS = [
    ["4096x4096x4096"],
    ["4096x4096x4096", "--dtype", "f16"],
    ["512x768x768"],
    ["32x64x56x56:64x64x3x3", "--padding", "1"],
]


@dataclass
class Kernel:
    name: str
    options: str
    text: str


@dataclass
class Code:
    instructions: int
    spills: bool


def output_of(*command: str | Path) -> str:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{done.stdout}")
    return done.stdout


def for_amd(kernel: Kernel, source: Path, chip: str) -> Code:
    machine = ["--target=amdgcn-amd-amdhsa", f"-mcpu={chip}", f"--rocm-device-lib-path={ROCM_LIBRARIES}"]
    no_spare_helpers = ["-O3", "-mllvm", "-amdgpu-internalize-symbols"]
    assembly = output_of("clang-15", *machine, *kernel.options.split(), *no_spare_helpers, "-S", "-o", "-", source)
    instructions = re.findall(r"^\t[a-z]+_", assembly, re.MULTILINE)
    return Code(len(instructions), re.search(r"; ScratchSize: [1-9]", assembly) is not None)


def for_intel(kernel: Kernel, source: Path, chip: str) -> Code:
    """Debian has no disassembler for these, so every instruction is taken to have the full 16 bytes."""
    folder = source.parent
    machine = ["-device", chip, "-options", kernel.options]
    log = output_of("ocloc", "compile", "-file", source, *machine, "-out_dir", folder)
    output_of("ocloc", "disasm", "-file", next(folder.glob("*.bin")), "-dump", folder / "parts")
    return Code(next(folder.glob("parts/*_KernelHeap.dat")).stat().st_size // 16, "spilled" in log)


TARGETS: dict[str, tuple[Callable[[Kernel, Path, str], Code], str]] = {
    "radeon_vii": (for_amd, "gfx906"),
    "radeon_6800": (for_amd, "gfx1030"),
    "iris_xe": (for_intel, "tgllp"),
    "arc_a770": (for_intel, "acm-g10"),
}


def kernels_of(build: Path, target: str, *words: str) -> list[Kernel]:
    """What the kiln command builds, in that order. The stand-in computes nothing, so `doctor` is bound to fail."""
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "log")
        driver = {"OCL_ICD_VENDORS": str(build / "tests/libstandin.so"), "STANDIN_DEVICE": "large"}
        variables = os.environ | driver | {"STANDIN_LOG": str(log), "KILN_TARGET": target, "KILN_CACHE_DIR": scratch}
        subprocess.run([build / "bin/kiln", *words], env=variables, capture_output=True, check=False)
        fields = log.read_text().split("\0")
    kernels = []
    for event, options, text in zip(fields[0::3], fields[1::3], fields[2::3], strict=False):
        name = re.findall(r"^kernel .*?void (\w+)\(", text, re.MULTILINE | re.DOTALL)
        if event == "build" and name[0] != "probe":
            kernels.append(Kernel(name[0], options, text))
    return kernels


def measure(build: Path, target: str) -> dict[str, Code]:
    """Of the kernels that share a name, the worst."""
    compiler, chip = TARGETS[target]
    kernels = kernels_of(build, target, "doctor")
    for product in LARGE_PRODUCTS:  # the first tile to be timed is the untuned choice
        timed = kernels_of(build, target, "tune", *product)
        kernels.append(next(kernel for kernel in timed if kernel.name.startswith(("matmul", "conv"))))
    codes: dict[str, Code] = {}
    for kernel in kernels:
        with tempfile.TemporaryDirectory() as scratch:
            source = Path(scratch, "kernel.cl")
            source.write_text(kernel.text)
            code = compiler(kernel, source, chip)
        other = codes.get(kernel.name, code)
        codes[kernel.name] = Code(max(code.instructions, other.instructions), code.spills or other.spills)
    return codes


def complaints(codes: dict[str, Code], bounds: dict[str, int]) -> list[str]:
    found = [f"{name} spills" for name, code in codes.items() if code.spills]
    for name, code in codes.items():
        if name not in bounds:
            found.append(f"{name} has no bound. Record one with --record")
        elif code.instructions > bounds[name]:
            found.append(f"{name} has {code.instructions} instructions, and its bound is {bounds[name]}")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder in which kiln and standin are built")
    parser.add_argument("--record", action="store_true", help="make today's counts the bounds, with a tenth to spare")
    given = parser.parse_args()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        measured = dict(zip(TARGETS, pool.map(lambda name: measure(given.build.resolve(), name), TARGETS), strict=True))
    if given.record:
        bounds = {
            target: {name: math.ceil(code.instructions * ROOM) for name, code in codes.items()}
            for target, codes in measured.items()
        }
        BOUNDS.write_text(json.dumps(bounds, indent=1, sort_keys=True) + "\n")
    bounds = json.loads(BOUNDS.read_text())
    found = [f"{target}: {line}" for target, codes in measured.items() for line in complaints(codes, bounds[target])]
    if found:
        sys.exit("\n".join(found))
    print(f"{', '.join(TARGETS)}: {sum(map(len, measured.values()))} kernels within their bounds, and none spills")


if __name__ == "__main__":
    main()
