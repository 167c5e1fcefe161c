"""PyTorch's side of the group `solvers`."""

import torch

from .runner import Case, size
from .torch_data import DEVICE, noise


def case(workload: str) -> Case:
    function, count, _, side = workload.split("_")
    batch, n = [size(int(count), 5)] if int(count) > 1 else [], size(int(side), 32)
    a, calls = noise(*batch, n, n), 20 if batch else 5
    if function == "solve":
        b = noise(*batch, n, 1)
        return Case(lambda: torch.linalg.solve(a, b), calls)
    definite = a @ a.mT / n + torch.eye(n, device=DEVICE)
    return Case(lambda: torch.linalg.cholesky(definite), calls)
