"""The workloads that are formulas in primitives, for PyTorch and JAX alike. They mirror those of workloads/."""

from collections.abc import Callable
from typing import Any, NamedTuple

Tensor = Any

LENGTH, ROW, SIDE = 1 << 26, 1024, 1 << 13
VOCABULARY, HIDDEN, STEPS, BATCH = 65, 128, 50, 50  # of char-rnn


class Formula(NamedTuple):
    function: Callable[..., Any]
    shapes: list[tuple[int, ...]]  # of its inputs, which are uniform in [0.5, 1.5)
    calls: int = 20
    offset: int = 0  # the elements by which each input lies past the start of its memory


def formulas(xp: Any, erf: Callable[..., Any], sigmoid: Callable[..., Any]) -> dict[str, Formula]:
    """`xp` is torch or jax.numpy."""

    def chain(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
        return ((a * b + c) * a - b) * 0.5 + c

    def gelu(x: Tensor) -> Tensor:
        return 0.5 * x * (1 + xp.tanh(0.79788456 * (x + 0.044715 * x * x * x)))

    def cdf(x: Tensor) -> Tensor:
        return 0.5 + 0.5 * erf(x * 0.70710678)

    def black_scholes(spot: Tensor, strike: Tensor, years: Tensor) -> Tensor:
        rate, volatility = 0.02, 0.3
        spread = volatility * xp.sqrt(years)
        d1 = (xp.log(spot / strike) + (rate + 0.5 * volatility**2) * years) / spread
        n1, n2 = cdf(d1), cdf(d1 - spread)
        discounted = strike * xp.exp(-rate * years)
        return spot * n1 - discounted * n2, discounted * (1 - n2) - spot * (1 - n1)

    def adam(p: Tensor, m: Tensor, v: Tensor, g: Tensor) -> Tensor:
        m = 0.9 * m + 0.1 * g
        v = 0.999 * v + 0.001 * g * g
        return p - 1e-3 * m / (xp.sqrt(v) + 1e-8), m, v

    def jacobi(u: Tensor) -> Tensor:
        before, inner, after = slice(None, -2), slice(1, -1), slice(2, None)
        return 0.25 * (u[before, inner] + u[after, inner] + u[inner, before] + u[inner, after])

    def softmax(x: Tensor) -> Tensor:
        e = xp.exp(x - xp.amax(x, -1)[:, None])
        return e / xp.sum(e, -1)[:, None]

    def layer_norm(x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
        centred = x - xp.mean(x, -1)[:, None]
        return centred / xp.sqrt(xp.mean(centred * centred, -1)[:, None] + 1e-5) * gain + bias

    def lstm_cell(gates: Tensor, c: Tensor) -> Tensor:
        i, f, o, g = (gates[:, start : start + HIDDEN] for start in range(0, 4 * HIDDEN, HIDDEN))
        c = sigmoid(f) * c + sigmoid(i) * xp.tanh(g)
        return sigmoid(o) * xp.tanh(c), c

    flat, rows, square = (LENGTH,), (LENGTH // ROW, ROW), (SIDE, SIDE)
    return {
        "chain": Formula(chain, [flat] * 3),
        "chain_odd": Formula(chain, [(LENGTH + 1,)] * 3),
        "chain_offset": Formula(chain, [flat] * 3, offset=1),
        "gelu": Formula(gelu, [flat]),
        "black_scholes": Formula(black_scholes, [flat] * 3),
        "adam": Formula(adam, [flat] * 4),
        "jacobi": Formula(jacobi, [square]),
        "transpose_add": Formula(lambda a, b: b + 2 * a.T, [square] * 2),
        "softmax": Formula(softmax, [rows]),
        **{f"softmax_{n}": Formula(softmax, [(LENGTH // n, n)]) for n in (10, 65, 1000, 4097, 50257)},
        "layer_norm": Formula(layer_norm, [rows, (ROW,), (ROW,)]),
        "sum_sq_diff": Formula(lambda a, b: xp.sum((a - b) * (a - b)), [flat] * 2),
        "column_sum": Formula(lambda a, b: xp.sum(a * b, 0), [rows] * 2),
        "tiny_op": Formula(lambda a, b, c: a * b + c, [(6400,)] * 3, calls=500),
        "lstm_cell": Formula(lstm_cell, [(BATCH, 4 * HIDDEN), (BATCH, HIDDEN)], calls=500),
    }
