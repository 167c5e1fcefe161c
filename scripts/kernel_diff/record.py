"""Runs programs on the stand-in driver, and collects their kernels.

Each test case and each workload has a process to itself. Its kernels then do not depend on what ran before it, or on
which program holds it, and a crash loses no other's.
"""

import contextlib
import html
import os
import re
import resource
import signal
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

DEVICES = ("cpu", "gpu", "h100")
BENCH = "kiln_bench"
PROCESSOR_SECONDS = 300  # for each process, which may loop on a value that never comes
WALL_SECONDS = 1200  # for one that waits for ever

# Each takes minutes unoptimised, and repeats another case at a larger size, or gives its kernels to no driver.
SLOW = re.compile(
    r"graph_\w+_1e6|.* of a million operations|.* at 17 million points|so they do at the usual limit"
    r"|.* and no serialised wgmma"
)


@dataclass
class Case:
    name: str
    command: list[str]
    has_threads: bool = False  # what is pending at an evaluation, and so its kernels, depends on their timing


@dataclass
class Record:
    """What one case did on one device."""

    program: str
    case: str
    device: str
    kernels: list[str] = field(default_factory=list)  # texts
    launches: list[str] = field(default_factory=list)
    ending: str = ""  # why it may have ended before its last kernel
    left_out: str = ""  # why it was not run


def has_cases(program: str) -> bool:
    return program == BENCH or program.endswith("_test") or program.startswith("docs_")


def escaped(name: str) -> str:
    """For Catch2, which reads a name as a pattern."""
    return re.sub(r'([][,*~"\\])', r"\\\1", name)


def cases_of(program: Path) -> list[Case]:
    def said(*arguments: str) -> str:
        return subprocess.run([program, *arguments], stdout=subprocess.PIPE, text=True, check=False).stdout

    if program.name == BENCH:
        workloads = [name for group in said("--list").splitlines() for name in group.split()[1:]]
        return [Case(name, [str(program), "--once", "--timeout", "0", name]) for name in workloads]
    if not program.name.endswith("_test"):
        return [Case(program.name, [str(program)])]
    catch2_v2 = "--list-test-names-only" in said("--help")
    listing = ["--list-test-names-only"] if catch2_v2 else ["--list-tests", "--verbosity", "quiet"]
    names = said("*", *listing).splitlines()
    if not names:  # a run of the whole program shows why, as an early end
        return [Case(program.name, [str(program), "--reporter", "xml"])]
    threaded = said("[threads]", *listing).splitlines()
    return [Case(name, [str(program), "--reporter", "xml", escaped(name)], name in threaded) for name in names]


def kernel_text(options: str, source: str) -> str:
    """Without what only concerns warnings, which tests turn on and off."""
    options = " ".join(word for word in options.split() if word not in ("-w", "-Werror"))
    source = re.sub(r"\A#ifdef __has_warning\n(#(if|pragma clang diagnostic) .*\n)*(#endif\n)+", "", source)
    return f"// built with {options}\n{source}"


def run(command: list[str], folder: Path, variables: dict[str, str]) -> tuple[int | None, str]:
    """The status, or None if time ran out; and the output."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("KILN_", "OCL_ICD_"))}
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=inherited | variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            with contextlib.suppress(ProcessLookupError):
                resource.prlimit(process.pid, resource.RLIMIT_CPU, (PROCESSOR_SECONDS, PROCESSOR_SECONDS + 1))
            status = process.wait(WALL_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            return None, ""
        output.seek(0)
        return status, output.read()


def ending_of(program: str, status: int | None, output: str) -> str:
    if status is None or status == -signal.SIGXCPU:
        return "ran out of time"
    if status < 0:
        return f"ended by {signal.Signals(-status).name}"
    if not program.endswith("_test"):
        last_line = output.strip().rpartition("\n")[2]
        return "" if status == 0 else f"exited with {status}: {' '.join(last_line.split()):.100}"
    # Failed assertions are expected, so the status says nothing.
    if thrown := re.search(r"<(?:Exception|Failure)\b[^>]*>\s*([^<\n]*)", output):
        return f"threw: {html.unescape(thrown[1]):.100}"
    return "" if "</TestCase>" in output else f"exited with {status}"


def record(driver: Path, case: Case, device: str) -> Record:
    result = Record(Path(case.command[0]).name, case.name, device)
    if case.has_threads or SLOW.fullmatch(case.name):
        result.left_out = "its threads race" if case.has_threads else "it is slow"
        return result
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        log = folder / "standin.log"
        log.touch()
        (folder / "standin.icd").write_text(f"{driver}\n")
        variables = {"OCL_ICD_VENDORS": f"{folder}/", "STANDIN_DEVICE": device, "STANDIN_LOG": str(log)}
        status, output = run(case.command, folder, variables | {"KILN_CACHE_DIR": "off", "TMPDIR": scratch})
        output = re.sub(f'{re.escape(scratch)}[^"]*/', "", output)  # so that messages are the same each time
        fields = log.read_text(errors="replace").split("\0")
    events = list(dict.fromkeys(zip(fields[0::3], fields[1::3], fields[2::3], strict=False)))
    result.kernels = list(dict.fromkeys(kernel_text(a, b) for event, a, b in events if event == "build"))
    result.launches = sorted(f"{a}: {b}" for event, a, b in events if event == "launch")
    result.ending = ending_of(result.program, status, output)
    return result
