"""Runs clang-tidy on the library and on every source file of a build. Usage: tidy.py BUILD_FOLDER

Nearly all of clang-tidy's time goes to the headers that files share, so files are linted together, in a few large
units. If the files of a unit clash, each is linted alone.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TIDY = ["clang-tidy-16", "--quiet", f"--config-file={ROOT}/.clang-tidy", "--extra-arg=-fno-caret-diagnostics"]

Sources = dict[Path, list[str]]  # each with its preprocessor flags


def sources_of(build: Path) -> Sources:
    sources = {}
    for entry in json.loads((build / "compile_commands.json").read_text(encoding="utf-8")):
        file = Path(entry["file"]).resolve()
        words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        if not file.is_relative_to(build) and file != ROOT / "tests/support/main.cpp":
            sources[file] = [word for word in words if word.startswith(("-D", "-I", "-isystem"))]
    return sources


def stands_alone(file: Path) -> bool:
    """Whether it can be put in a namespace of its own: it adds to no named one, and leaves operator new alone."""
    return not re.search(r"^(namespace [\w:]+ \{|void\* operator new)", file.read_text(encoding="utf-8"), re.MULTILINE)


def unit_of(file: Path) -> str:
    folders = file.relative_to(ROOT).parent.parts
    if stands_alone(file):
        return "tests" if folders[0] == "tests" else "programs"
    is_program = "int main(" in file.read_text(encoding="utf-8")
    return "_".join(("in", *folders, file.stem) if is_program else ("in", *folders))


def includes_of(file: Path) -> list[str]:
    """Its includes and their conditions, as they would be written in any folder."""

    def located(name: re.Match[str]) -> str:
        beside = file.parent / name[1]
        return f'"{beside.resolve()}"' if beside.exists() else name[0]

    lines = re.findall(r"^#(?:include|if|elif|else|endif).*", file.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r'"(.*?)"', located, line) for line in lines]


def unit_text(files: list[Path]) -> str:
    lines = [f"{line}  // NOLINT(readability-duplicate-include)" for file in files for line in includes_of(file)]
    for number, file in enumerate(files):
        include = f'#include "{file}"  // NOLINT(bugprone-suspicious-include)'
        lines += [f"namespace file{number} {{", include, "}"] if stands_alone(file) else [include]
    return "\n".join(lines) + "\n"


def findings(file: Path, flags: list[str]) -> str:
    run = subprocess.run([*TIDY, file, "--", "-std=c++20", *flags], capture_output=True, text=True, check=False)
    return run.stdout + run.stderr if run.returncode != 0 else ""


def findings_together(unit: Path, sources: Sources) -> str:
    unit.write_text(unit_text(list(sources)), encoding="utf-8")
    found = findings(unit, list(dict.fromkeys(flag for flags in sources.values() for flag in flags)))
    clash = re.search(r".*:\d+: error: .*\[clang-diagnostic-error\]", found)
    if not clash:
        return found
    print(f"Linting the files of {unit.name} one by one, which is slow, because of {clash[0]}", flush=True)
    return "".join(findings(file, flags) for file, flags in sources.items())


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    units: dict[str, Sources] = defaultdict(dict)
    for file, flags in sources_of(build).items():
        units[unit_of(file)][file] = flags
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        # A header-only program holds the whole library.
        jobs = [pool.submit(findings, ROOT / "tests/package/consumer/main.cpp", [f"-I{build}/include"])]
        for name in sorted(units, key=lambda name: -len(units[name])):
            jobs.append(pool.submit(findings_together, build / f"tidy_{name}.cpp", units[name]))
    report = "".join(job.result() for job in jobs)
    print(report, end="")
    return 1 if report else 0


if __name__ == "__main__":
    sys.exit(main())
