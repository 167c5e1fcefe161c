"""The networks of workloads/models/, in PyTorch."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .runner import SMOKE, size
from .torch_data import DEVICE, noise

Attend = Callable[[int, Tensor, Tensor, Tensor], Tensor]


class Block(nn.Module):
    def __init__(self, n: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(n), nn.LayerNorm(n)
        self.qkv, self.out, self.up, self.down = (
            nn.Linear(n, 3 * n),
            nn.Linear(n, n),
            nn.Linear(n, 4 * n),
            nn.Linear(4 * n, n),
        )

    def mix(self, i: int, x: Tensor, attend: Attend) -> Tensor:
        q, k, v = (part.unflatten(-1, (-1, 64)).transpose(1, 2) for part in self.qkv(x).chunk(3, -1))
        return self.out(attend(i, q, k, v).transpose(1, 2).reshape(x.shape))


class Gpt2(nn.Module):
    def __init__(self, vocabulary: int, length: int) -> None:
        super().__init__()
        self.kv_heads = size(12, 2)
        n = 64 * self.kv_heads
        self.words, self.places = nn.Parameter(0.02 * noise(vocabulary, n)), nn.Parameter(0.02 * noise(length, n))
        self.norm, self.blocks = nn.LayerNorm(n), nn.ModuleList(Block(n) for _ in range(size(12, 2)))

    def logits(self, tokens: Tensor, where: Tensor | slice, attend: Attend) -> Tensor:
        x = F.embedding(tokens, self.words) + self.places[where]
        for i, b in enumerate(self.blocks):
            x = x + b.mix(i, b.norm1(x), attend)
            x = x + b.down(F.gelu(b.up(b.norm2(x)), approximate="tanh"))
        return F.linear(self.norm(x), self.words)


class Llama(nn.Module):
    """For one token. The query heads of a group stand as rows."""

    def __init__(self, layers: int, kv_heads: int, group: int, hidden: int, vocabulary: int) -> None:
        super().__init__()
        self.kv_heads = size(kv_heads, 2)
        n, hidden = 64 * group * self.kv_heads, size(hidden, 96)
        shapes = {
            "q": (n, n),
            "k": (n, n // group),
            "v": (n, n // group),
            "out": (n, n),
            "gate": (n, hidden),
            "up": (n, hidden),
            "down": (hidden, n),
        }
        self.blocks = nn.ModuleList(
            nn.ModuleDict(
                {"norm1": nn.RMSNorm(n, 1e-5), "norm2": nn.RMSNorm(n, 1e-5)}
                | {key: nn.Linear(*s, bias=False) for key, s in shapes.items()}
            )
            for _ in range(size(layers, 2))
        )
        self.words, self.norm = nn.Parameter(0.02 * noise(size(vocabulary, 257), n)), nn.RMSNorm(n, 1e-5)
        angles = torch.arange(1024)[:, None] * 1e5 ** (torch.arange(32) / -32)
        self.cosines, self.sines = nn.Parameter(angles.cos()), nn.Parameter(angles.sin())

    def logits(self, token: Tensor, where: Tensor | slice, attend: Attend) -> Tensor:
        x, c, s = F.embedding(token, self.words), self.cosines[where], self.sines[where]

        def rope(heads: Tensor) -> Tensor:
            low, high = heads.chunk(2, -1)
            return torch.cat([low * c - high * s, high * c + low * s], -1)

        for i, b in enumerate(self.blocks):
            y = b["norm1"](x)
            q, k, v = (b[key](y).view(1, self.kv_heads, -1, 64) for key in ("q", "k", "v"))
            x = x + b["out"](attend(i, rope(q), rope(k), v).reshape(x.shape))
            z = b["norm2"](x)
            x = x + b["down"](F.silu(b["gate"](z)) * b["up"](z))
        return F.linear(self.norm(x), self.words)


def conv_norm(inputs: int, outputs: int, window: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, window, stride, window // 2, bias=False), nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    def __init__(self, inputs: int, width: int, outputs: int, stride: int) -> None:
        super().__init__()
        relu = nn.ReLU(inplace=True)
        self.body = (
            nn.Sequential(conv_norm(inputs, width, 3, stride), relu, conv_norm(width, width, 3))
            if outputs == width
            else nn.Sequential(
                conv_norm(inputs, width, 1),
                relu,
                conv_norm(width, width, 3, stride),
                relu,
                conv_norm(width, outputs, 1),
            )
        )
        self.skip = conv_norm(inputs, outputs, 1, stride) if stride != 1 or inputs != outputs else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.body(x) + self.skip(x)).relu_()


def resnet(depths: list[int], expansion: int) -> nn.Module:
    inputs = base = size(64, 8)
    net = nn.Sequential(conv_norm(3, base, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1))
    for stage, depth in enumerate([1, 1] if SMOKE else depths):
        for i in range(depth):
            net.append(Residual(inputs, base << stage, expansion * base << stage, 2 if stage > 0 and i == 0 else 1))
            inputs = expansion * base << stage
    return net.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 1000)]).to(
        DEVICE, memory_format=torch.channels_last
    )
