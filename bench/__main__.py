"""Times Kiln beside its peers, writes the figures into the README and the docs, and compares results."""

import argparse
import sys
from pathlib import Path

from .evidence import collect, compare, document, results, sweeps, tables
from .evidence.results import UNKNOWN, EvidenceError

ROOT = Path(__file__).resolve().parent.parent


def publish(runs: list[results.Run], swept: list[sweeps.Sweep], root: Path) -> None:
    """Adds runs and sweeps to the project's files of them, and rewrites the pages and the charts from those."""
    run_file, sweep_file = root / "bench" / "results.json", root / "bench" / "sweeps.json"
    runs = tables.runs_in_use([*(results.load(run_file) if run_file.exists() else []), *runs])
    swept = sweeps.latest([*(sweeps.load(sweep_file) if sweep_file.exists() else []), *swept])
    document.write(runs, swept, root)
    results.save(runs, run_file)
    sweeps.save(swept, sweep_file)


def measured_commit(arguments: argparse.Namespace) -> str:
    commit: str = arguments.commit or (UNKNOWN if arguments.bin else collect.commit_of(ROOT))
    if commit == UNKNOWN:
        print("the programs' commit is unknown: pass --commit what `python3 -m bench commit` printed", file=sys.stderr)
    return commit


def run(arguments: argparse.Namespace) -> bool:
    commit = measured_commit(arguments)
    programs = arguments.bin or collect.build(ROOT)
    options = ["--timeout", str(arguments.timeout), *(["--device", arguments.device] if arguments.device else [])]
    out = arguments.out or programs.parent / "last-run.json"
    made = collect.time_kiln(programs, [*options, *arguments.names])
    made.commit = commit
    results.save([made], out)
    for figure in collect.time_peers(made, arguments.peers, programs, arguments.peer_timeout):
        made.figures.append(figure)
        results.save([made], out)  # at once, so that a run that is cut short loses nothing
    print(tables.summary([made]))
    if not arguments.out:
        publish([made], [], arguments.root)
    return not any(figure.error for figure in made.figures)


def sweep(arguments: argparse.Namespace) -> bool:
    commit = measured_commit(arguments)
    programs = arguments.bin or collect.build(ROOT)
    made = sweeps.make(programs, commit, arguments.seed, arguments.max_elements, arguments.options)
    if arguments.out:
        sweeps.save([made], arguments.out)
    else:
        publish([], [made], arguments.root)
    return True


def report(arguments: argparse.Namespace) -> bool:
    runs = [run for file in arguments.files for run in results.load(file)]
    publish(runs, [sweep for file in arguments.sweep for sweep in sweeps.load(file)], arguments.root)
    print(tables.summary(results.load(arguments.root / "bench" / "results.json")))
    return True


def print_commit(_: argparse.Namespace) -> bool:
    commit = collect.commit_of(ROOT)
    print(commit)
    return commit != UNKNOWN


def compare_files(arguments: argparse.Namespace) -> bool:
    changes = compare.changes(results.load(arguments.old), results.load(arguments.new), arguments.tolerance)
    for change in changes:
        print(change.text)
    return not any(change.worse for change in changes)


def add_measuring_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("--out", type=Path, help="write this result file, and leave the docs as they are")
    command.add_argument("--bin", type=Path, help="the folder of the built programs; default: build them in build/")
    command.add_argument("--commit", help="what the programs were built from; needed with --bin, or without git")


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="python3 -m bench", description=__doc__)
    top.add_argument("--root", type=Path, default=ROOT, help="the checkout whose result file and docs are rewritten")
    commands = top.add_subparsers(required=True)

    command = commands.add_parser("run", help="time Kiln and the peers that are installed, and rewrite the docs")
    command.set_defaults(action=run)
    command.add_argument("names", nargs="*", help="workloads and groups, as `kiln_bench --list` shows; default: all")
    command.add_argument("--device", help="as KILN_DEVICE")
    command.add_argument(
        "--peers", choices=["all", "must", "none"], default="all", help="must: only those that a row is held against"
    )
    add_measuring_options(command)
    command.add_argument("--timeout", type=int, default=300, help="seconds for one of Kiln's workloads")
    command.add_argument("--peer-timeout", type=int, default=1800, help="seconds for all of one peer's workloads")

    command = commands.add_parser("sweep", help="time random programs against their bounds, and rewrite the docs")
    command.set_defaults(action=sweep)
    command.add_argument("--seed", type=int, required=True)
    command.add_argument("--max-elements", type=int, default=10**8)
    command.add_argument("options", nargs="*", help="after --, further options of `kiln_bench sweep`")
    add_measuring_options(command)

    command = commands.add_parser("report", help="merge result files into bench/results.json, and rewrite the docs")
    command.set_defaults(action=report)
    command.add_argument("files", nargs="*", type=Path)
    command.add_argument("--sweep", type=Path, action="append", default=[], help="a file that `sweep --out` wrote")

    command = commands.add_parser("commit", help="print this checkout's commit, for `run --commit` on another machine")
    command.set_defaults(action=print_commit)

    command = commands.add_parser("compare", help="fail if Kiln is slower in the new result file than in the old")
    command.set_defaults(action=compare_files)
    command.add_argument("old", type=Path)
    command.add_argument("new", type=Path)
    command.add_argument("--tolerance", type=float, default=0.1, help="the share of time that counts as noise (0.1)")
    return top


def main() -> int:
    arguments = parser().parse_args()
    try:
        return 0 if arguments.action(arguments) else 1
    except (EvidenceError, OSError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
