"""What PyTorch's side of `nearby` and `models` shares."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .runner import SMOKE

DEVICE = "cpu" if SMOKE else "cuda"

Call = Callable[[], object]
Wrap = Callable[..., Callable[..., Any]]  # torch.compile, or something with its arguments that does nothing


def noise(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.randn(shape, device=DEVICE, dtype=dtype)


def below(bound: int, *shape: int) -> Tensor:
    return torch.randint(bound, shape, device=DEVICE)
