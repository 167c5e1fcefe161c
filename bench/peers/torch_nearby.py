"""PyTorch's side of the group `nearby`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch import bfloat16 as bf16
from torch import float16 as f16
from torch import float64 as f64
from torch.nn import functional as F

from . import torch_data
from .runner import Case, size
from .torch_data import DEVICE, Wrap

N, PLANES = 1 << 26, 144


def cut(*lengths: int) -> list[int]:
    return [size(length, length if length == PLANES else min(length, 16)) for length in lengths]


def uniform(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return (torch.rand(cut(*shape), device=DEVICE) * 2 - 1).to(dtype)


def below(bound: int, count: int) -> Tensor:
    return torch_data.below(*cut(bound, count))


def squares(x: Tensor) -> Tensor:
    return x.float().square().sum()


def rms_norm(x: Tensor, gain: Tensor) -> Tensor:
    return (x.float() * torch.rsqrt(x.float().square().mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * gain


def batch_norm(x: Tensor) -> Tensor:
    return F.batch_norm(x, None, None, training=True).relu()


# A name that ends in _grad gives a loss, and is timed with its gradients.
WORKLOADS: dict[str, tuple[Callable[[], list[Tensor]], Callable[..., Any]]] = {
    "gelu_bf16": (lambda: [uniform(N, dtype=bf16)], lambda x: F.gelu(x, approximate="tanh")),
    "chain_f64": (lambda: [uniform(N // 2, dtype=f64), uniform(N // 2, dtype=f64)], lambda a, b: a.exp() * b + a),
    "softmax_middle": (lambda: [uniform(64, 256, 4096)], lambda x: x.softmax(1)),
    "rms_norm_grad_bf16": (
        lambda: [uniform(16384, 4096, dtype=bf16), uniform(4096, dtype=bf16)],
        lambda x, g: squares(rms_norm(x, g)),
    ),
    "batch_norm_nchw": (lambda: [uniform(64, 256, 56, 56)], batch_norm),
    "argmax_rows": (lambda: [uniform(65536, 1024)], lambda x: x.argmax(-1)),
    "sum_of_3": (lambda: [uniform(N // 4, 3)], lambda x: (x * x).sum(-1).sqrt()),
    "mean_and_var": (lambda: [uniform(N)], lambda x: torch.var_mean(x, correction=0)),
    "permute_4d": (lambda: [uniform(64, 64, 128, 128)], lambda x: (x.permute(3, 1, 0, 2) * 2).contiguous()),
    "gather_rows": (lambda: [uniform(100000, 256), below(100000, 262144)], lambda x, i: x[i] * 2),
    "max_pool_grad": (lambda: [uniform(64, 64, 112, 112)], lambda x: squares(F.max_pool2d(x, 3, 2, 1))),
    "sort_rows": (lambda: [uniform(16384, 1024)], lambda x: x.sort().values),
    "cross_entropy_grad": (lambda: [uniform(4096, 50257), below(50257, 4096)], F.cross_entropy),
    "gemm_bf16_mlp": (
        lambda: [uniform(8192, 768, dtype=bf16), uniform(3072, 768, dtype=bf16), uniform(3072, dtype=bf16)],
        lambda x, w, b: F.gelu(F.linear(x, w, b)),
    ),
    "gemm_bf16_16_rows": (lambda: [uniform(16, 4096, dtype=bf16), uniform(14336, 4096, dtype=bf16)], F.linear),
    "gemm_f64": (lambda: [uniform(4096, 4096, dtype=f64), uniform(4096, 4096, dtype=f64)], torch.matmul),
    "conv_3x3_f16": (
        lambda: [uniform(64, 128, 28, 28, dtype=f16), uniform(128, 128, 3, 3, dtype=f16)],
        lambda x, w: F.conv2d(x, w, padding=1),
    ),
    "conv_depthwise": (
        lambda: [uniform(64, PLANES, 56, 56), uniform(PLANES, 1, 3, 3)],
        lambda x, w: F.conv2d(x, w, padding=1, groups=PLANES),
    ),
}


def case(workload: str, wrap: Wrap) -> Case:
    make_inputs, formula = WORKLOADS[workload]
    inputs, f = make_inputs(), wrap(formula)
    wanted = [x.requires_grad_() for x in inputs if x.is_floating_point() and "_grad" in workload]
    return Case((lambda: torch.autograd.grad(f(*inputs), wanted)) if wanted else (lambda: f(*inputs)), 10)
