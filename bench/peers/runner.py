"""What the runners in Python share: the method of timing, the command line and the output."""

import argparse
import json
import os
import signal
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from ..targets import Source

LONGEST_BATCH = 0.25  # seconds
LONGEST_FIGURE = 300  # seconds, after which the process ends

# To try the peers of `nearby`, `models` and `science` with no GPU: small sizes, on the CPU.
SMOKE = os.environ.get("KILN_BENCH_SMOKE") == "1"

# To time JAX's `science` on the CPU.
ON_CPU = os.environ.get("KILN_BENCH_CPU") == "1"


def size(defined: int, smoke: int) -> int:
    return smoke if SMOKE else defined


class Case(NamedTuple):
    call: Callable[[], Any]
    calls: int = 20  # in a batch
    one_batch: bool = False  # as in harness/bench.hpp


def time_calls(case: Case, wait: Callable[[Any], Any]) -> float:
    """The microseconds of a call, by the method of harness/timing.hpp. `wait` gets the last call's result."""
    call = case.call

    def batch(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            result = call()
        wait(result)
        return (time.perf_counter() - start) / count

    batch(1)  # the first call, which may compile and tune
    batch(1)  # Kiln's side has this one too, to count its launches
    estimate = batch(1)
    if case.one_batch:
        return batch(case.calls) * 1e6
    if estimate < LONGEST_BATCH:
        estimate = batch(2)
    count = max(1, min(case.calls, int(LONGEST_BATCH / estimate)))
    batches = 7 if estimate < LONGEST_BATCH else 3 if estimate < 3 * LONGEST_BATCH else 1
    return statistics.median(batch(count) for _ in range(batches)) * 1e6


def source_from(argument: str) -> Source:
    workload, _, by = argument.partition(":")
    return Source(workload, by)


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    result.add_argument("sources", nargs="+", type=source_from, metavar="WORKLOAD:PEER", help="as in targets.py")
    result.add_argument("--wait", action="store_true", help="print `ready`, and begin at the end of stdin")
    return result


def begin(wait: bool, software: dict[str, str]) -> None:
    if wait:
        print("ready", flush=True)
        sys.stdin.read()
    print(json.dumps({"software": software}), flush=True)


def send_all(sources: list[Source], measure: Callable[[Source], float]) -> None:
    """Stops at the first failure, which may have left the device of no use to this process."""
    for source in sources:
        signal.alarm(LONGEST_FIGURE)
        try:
            outcome: dict[str, object] = {"microseconds": measure(source)}
        except Exception as error:  # noqa: BLE001 - whatever a peer raises is its figure
            outcome = {"error": f"{type(error).__name__}: {error}"[:500]}
        print(json.dumps({**source._asdict(), **outcome}), flush=True)
        if "error" in outcome:
            return
