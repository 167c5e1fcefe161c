"""Times jax.jit. But for the simulations, all cases are compiled side by side before any is timed."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..targets import JIT_LOOP, JIT_UNROLLED, Source
from . import runner, science
from .formulas import BATCH, HIDDEN, STEPS, VOCABULARY, Tensor, formulas
from .runner import Case

FORMULAS = formulas(jnp, jax.scipy.special.erf, jax.nn.sigmoid)
lstm_gates = FORMULAS["lstm_cell"].function


def uniform(shape: tuple[int, ...], low: float, high: float) -> Tensor:
    """Made on the host, which is quicker than compiling a generator for each shape."""
    return jax.device_put(np.random.default_rng(0).random(shape, np.float32) * (high - low) + low)


def formula(workload: str) -> Case:
    function, shapes, calls, _ = FORMULAS[workload]
    jitted, inputs = jax.jit(function), [uniform(shape, 0.5, 1.5) for shape in shapes]
    return Case(lambda: jitted(*inputs), calls)


def lstm(from_input: Tensor, from_state: Tensor, state: tuple[Tensor, ...]) -> Tensor:
    return lstm_gates(from_input + from_state, state[1])


def normed_lstm(from_input: Tensor, from_state: Tensor, state: tuple[Tensor, ...]) -> Tensor:
    return lstm_gates(jax.nn.standardize(from_input + from_state), state[1])


def gru(from_input: Tensor, from_state: Tensor, state: tuple[Tensor, ...]) -> Tensor:
    gated = 2 * HIDDEN
    reset, keep = jnp.split(jax.nn.sigmoid(from_input[:, :gated] + from_state[:, :gated]), 2, axis=1)
    return (keep * state[0] + (1 - keep) * jnp.tanh(from_input[:, gated:] + reset * from_state[:, gated:]),)


class Cell(NamedTuple):
    step: Callable[..., Any]
    gates: int
    states: int


CELLS = {"char_rnn_step": Cell(lstm, 4, 2), "normed_lstm_step": Cell(normed_lstm, 4, 2), "gru_step": Cell(gru, 3, 1)}


def char_rnn(cell: Cell, unrolled: bool) -> Case:
    width = cell.gates * HIDDEN
    shapes = [shape for inputs in (VOCABULARY, HIDDEN) for shape in ((inputs, width), (HIDDEN, width), (width,))]
    shapes += [(HIDDEN, VOCABULARY), (VOCABULARY,)]
    tokens, targets = jax.device_put(np.random.default_rng(0).integers(VOCABULARY, size=(2, STEPS, BATCH)))

    def layer(x: Tensor, w_input: Tensor, w_state: Tensor, bias: Tensor) -> Tensor:
        def body(state: tuple[Tensor, ...], from_input: Tensor) -> Tensor:
            state = cell.step(from_input, state[0] @ w_state, state)
            return state, state[0]

        start = (jnp.zeros((BATCH, HIDDEN)),) * cell.states
        return jax.lax.scan(body, start, x @ w_input + bias, unroll=unrolled)[1]

    def loss(w: list[Tensor]) -> Tensor:
        logits = layer(layer(jax.nn.one_hot(tokens, VOCABULARY), *w[:3]), *w[3:6]) @ w[6] + w[7]
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), targets[..., None], axis=-1).mean()

    def update(weights: list[Tensor], squares: list[Tensor]) -> Tensor:
        gradients = [jnp.clip(g, -5, 5) for g in jax.grad(loss)(weights)]
        squares = [0.95 * s + 0.05 * g * g for s, g in zip(squares, gradients, strict=True)]
        weights = [w - 2e-3 * g / (jnp.sqrt(s) + 1e-8) for w, g, s in zip(weights, gradients, squares, strict=True)]
        return weights, squares

    jitted = jax.jit(update)
    state = [uniform(shape, -0.08, 0.08) for shape in shapes], [uniform(shape, 0, 0) for shape in shapes]

    def step() -> Tensor:
        nonlocal state
        state = jitted(*state)
        return state

    return Case(step)


def lorenz() -> Case:
    dt = 1e-3
    point = list[Tensor]

    def slope(x: Tensor, y: Tensor, z: Tensor) -> point:
        return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]

    def moved(p: point, by: float, k: point) -> point:
        return [p[i] + by * k[i] for i in range(3)]

    def step(p: point, _: None) -> tuple[point, None]:
        k1 = slope(*p)
        k2 = slope(*moved(p, dt / 2, k1))
        k3 = slope(*moved(p, dt / 2, k2))
        k4 = slope(*moved(p, dt, k3))
        return moved(p, dt / 6, [k1[i] + 2 * (k2[i] + k3[i]) + k4[i] for i in range(3)]), None

    jitted, start = jax.jit(lambda p: jax.lax.scan(step, p, length=1000)[0]), list(uniform((3, 100_000), 5, 10))
    return Case(lambda: jitted(start), 5)


def compiled_case(source: Source) -> Case:
    if source.workload in CELLS:
        case = char_rnn(CELLS[source.workload], source.by == JIT_UNROLLED)
    else:
        case = lorenz() if source.workload == "lorenz" else formula(source.workload)
    jax.block_until_ready(case.call())
    return case


def normals(shape: Any) -> Callable[[int], Tensor]:
    key = jax.random.key(0)
    return lambda turn: jax.random.normal(jax.random.fold_in(key, turn), shape, np.float32)


JAX = science.Library(
    jnp,
    loop=lambda steps, body, *state: jax.lax.fori_loop(0, steps, lambda t, s: body(t, *s), state),
    put=lambda a, index, value: a.at[index].set(value),
    lower=lambda a, index, by: a.at[index].set(a[index] - by),
    binned=lambda shape, index, values: jnp.zeros(shape, np.float32).at[index].add(values),
    normals=normals,
)


def time_simulation(workload: str) -> float:
    host, program = science.inputs_and_program(workload, JAX)
    jax.config.update("jax_enable_x64", bool(host[0].dtype == np.float64))
    jitted, inputs = jax.jit(program), [jnp.asarray(x) for x in host]
    microseconds = runner.time_calls(Case(lambda: jitted(*inputs), 1), jax.block_until_ready)
    jax.config.update("jax_enable_x64", False)
    return microseconds


def main() -> None:
    arguments = runner.parser(__doc__).parse_args()
    device = jax.devices("cpu" if runner.SMOKE or runner.ON_CPU else "gpu")[0]  # never falls back in silence
    jax.config.update("jax_default_device", device)
    runner.begin(arguments.wait, {"JAX": jax.__version__})

    # XLA tunes products on the GPU as it compiles, so those cases do not share it with the large streaming ones.
    cases: dict[Source, Future[Case]] = {}
    ahead = [source for source in arguments.sources if source.by != JIT_LOOP]
    for tunes in (True, False):
        with ThreadPoolExecutor() as pool:
            cases |= {s: pool.submit(compiled_case, s) for s in ahead if (s.workload in CELLS) == tunes}

    def measure(source: Source) -> float:
        if source not in cases:
            return time_simulation(source.workload)
        return runner.time_calls(cases.pop(source).result(), jax.block_until_ready)

    runner.send_all(arguments.sources, measure)


if __name__ == "__main__":
    main()
