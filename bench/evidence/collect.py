"""Makes a run: Kiln first, then each peer in turn. While one is being timed, the others are idle."""

import importlib.util
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from .. import targets
from ..targets import BARE, CLBLAST, EIGEN, JIT, KILN, OPENBLAS, VIENNACL, Source
from . import results
from .results import EvidenceError, Figure, Run

PROGRAMS = {EIGEN: "kiln_peer_eigen", CLBLAST: "kiln_peer_clblast", VIENNACL: "kiln_peer_viennacl"}


def build(root: Path) -> Path:
    """Builds the programs, and returns their folder."""
    folder = root / "build"
    for arguments in (["-S", root, "-B", folder], ["--build", folder, "--target", "kiln_bench", "kiln_bench_peers"]):
        if subprocess.run(["cmake", *map(str, arguments)], stdout=sys.stderr, check=False).returncode != 0:
            raise EvidenceError("the build failed")
    return folder / "bin"


def describe_host() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return f"{named[1] if named else platform.machine()}, {os.cpu_count()} threads"


def time_kiln(programs: Path, arguments: list[str]) -> Run:
    command = [str((programs / "kiln_bench").absolute()), "--json", *arguments]
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout
    if not printed:
        raise EvidenceError("kiln_bench made no run")
    [run] = results.parse(printed, "the output of kiln_bench")
    run.host = describe_host()
    return run


def wanted(run: Run, peers: str) -> list[Source]:
    """The peers' figures for the targets whose workloads Kiln got right in this run."""
    sources: list[Source] = []
    for target in (target for section in targets.sections(run.gpu) for target in section.targets):
        if peers != "none" and all(run.timed(Source(term.workload, KILN)) for term in target.terms):
            sources += [source for term in target.terms for source in term.against]
            sources += target.others if peers == "all" else ()
    return [source for source in dict.fromkeys(sources) if source.by not in (KILN, BARE, OPENBLAS)]


class Peer:
    """A peer's process, which prints a line of JSON for each figure. One in Python waits for its turn on stdin."""

    def __init__(self, command: list[str], environment: dict[str, str], stack: ExitStack) -> None:
        pipe, root = subprocess.PIPE, Path(__file__).resolve().parents[2]
        self.process = stack.enter_context(
            subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=root, env={**os.environ, **environment})
        )
        stack.callback(self.process.kill)

    def wait_until_ready(self) -> None:
        assert self.process.stdout
        for line in self.process.stdout:
            if line == "ready\n":
                return

    def figures(self, sources: list[Source], run: Run, timeout: float) -> Iterator[Figure]:
        """A figure for each source, failed ones included. Notes the peer's versions in `run`."""
        assert self.process.stdin and self.process.stdout
        left = list(sources)
        deadline, watchdog = time.monotonic() + timeout, threading.Timer(timeout, self.process.kill)
        watchdog.daemon = True
        watchdog.start()
        self.process.stdin.close()
        for line in self.process.stdout:
            if line.startswith('{"software"'):
                run.software.update(json.loads(line)["software"])
            elif line.startswith("{"):
                figure = results.figure_from(json.loads(line))
                left.remove(Source(figure.workload, figure.by))
                yield figure
        status = self.process.wait()
        reason = f"took more than {timeout} s" if time.monotonic() >= deadline else f"ended with status {status}"
        watchdog.cancel()
        yield from (Figure(*source, error=f"its process {reason}") for source in left)


def present(name: str, found: object) -> bool:
    if not found:
        print(f"{name} is not installed, and is left out", file=sys.stderr)
    return bool(found)


def time_cpp_peers(run: Run, sources: list[Source], programs: Path, timeout: float) -> Iterator[Figure]:
    for name, file in PROGRAMS.items():
        own, program = [source for source in sources if source.by == name], (programs / file).absolute()
        if own and present(name, program.exists()):
            with ExitStack() as stack:
                command = [str(program), run.device, *(source.workload for source in own)]
                yield from Peer(command, {}, stack).figures(own, run, timeout)


def time_python_peers(run: Run, sources: list[Source], timeout: float) -> Iterator[Figure]:
    jobs = {
        "torch": [source for source in sources if not source.by.startswith(JIT)],
        "jax": [source for source in sources if source.by.startswith(JIT)],
    }
    jobs = {name: own for name, own in jobs.items() if own and present(name, importlib.util.find_spec(name))}
    with ExitStack() as stack:
        cache = stack.enter_context(tempfile.TemporaryDirectory())
        environment = {
            "TORCHINDUCTOR_CACHE_DIR": cache,
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        }

        def start(name: str, own: list[Source], *options: str) -> Peer:
            command = [sys.executable, "-m", f"bench.peers.{name}_runner", *options, *map(":".join, own)]
            return Peer(command, environment, stack)

        # While the runners import, other processes share out torch.compile's work and leave it in the cache.
        compiled = [source for source in jobs.get("torch", []) if source.by.startswith(targets.COMPILED)]
        shares = min(len(compiled), (os.cpu_count() or 1) // 2)
        runners = {name: start(name, own, "--wait") for name, own in jobs.items()}
        compilers = [start("torch", compiled[i::shares], "--compile-only") for i in range(shares)]
        for compiler in compilers:
            list(compiler.figures([], run, timeout))
        for runner in runners.values():
            runner.wait_until_ready()
        for name, runner in runners.items():
            yield from runner.figures(jobs[name], run, timeout)


def time_peers(run: Run, peers: str, programs: Path, timeout: float) -> Iterator[Figure]:
    sources = wanted(run, peers)
    if not run.gpu:
        figures = time_cpp_peers(run, sources, programs, timeout)
    elif "NVIDIA" in run.platform:
        figures = time_python_peers(run, sources, timeout)
    else:
        print("the peers on a GPU need CUDA, and are left out", file=sys.stderr)
        return
    for figure in figures:
        outcome = f"FAILED: {figure.error}" if figure.error else f"{figure.microseconds:12.1f}"
        print(f"{figure.workload:26} {outcome}  by {figure.by}", file=sys.stderr)
        yield figure
