"""The programs of workloads/science/, for JAX and CuPy alike."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .runner import ON_CPU, SMOKE, size

Array = Any
State = tuple[Array, ...]
f32, i32 = np.float32, np.int32
ALL, IN, LO, HI = np.s_[:, 1:-1, :-2, 2:]


class Library(NamedTuple):
    """What the two spell differently. Those that change an array return it, and may write in place."""

    xp: Any
    loop: Callable[..., State]  # (steps, body, *state), where body(t, *state) gives the next state
    put: Callable[[Array, Any, Array], Array]  # a[index] = value
    lower: Callable[[Array, Any, Array], Array]  # a[index] -= value
    binned: Callable[[Any, Array, Array], Array]  # (shape, index, values): the sum of the values at each index
    normals: Callable[[Any], Callable[[int], Array]]  # for a shape, the random numbers of each turn


def around(a: Array) -> Array:
    return a[LO, IN] + a[HI, IN] + a[IN, LO] + a[IN, HI]


def jacobi(lib: Library, start: Array, steps: int) -> Array:
    def step(t: int, a: Array, b: Array) -> State:
        b = lib.put(b, (IN, IN), 0.2 * (a[IN, IN] + around(a)))
        return lib.put(a, (IN, IN), 0.2 * (b[IN, IN] + around(b))), b

    return lib.loop(steps, step, start, start)[0]


def heat_3d(lib: Library, start: Array, steps: int) -> Array:
    def after(a: Array) -> Array:
        return 0.25 * a[IN, IN, IN] + 0.125 * (
            a[LO, IN, IN] + a[HI, IN, IN] + a[IN, LO, IN] + a[IN, HI, IN] + a[IN, IN, LO] + a[IN, IN, HI]
        )

    def step(t: int, a: Array, b: Array) -> State:
        b = lib.put(b, (IN, IN, IN), after(a))
        return lib.put(a, (IN, IN, IN), after(b)), b

    return lib.loop(steps, step, start, start)[0]


def lattice_boltzmann(lib: Library, start: Array, solid: Array, steps: int) -> Array:
    cx, cy, w = (
        lib.xp.asarray(np.array(v, f32).reshape(9, 1, 1))
        for v in ([-1, 0, 1] * 3, [-1] * 3 + [0] * 3 + [1] * 3, np.array([1, 4, 1, 4, 16, 4, 1, 4, 1]) / 36)
    )

    def step(t: int, f: Array) -> State:
        rho = f.sum(0)
        ux, uy = (f * cx).sum(0) / rho, (f * cy).sum(0) / rho
        cu = 3 * (cx * ux + cy * uy)
        equilibrium = rho * w * (1 + cu + 0.5 * cu * cu - 1.5 * (ux * ux + uy * uy))
        after = lib.xp.where(solid, f[::-1], f + 1.2 * (equilibrium - f))
        return (lib.xp.stack([lib.xp.roll(after[k], (k // 3 - 1, k % 3 - 1), (0, 1)) for k in range(9)]),)

    return lib.loop(steps, step, w * start)[0]


def cavity_flow(lib: Library, rest: Array, steps: int) -> Array:
    dt, nu = 0.2, 0.5

    def dx(a: Array) -> Array:
        return 0.5 * (a[IN, HI] - a[IN, LO])

    def dy(a: Array) -> Array:
        return 0.5 * (a[HI, IN] - a[LO, IN])

    def moved(a: Array, by: Array, lid: float) -> Array:
        a = lib.put(a, (IN, IN), a[IN, IN] + by)
        for edge in 0, (ALL, 0), (ALL, -1):
            a = lib.put(a, edge, 0)
        return lib.put(a, -1, lid)

    def step(t: int, u: Array, v: Array, p: Array) -> State:
        b = (dx(u) + dy(v)) / dt - lib.xp.square(dx(u)) - 2 * dy(u) * dx(v) - lib.xp.square(dy(v))

        def relax(k: int, p: Array) -> State:
            p = lib.put(p, (IN, IN), 0.25 * (around(p) - b))
            p = lib.put(p, (ALL, -1), p[:, -2])
            p = lib.put(p, 0, p[1])
            p = lib.put(p, (ALL, 0), p[:, 1])
            return (lib.put(p, -1, 0),)

        def change(a: Array, push: Array) -> Array:
            c = a[IN, IN]
            return dt * (nu * (around(a) - 4 * c) - u[IN, IN] * (c - a[IN, LO]) - v[IN, IN] * (c - a[LO, IN]) - push)

        (p,) = lib.loop(size(50, 10), relax, p)
        du, dv = change(u, dx(p)), change(v, dy(p))
        return moved(u, du, 1), moved(v, dv, 0), p

    return lib.xp.stack(lib.loop(steps, step, rest, rest, rest))


def mandelbrot(lib: Library, cx: Array, cy: Array, steps: int) -> Array:
    def step(t: int, x: Array, y: Array, count: Array) -> State:
        inside = x * x + y * y < 4
        return (
            lib.xp.where(inside, x * x - y * y + cx, x),
            lib.xp.where(inside, 2 * x * y + cy, y),
            count + inside.astype(i32),
        )

    return lib.loop(steps, step, *(lib.xp.zeros((cx.size, cx.size), dtype) for dtype in (f32, f32, i32)))[2]


def nbody(lib: Library, start: Array, mass: Array, steps: int) -> Array:
    def step(t: int, position: Array, velocity: Array) -> State:
        d = position[None] - position[:, None]
        r2 = (d * d).sum(-1) + 0.01
        velocity = velocity + 0.01 * (d * (mass / (r2 * lib.xp.sqrt(r2)))[..., None]).sum(1)
        return position + 0.01 * velocity, velocity

    return lib.loop(steps, step, start, lib.xp.zeros_like(start))[1]


def conjugate_gradient(lib: Library, b: Array, steps: int) -> Array:
    def step(t: int, x: Array, r: Array, p: Array, rr: Array) -> State:
        ap = 4 * p - around(lib.xp.pad(p, 1))
        alpha = rr / (p * ap).sum()
        x, r = x + alpha * p, r - alpha * ap
        after = (r * r).sum()
        return x, r, r + after / rr * p, after

    return lib.loop(steps, step, lib.xp.zeros_like(b), b, b, (b * b).sum())[0]


def monte_carlo(lib: Library, spot: Array, steps: int) -> Array:
    normal = lib.normals(spot.shape)

    def day(t: int, price: Array, total: Array) -> State:
        price = price * lib.xp.exp(0.03 / 252 + 0.2 / math.sqrt(252) * normal(t))
        return price, total + price

    total = lib.loop(steps, day, spot, lib.xp.zeros_like(spot))[1]
    return math.exp(-0.05) * lib.xp.maximum(total / steps - 100, 0).mean()


def thomas(lib: Library, a: Array, b: Array, upper: Array, right: Array) -> Array:
    n = len(a)

    def down(t: int, c: Array, d: Array) -> State:
        i = t + 1
        pivot = b[i] - a[i] * c[t]
        return lib.put(c, i, c[i] / pivot), lib.put(d, i, (d[i] - a[i] * d[t]) / pivot)

    def up(t: int, d: Array) -> State:
        i = n - 2 - t
        return (lib.lower(d, i, c[i] * d[i + 1]),)

    c, d = lib.loop(n - 1, down, lib.put(upper.copy(), 0, upper[0] / b[0]), lib.put(right.copy(), 0, right[0] / b[0]))
    return lib.loop(n - 1, up, d)[0]


def spmv(lib: Library, rows: Array, columns: Array, values: Array, start: Array, steps: int) -> Array:
    return lib.loop(steps, lambda t, x: (lib.binned(x.shape, rows, values * x[columns]),), start)[0]


def noise(seed: int, *shape: int) -> Array:
    h = (np.arange(math.prod(shape), dtype=np.uint32) + np.uint32(seed * 100000007)) * np.uint32(2654435761)
    h = (h ^ (h >> 15)) * np.uint32(2246822519)
    return (((h ^ (h >> 13)) >> 8).astype(f32) / 16777216).reshape(shape)


def sparse_matrix(n: int) -> list[Array]:
    rows = np.repeat(np.arange(n, dtype=i32), 1 + np.arange(n) % 31)
    return [rows, (noise(1, rows.size) * n).astype(i32), noise(2, rows.size) / 8, noise(3, n)]


# The size and the turns: as in workloads/science/group.cpp, and in a smoke run. Thomas' rows are its turns.
SIZES = {
    "jacobi_2d": ((2048, 200), (64, 10)),
    "jacobi_large": ((8192, 48), (128, 8)),
    "jacobi_small": ((256, 1000), (32, 50)),
    "heat_3d": ((256, 50), (16, 5)),
    "lattice_boltzmann": ((1024, 100), (32, 10)),
    "cavity_flow": ((512, 20), (32, 4)),
    "conjugate_gradient": ((1024, 200), (64, 20)),
    "thomas": ((1024, 0), (32, 0)),
    "nbody": ((8192, 10), (128, 10)),
    "spmv": ((1 << 20, 10), (500, 10)),
    "mandelbrot": ((2048, 200), (64, 200)),
    "monte_carlo": ((1 << 20, 252), (1 << 14, 252)),
}

# Only where a call at the defined size would take tens of seconds on a CPU.
SMALLER_ON_CPU = {"jacobi_large": (4096, 6), "nbody": (1024, 10)}


def square_field(n: int) -> list[Array]:
    return [noise(1, n, n) - 0.5]


# The inputs for a size, and the program.
WORKLOADS: dict[str, tuple[Callable[[int], list[Array]], Callable[..., Array]]] = {
    "jacobi_2d": (square_field, jacobi),
    "jacobi_large": (square_field, jacobi),
    "jacobi_small": (square_field, jacobi),
    "heat_3d": (lambda n: [(noise(1, n, n, n) - 0.5).astype(np.float64)], heat_3d),
    "lattice_boltzmann": (lambda n: [1 + noise(1, 9, n, n) / 4, noise(2, n, n) < 0.0625], lattice_boltzmann),
    "cavity_flow": (lambda n: [np.zeros((n, n), f32)], cavity_flow),
    "conjugate_gradient": (square_field, conjugate_gradient),
    "thomas": (lambda n: [noise(seed, n, 16 * n) + 3 * (seed == 2) for seed in (1, 2, 3, 4)], thomas),
    "nbody": (lambda n: [noise(1, n, 3), noise(2, n) / n], nbody),
    "spmv": (sparse_matrix, spmv),
    "mandelbrot": (
        lambda n: [np.arange(n, dtype=f32) * (3 / n) - 2, np.arange(n, dtype=f32)[:, None] * (3 / n) - 1.5],
        mandelbrot,
    ),
    "monte_carlo": (lambda n: [np.full(n, 100, f32)], monte_carlo),
}


def inputs_and_program(workload: str, lib: Library) -> tuple[list[Array], Callable[..., Array]]:
    """The inputs are NumPy's."""
    make_inputs, program = WORKLOADS[workload]
    defined, smoke = SIZES[workload]
    n, steps = smoke if SMOKE else SMALLER_ON_CPU.get(workload, defined) if ON_CPU else defined
    return make_inputs(n), partial(program, lib, steps=steps) if steps else partial(program, lib)
