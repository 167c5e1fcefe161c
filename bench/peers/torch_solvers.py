"""PyTorch's side of the group `solvers`."""

import torch

from .runner import Case, size
from .torch_data import DEVICE, noise


def case(workload: str, captured: bool) -> Case:
    """A CUDA graph cannot hold a wait: for one, errors go unchecked, and MAGMA, which may wait, is kept out."""
    torch.backends.cuda.preferred_linalg_library("cusolver" if captured and DEVICE == "cuda" else "default")
    solve = torch.linalg.solve_ex if captured else torch.linalg.solve
    cholesky = torch.linalg.cholesky_ex if captured else torch.linalg.cholesky
    function, count, _, side = workload.split("_")
    batch, n = [size(int(count), 5)] if int(count) > 1 else [], size(int(side), 32)
    a, calls = noise(*batch, n, n), 20 if batch else 5
    if function == "solve":
        b = noise(*batch, n, 1)
        return Case(lambda: solve(a, b), calls)
    definite = a @ a.mT / n + torch.eye(n, device=DEVICE)
    return Case(lambda: cholesky(definite), calls)
