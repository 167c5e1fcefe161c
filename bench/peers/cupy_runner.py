"""Times CuPy on the group `science`."""

from collections.abc import Callable
from typing import Any

import cupy

from ..targets import Source
from . import runner, science
from .runner import Case
from .science import Array, State, f32


def loop(steps: int, body: Callable[..., State], *state: Array) -> State:
    state = tuple(a.copy() for a in state)  # put() and lower() write in place
    for t in range(steps):
        state = body(t, *state)
    return state


def put(a: Array, index: Any, value: Array) -> Array:
    a[index] = value
    return a


def lower(a: Array, index: Any, by: Array) -> Array:
    part = a[index]
    part -= by
    return a


def binned(shape: Any, index: Array, values: Array) -> Array:
    total = cupy.zeros(shape, f32)
    cupy.add.at(total, index, values)
    return total


def normals(shape: Any) -> Callable[[int], Array]:
    source = cupy.random.default_rng(0)
    return lambda _: source.standard_normal(shape, dtype=f32)


CUPY = science.Library(cupy, loop, put, lower, binned, normals)


def measure(source: Source) -> float:
    host, program = science.inputs_and_program(source.workload, CUPY)
    inputs = [cupy.asarray(x) for x in host]
    return runner.time_calls(Case(lambda: program(*inputs), 1), lambda _: cupy.cuda.runtime.deviceSynchronize())


def main() -> None:
    arguments = runner.parser(__doc__).parse_args()
    runner.begin(arguments.wait, {"CuPy": cupy.__version__})
    runner.send_all(arguments.sources, measure)


if __name__ == "__main__":
    main()
