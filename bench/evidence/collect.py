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
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path

from .. import targets
from ..targets import BARE, CLBLAST, COMPILED, CUPY, EIGEN, JIT, KILN, OPENBLAS, VIENNACL, Source
from . import results
from .results import UNKNOWN, EvidenceError, Figure, Run

PROGRAMS = {EIGEN: "kiln_peer_eigen", CLBLAST: "kiln_peer_clblast", VIENNACL: "kiln_peer_viennacl"}


def build(root: Path) -> Path:
    """Builds the programs, and returns their folder."""
    folder = root / "build"
    for arguments in (["-S", root, "-B", folder], ["--build", folder, "--target", "kiln_bench", "kiln_bench_peers"]):
        if subprocess.run(["cmake", *map(str, arguments)], stdout=sys.stderr, check=False).returncode != 0:
            raise EvidenceError("the build failed")
    return folder / "bin"


def commit_of(root: Path) -> str:
    """The checkout's commit. Results and prose do not make it dirty, so one run can follow another."""
    if not (root / ".git").exists():
        return UNKNOWN

    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=root, text=True).strip()

    code = [".", ":!docs", ":!*.md", ":!bench/results.json", ":(exclude,glob)*.json"]
    try:
        changes = git("status", "--porcelain", "--untracked-files=normal", "--", *code)
        return git("rev-parse", "--short=12", "HEAD") + ("-dirty" if changes else "")
    except (OSError, subprocess.CalledProcessError):
        return UNKNOWN


def describe_host() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return f"{named[1] if named else platform.machine()}, {os.cpu_count()} threads"


def time_kiln(programs: Path, arguments: list[str]) -> Run:
    """With empty caches, so that a first call compiles, and nothing that was tuned here counts."""
    command = [str((programs / "kiln_bench").absolute()), "--json", *arguments]
    with tempfile.TemporaryDirectory() as folder:
        caches = {name: f"{folder}/{name}" for name in ("KILN_CACHE_DIR", "POCL_CACHE_DIR", "CUDA_CACHE_PATH")}
        printed = subprocess.run(command, stdout=subprocess.PIPE, env={**os.environ, **caches}, check=False).stdout
    if not printed:
        raise EvidenceError("kiln_bench made no run")
    [run] = results.parse(printed, "the output of kiln_bench")
    run.host, run.empty_caches = describe_host(), True
    return run


def wanted(run: Run, peers: str) -> list[Source]:
    """The peers' figures for the targets whose workloads Kiln got right in this run."""
    sources: list[Source] = []
    for target in targets.every(run.gpu):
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
        self.began = False

    def wait_until_ready(self) -> None:
        assert self.process.stdout
        for line in self.process.stdout:
            if line == "ready\n":
                return

    def figures(self, run: Run, deadline: float) -> Iterator[Figure]:
        """Those that it sends before it ends or its time is up. Notes the peer's versions in `run`."""
        assert self.process.stdin and self.process.stdout
        watchdog = threading.Timer(deadline - time.monotonic(), self.process.kill)
        watchdog.daemon = True
        watchdog.start()
        self.process.stdin.close()
        for line in self.process.stdout:
            self.began |= line.startswith("{")
            if line.startswith('{"software"'):
                run.software.update(json.loads(line)["software"])
            elif line.startswith("{"):
                yield results.figure_from(json.loads(line))
        self.process.wait()
        watchdog.cancel()


def figures_of(
    peer: Peer, start: Callable[[list[Source]], Peer], sources: list[Source], run: Run, timeout: float
) -> Iterator[Figure]:
    """A figure for each source, failed ones included. If `peer` ends early, a new process takes those that are left."""
    left, deadline = list(sources), time.monotonic() + timeout
    while True:
        explained = False
        for figure in peer.figures(run, deadline):
            left.remove(Source(figure.workload, figure.by))
            explained = bool(figure.error)
            yield figure
        late = time.monotonic() >= deadline
        reason = f"took more than {timeout} s" if late else f"ended with status {peer.process.returncode}"
        lost = len(left) if late or not peer.began else 0 if explained else 1
        yield from (Figure(*source, error=f"its process {reason}") for source in left[:lost])
        if not (left := left[lost:]):
            return
        peer = start(left)


def present(name: str, found: object) -> bool:
    if not found:
        print(f"{name} is not installed, and is left out", file=sys.stderr)
    return bool(found)


def time_cpp_peers(run: Run, sources: list[Source], programs: Path, timeout: float) -> Iterator[Figure]:
    with ExitStack() as stack:

        def start(program: Path, own: list[Source]) -> Peer:
            return Peer([str(program), run.device, *(source.workload for source in own)], {}, stack)

        for name, file in PROGRAMS.items():
            own, program = [source for source in sources if source.by == name], (programs / file).absolute()
            if own and present(name, program.exists()):
                yield from figures_of(start(program, own), partial(start, program), own, run, timeout)


def library_of(source: Source) -> str:
    return "jax" if source.by.startswith(JIT) else "cupy" if source.by == CUPY else "torch"


def time_python_peers(run: Run, sources: list[Source], timeout: float) -> Iterator[Figure]:
    jobs = {name: [source for source in sources if library_of(source) == name] for name in ("torch", "jax", "cupy")}
    jobs = {name: own for name, own in jobs.items() if own and present(name, importlib.util.find_spec(name))}
    with ExitStack() as stack:
        cache = stack.enter_context(tempfile.TemporaryDirectory())
        environment = {
            "TORCHINDUCTOR_CACHE_DIR": cache,
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "KILN_BENCH_CPU": "0" if run.gpu else "1",
        }

        def start(name: str, own: list[Source], *options: str) -> Peer:
            command = [sys.executable, "-m", f"bench.peers.{name}_runner", *options, *map(":".join, own)]
            return Peer(command, environment, stack)

        # While the runners import, other processes share out torch.compile's work and leave it in the cache.
        compiled = list({s.workload: s for s in reversed(jobs.get("torch", [])) if s.by.startswith(COMPILED)}.values())
        shares = min(len(compiled), (os.cpu_count() or 1) // 2)
        runners = {name: start(name, own, "--wait") for name, own in jobs.items()}
        compilers = [start("torch", compiled[i::shares], "--compile-only") for i in range(shares)]
        deadline = time.monotonic() + timeout
        for compiler in compilers:
            list(compiler.figures(run, deadline))
        for runner in runners.values():
            runner.wait_until_ready()
        for name, runner in runners.items():
            yield from figures_of(runner, partial(start, name), jobs[name], run, timeout)


def time_peers(run: Run, peers: str, programs: Path, timeout: float) -> Iterator[Figure]:
    sources = wanted(run, peers)
    figures: Iterator[Figure]
    if not run.gpu:
        in_python = [source for source in sources if source.by not in PROGRAMS]
        figures = chain(time_cpp_peers(run, sources, programs, timeout), time_python_peers(run, in_python, timeout))
    elif "NVIDIA" in run.platform:
        figures = time_python_peers(run, sources, timeout)
    else:
        print("the peers on a GPU need CUDA, and are left out", file=sys.stderr)
        return
    for figure in figures:
        outcome = f"FAILED: {figure.error}" if figure.error else f"{figure.microseconds:12.1f}"
        print(f"{figure.workload:26} {outcome}  by {figure.by}", file=sys.stderr)
        yield figure
