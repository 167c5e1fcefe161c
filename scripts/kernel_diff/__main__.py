"""Shows which kernels of the tests and benchmarks differ between two versions, on a CPU, a plain GPU and an H100.

It needs no device. The status is 0 if no kernel changed or went, 1 if one did, and 2 after an error.
"""

import argparse
import fcntl
import fnmatch
import gzip
import hashlib
import json
import os
import shutil
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

from .compare import Side, compare, diff_lines
from .record import DEVICES, Record, cases_of, has_cases, record
from .workshop import DRIVER_SOURCES, ROOT, Failure, Workshop, tree_of

FOLDER = ROOT / "build-kernel-diff"
KEPT_VERSIONS = 16


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def shelf_of(tree: str) -> Path:
    """The folder of a version's records, which hold for as long as the means of taking them stay the same."""
    means = [*DRIVER_SOURCES.glob("*.[ch]pp"), *map(Path(__file__).with_name, ("record.py", "workshop.py"))]
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(means))).hexdigest()
    shelf = FOLDER / "records" / f"{tree:.16}-{digest:.8}"
    shelf.mkdir(parents=True, exist_ok=True)
    shelf.touch()
    for unused in sorted(shelf.parent.iterdir(), key=os.path.getmtime)[:-KEPT_VERSIONS]:
        shutil.rmtree(unused)
    return shelf


def save(file: Path, value: object) -> None:
    partial = file.with_suffix(".partial")
    partial.write_bytes(gzip.compress(json.dumps(value).encode(), compresslevel=1))
    partial.replace(file)


def records_of(label: str, tree: str, patterns: list[str], jobs: int) -> list[Record]:
    workshop, shelf = Workshop(FOLDER), shelf_of(tree)
    if not (listing := shelf / "programs.gz").exists():
        save(listing, workshop.check_out(tree))
    names = filter(has_cases, json.loads(gzip.decompress(listing.read_bytes())))
    files = {name: shelf / f"{name}.gz" for name in names if any(fnmatch.fnmatch(name, p) for p in patterns)}
    if not files:
        raise Failure(f"no program of {label} matches {' or '.join(patterns)}")

    if missing := [name for name, file in files.items() if not file.exists()]:
        progress(f"Building {len(missing)} programs of {label}")
        workshop.check_out(tree)
        programs, driver = workshop.make(missing, jobs), workshop.make_driver()
        progress("Running them")
        pool = ThreadPoolExecutor(jobs)
        try:
            runs = {
                program.name: [pool.submit(record, driver, case, on) for case in cases_of(program) for on in DEVICES]
                for program in programs
            }
            for name, results in runs.items():
                save(files[name], [asdict(result.result()) for result in results])
        finally:
            pool.shutdown(cancel_futures=True)
    return [Record(**fields) for file in files.values() for fields in json.loads(gzip.decompress(file.read_bytes()))]


def print_early_endings(old: list[Record], new: list[Record]) -> None:
    places: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    programs = {}
    for side, records in (("before", old), ("after", new)):
        for each in filter(lambda each: each.ending, records):
            places[each.case, each.ending][side].append(each.device)
            programs[each.case] = each.program
    if places:
        print("\nThese cases ended early, so any later kernels of theirs are not compared:")
    for (case, ending), sides in places.items():
        where = [f"{side} on {', '.join(devices)}" for side, devices in sides.items()]
        if sides["before"] == sides["after"]:
            where = [", ".join(sides["after"])]
        print(f"  {programs[case]}: {case} ({'; '.join(where)})\n    {ending}")


def print_left_out(records: list[Record]) -> None:
    if lines := {f"  {each.program}: {each.case} ({each.left_out})": None for each in records if each.left_out}:
        print("\nThese cases were left out:", *lines, sep="\n")


def report(old: list[Record], new: list[Record]) -> bool:
    """Returns whether all is as it was."""
    row = "{:<6}{:>8}{:>9}{:>6}{:>6}{:>27}".format
    print(row("", "same", "changed", "new", "gone", "cases with other launches"))
    lines: list[str] = []
    unchanged = True
    for device in DEVICES:
        found = compare(*(Side.of(each for each in side if each.device == device) for side in (old, new)))
        print(row(device, found.same, len(found.changed), len(found.new), len(found.gone), len(found.reshaped)))
        lines += diff_lines(device, found)
        unchanged &= not found.changed and not found.gone
    print_early_endings(old, new)
    print_left_out(new)
    diffs = FOLDER / "kernels.diff"
    diffs.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    if lines:
        print(f"\nThe differences are in {diffs}")
    return unchanged


def main() -> int:
    parser = argparse.ArgumentParser(prog="kernel-diff", description=__doc__)
    parser.add_argument("before", help="a commit")
    parser.add_argument("after", nargs="?", help="a commit; by default the working tree")
    parser.add_argument("--only", action="append", metavar="PATTERN", help="programs, as in '*scan*'; may be repeated")
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)), help="processes at a time")
    options = parser.parse_args()
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    FOLDER.mkdir(exist_ok=True)
    try:
        trees = [(commit or "the working tree", tree_of(commit)) for commit in (options.before, options.after)]
        with open(FOLDER / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            old, new = (records_of(label, tree, options.only or ["*"], options.jobs) for label, tree in trees)
            return 0 if report(old, new) else 1
    except Failure as failure:
        progress(f"kernel-diff: {failure}")
        return 2


if __name__ == "__main__":
    sys.exit(main())
