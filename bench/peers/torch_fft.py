"""PyTorch's side of the group `fft`, which on a GPU is cuFFT."""

import torch

from .runner import Case, size
from .torch_data import DEVICE

# Rows, columns, and the axes that are transformed.
WORKLOADS = {
    "fft_rows_1024": (16384, 1024, (1,)),
    "fft_rows_1009": (16627, 1009, (1,)),
    "fft_4096x4096": (4096, 4096, (0, 1)),
}


def case(workload: str) -> Case:
    rows, columns, axes = WORKLOADS[workload]
    z = torch.randn(size(rows, 16), size(columns, 16), dtype=torch.complex64, device=DEVICE)
    return Case(lambda: torch.fft.fftn(z, dim=axes), 20)
