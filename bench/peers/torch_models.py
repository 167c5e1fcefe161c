"""PyTorch's side of the group `models`."""

from collections.abc import Callable
from typing import Any

import torch
import torch._dynamo
from torch import Tensor, nn
from torch import bfloat16 as bf16
from torch import float16 as f16
from torch.nn import functional as F
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from ..targets import EAGER, EAGER_GRAPH, Source
from .runner import Case, size
from .torch_data import DEVICE, Call, Wrap, below, noise
from .torch_nets import Gpt2, Llama, resnet


def for_inference(net: nn.Module, dtype: torch.dtype) -> Any:
    return net.to(DEVICE, dtype).eval().requires_grad_(False)


def training(loss: Callable[[], Tensor], optimizer: torch.optim.Optimizer) -> Call:
    def step() -> None:
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return step


def causal(_: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def attention_alone(wrap: Wrap, features: int, gradients: bool) -> Call:
    shape = size(8, 2), size(16, 2), size(2048, 32), features
    qkv, f = [noise(*shape, dtype=bf16).requires_grad_(gradients) for _ in range(3)], wrap(causal)
    if not gradients:
        return lambda: f(0, *qkv)
    cotangent = noise(*shape, dtype=bf16)
    return lambda: torch.autograd.grad(f(0, *qkv), qkv, cotangent)


def attention_variant(wrap: Wrap, score: Callable[..., Tensor] | None, keep: Callable[..., Any]) -> Call:
    """FlexAttention, which is fused only when compiled. Its block mask is made beforehand."""
    length = size(2048, 32)
    qkv, f = [noise(size(8, 2), size(16, 2), length, 64, dtype=bf16) for _ in range(3)], wrap(flex_attention)
    mask = create_block_mask(keep, None, None, length, length, device=DEVICE)
    return lambda: f(*qkv, score_mod=score, block_mask=mask)


def gpt2_train(wrap: Wrap, captured: bool) -> Call:
    vocabulary, batch, length = size(50257, 257), size(8, 2), size(1024, 16)
    net = Gpt2(vocabulary, length).to(DEVICE)
    tokens, following = below(vocabulary, batch, length), below(vocabulary, batch * length)

    def loss() -> Tensor:
        with torch.autocast(DEVICE, bf16, cache_enabled=False):
            return F.cross_entropy(net.logits(tokens, slice(0, length), causal).flatten(0, 1), following)

    return training(wrap(loss), torch.optim.AdamW(net.parameters(), 3e-4, fused=True, capturable=captured))


def decode(wrap: Wrap, module: nn.Module, masked: bool) -> Call:
    net, n = for_inference(module, bf16), 125
    keys, values = ([noise(1, net.kv_heads, 1024, 64, dtype=bf16) for _ in net.blocks] for _ in range(2))
    token, position, places = below(100, 1, 1), torch.tensor([n], device=DEVICE), torch.arange(1024, device=DEVICE)
    for state in *keys, *values, token, position, places:
        torch._dynamo.mark_static_address(state)  # or reduce-overhead refuses to capture writes to them

    def by_mask() -> None:
        bias = torch.where(places <= position, 0.0, -torch.inf).to(bf16).view(1, 1, 1, -1)

        def attend(i: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            keys[i][:, :, position], values[i][:, :, position] = k, v
            return F.scaled_dot_product_attention(q, keys[i], values[i], bias)

        token.copy_(net.logits(token, position, attend).argmax(-1))
        position.add_(1)

    def by_slice() -> None:
        nonlocal token, n

        def attend(i: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            keys[i][:, :, n : n + 1], values[i][:, :, n : n + 1] = k, v
            return F.scaled_dot_product_attention(q, keys[i][:, :, : n + 1], values[i][:, :, : n + 1])

        token = net.logits(token, slice(n, n + 1), attend).argmax(-1)
        n += 1

    return wrap(by_mask, mode="reduce-overhead") if masked else by_slice


def pictures(batch: int, dtype: torch.dtype) -> Tensor:
    return noise(batch, 3, size(224, 32), size(224, 32), dtype=dtype).contiguous(memory_format=torch.channels_last)


def resnet18_train(wrap: Wrap) -> Call:
    net, images, labels = resnet([2, 2, 2, 2], 1), pictures(size(128, 2), torch.float32), below(1000, size(128, 2))
    return training(
        wrap(lambda: F.cross_entropy(net(images), labels)), torch.optim.SGD(net.parameters(), 0.01, momentum=0.9)
    )


def resnet50_infer(wrap: Wrap) -> Call:
    net, images = for_inference(resnet([3, 4, 6, 3], 4), f16), pictures(size(64, 2), f16)
    return wrap(lambda: net(images))


def topk_sample(wrap: Wrap) -> Call:
    logits = noise(size(64, 2), size(128256, 1000))
    torch._dynamo.mark_static_address(logits)

    def sample() -> Tensor:  # torch.multinomial, without its checks
        values, indices = logits.topk(50)
        return indices.gather(
            -1, ((values / 0.8).softmax(-1) / torch.empty_like(values).exponential_()).argmax(-1, keepdim=True)
        )

    return wrap(sample, mode="reduce-overhead")


DECODERS: dict[str, Callable[[], nn.Module]] = {
    "gpt2_decode": lambda: Gpt2(size(50257, 257), 1024),
    "llama_decode": lambda: Llama(30, 3, 3, 1536, 49152),
    "llama_1b_decode": lambda: Llama(16, 8, 4, 8192, 128256),
}


def case(source: Source, wrap: Wrap) -> Case:
    workload, by = source
    if make_net := DECODERS.get(workload.removesuffix("_masked")):
        torch.backends.cuda.enable_cudnn_sdp(by != EAGER)  # cuDNN would make a plan for each new length
        masked = workload.endswith("_masked") or by != EAGER  # graphs and compiled code need fixed shapes
        return Case(decode(wrap, make_net(), masked), size(64, 8), one_batch=True)
    calls: dict[str, Callable[[], Call]] = {
        "attention_forward": lambda: attention_alone(wrap, 128, False),
        "attention_both": lambda: attention_alone(wrap, 64, True),
        "attention_capped": lambda: attention_variant(
            wrap, lambda s, b, h, i, j: 30 * (s / 30).tanh(), lambda b, h, i, j: i >= j
        ),
        "attention_window": lambda: attention_variant(wrap, None, lambda b, h, i, j: (i >= j) & (i - j < 256)),
        "gpt2_train": lambda: gpt2_train(wrap, by == EAGER_GRAPH),
        "resnet18_train": lambda: resnet18_train(wrap),
        "resnet50_infer": lambda: resnet50_infer(wrap),
        "topk_sample": lambda: topk_sample(wrap),
    }
    return Case(calls[workload]())
