"""Times PyTorch on the GPU: eager, torch.compile, cuBLAS and cuDNN, and work replayed as CUDA graphs."""

import contextlib
import gc
import re
from collections.abc import Callable
from functools import lru_cache, partial

import torch
import torch._inductor.config
from torch import nn
from torch.nn import functional

from ..targets import CELL, COMPILED, CUDNN, CUDNN_INFERENCE, IN_GRAPH, MODELS, SOLVERS, Source
from . import runner, torch_fft, torch_models, torch_nearby, torch_solvers
from .formulas import BATCH, HIDDEN, STEPS, VOCABULARY, Tensor, formulas
from .runner import Case
from .torch_data import DEVICE

FORMULAS = formulas(torch, torch.erf, torch.sigmoid)

# Planes in, planes out, window and side.
CONV_LAYERS = {
    "L1": (3, 96, 11, 128),
    "L2": (64, 128, 9, 64),
    "L3": (128, 128, 9, 32),
    "L4": (128, 128, 7, 16),
    "L5": (384, 384, 3, 13),
}


def allow_tf32(allowed: bool) -> None:
    torch.backends.cuda.matmul.allow_tf32 = allowed
    torch.backends.cudnn.allow_tf32 = allowed


def formula(workload: str, by: str) -> Case:
    function, shapes, calls, offset = FORMULAS[workload]
    inputs = [(torch.rand(shape[0] + offset, *shape[1:]) + 0.5) for shape in shapes]
    if offset:
        inputs = [x[offset:] for x in inputs]
    if by.startswith(COMPILED):
        function = torch.compile(function, dynamic=False)
    return Case(lambda: function(*inputs), calls)


def gemm(workload: str) -> Case:
    allow_tf32(workload.endswith("_tf32"))
    if square := re.fullmatch(r"gemm_(\d+)_(\w+)", workload):
        side, dtype = int(square[1]), torch.float16 if square[2] == "f16" else torch.float32
        a, b = (torch.randn(side, side, dtype=dtype) for _ in range(2))
        return Case(lambda: a @ b, 10)
    batch, m, n, k = map(int, workload.removeprefix("gemm_").split("x"))
    batched = (batch,) if batch > 1 else ()
    a, b = torch.randn(*batched, m, k), torch.randn(*batched, k, n)
    return Case(lambda: a @ b, 100)


def conv(workload: str) -> Case:
    _, layer, way, precision = workload.split("_")
    planes_in, planes_out, window, side = CONV_LAYERS[layer]
    allow_tf32(precision == "tf32")
    x, w = torch.randn(128, planes_in, side, side), torch.randn(planes_out, planes_in, window, window)
    if way == "forward":
        return Case(lambda: functional.conv2d(x, w), 3)
    y = functional.conv2d(x.requires_grad_(), w.requires_grad_())
    dy = torch.randn_like(y)
    return Case(lambda: torch.autograd.grad(y, (x, w), dy, retain_graph=True), 3)


def as_asked(make: Callable[[], Case], by: str) -> Case:
    """The case itself, or its call's replay as a CUDA graph, which leaves the host one launch."""
    if not by.endswith(IN_GRAPH):
        return make()
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        case = make()  # here, since a gradient runs on the stream of its forward pass, which `make` may run
        for _ in range(3):
            case.call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        case.call()
    return case._replace(call=lambda: (graph.replay(), case))  # the case owns the arrays that the graph uses


def char_rnn(by: str) -> Case:
    lstm, head = nn.LSTM(VOCABULARY, HIDDEN, num_layers=2), nn.Linear(HIDDEN, VOCABULARY)
    parameters = [*lstm.parameters(), *head.parameters()]
    optimiser = torch.optim.RMSprop(parameters, lr=2e-3, alpha=0.95, capturable=True)
    inputs = functional.one_hot(torch.randint(VOCABULARY, (STEPS, BATCH)), VOCABULARY).float()
    targets = torch.randint(VOCABULARY, (STEPS * BATCH,))
    cell = FORMULAS["lstm_cell"].function
    if by.startswith(CELL):
        cell = torch.compile(cell, dynamic=False)

    def layer(x: Tensor, w_input: Tensor, w_state: Tensor, b_input: Tensor, b_state: Tensor) -> Tensor:
        h = c = torch.zeros(BATCH, HIDDEN)
        outputs = []
        for from_input in functional.linear(x, w_input, b_input + b_state).unbind():
            h, c = cell(torch.addmm(from_input, h, w_state.T), c)
            outputs.append(h)
        return torch.stack(outputs)

    def step() -> None:
        optimiser.zero_grad()
        first, second = lstm.all_weights
        h = lstm(inputs)[0] if by.startswith(CUDNN) else layer(layer(inputs, *first), *second)
        functional.cross_entropy(head(h).flatten(0, 1), targets).backward()
        nn.utils.clip_grad_value_(parameters, 5)
        optimiser.step()

    return Case(step)


def classifier(workload: str, by: str) -> Case:
    if workload == "convnet_step":
        layers = [nn.Conv2d(1, 32, 5), nn.Tanh(), nn.MaxPool2d(3), nn.Conv2d(32, 64, 5), nn.Tanh(), nn.MaxPool2d(2)]
        layers += [nn.Flatten(), nn.Linear(256, 200), nn.Tanh(), nn.Linear(200, 10)]
    else:
        layers = [nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10)]
    net = nn.Sequential(*layers)
    optimiser = torch.optim.SGD(net.parameters(), lr=0.05, momentum=0.9)
    images, labels = torch.rand(128, 1, 28, 28), torch.randint(10, (128,))

    def step() -> None:
        optimiser.zero_grad()
        functional.cross_entropy(net(images), labels).backward()
        optimiser.step()

    train = as_asked(lambda: Case(step), by).call  # the upload stays outside a graph
    host_images, host_labels = images.cpu(), labels.cpu()

    def upload_and_train() -> None:
        images.copy_(host_images, non_blocking=True)
        labels.copy_(host_labels, non_blocking=True)
        train()

    return Case(upload_and_train if workload == "mlp_step" else train)


def big_lstm(workload: str, by: str) -> Case:
    lstm = nn.LSTM(256, 1000, num_layers=8, dtype=torch.float16)
    x = torch.randn(32, 1024, 256, dtype=torch.float16, requires_grad=True)
    if by == CUDNN_INFERENCE:  # eval() picks cuDNN's mode, and inference_mode() keeps autograd out
        infer = torch.inference_mode()(lstm.eval().forward)
        return Case(lambda: infer(x), 3)
    if workload == "big_lstm_forward":
        return Case(lambda: lstm(x), 3)
    return Case(lambda: torch.autograd.grad(lstm(x)[0].sum(), [x, *lstm.parameters()]), 3)


def suite_case(source: Source) -> Case:
    """One of `nearby` or `models`."""
    wrap = partial(torch.compile, dynamic=False) if source.by.startswith(COMPILED) else lambda f, **_: f
    case = torch_models.case(source, wrap) if source.workload in MODELS else torch_nearby.case(source.workload, wrap)

    def step() -> None:  # drops the result, which torch.compile's own graphs would have to look after
        case.call()

    return case._replace(call=step)


@lru_cache(maxsize=1)
def turn_to(workload: str) -> None:
    """Forgets what was compiled for other workloads: past a few shapes of one function, eager would take over."""
    torch.compiler.reset()


def case_for(source: Source) -> Case:
    workload, by = source
    turn_to(workload)
    gc.collect()
    allow_tf32(True)
    torch.backends.cuda.enable_cudnn_sdp(True)
    torch.set_default_device(None)  # a default device slows each eager call
    if workload in SOLVERS:
        return as_asked(lambda: torch_solvers.case(workload, by.endswith(IN_GRAPH)), by)
    if workload in MODELS or workload in torch_nearby.WORKLOADS:
        return as_asked(lambda: suite_case(source), by)
    if workload in torch_fft.WORKLOADS:
        return as_asked(lambda: torch_fft.case(workload), by)
    torch.set_default_device(DEVICE)
    if workload in FORMULAS:
        return as_asked(lambda: formula(workload, by), by)
    if workload == "char_rnn_step":
        return as_asked(lambda: char_rnn(by), by)
    if workload in ("convnet_step", "mlp_step"):
        return classifier(workload, by)
    if workload.startswith("big_lstm"):
        return big_lstm(workload, by)
    return as_asked(lambda: {"gemm": gemm, "conv": conv}[workload.partition("_")[0]](workload), by)


def measure(source: Source) -> float:
    return runner.time_calls(case_for(source), lambda _: torch.get_device_module(DEVICE).synchronize())


def main() -> None:
    parser = runner.parser(__doc__)
    parser.add_argument("--compile-only", action="store_true", help="fill torch.compile's cache, and time nothing")
    arguments = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    # What was tuned beside other processes is not kept: the process that is timed tunes again, alone on the GPU.
    torch._inductor.config.autotune_local_cache = False

    if arguments.compile_only:
        for source in arguments.sources:
            with contextlib.suppress(Exception):  # the process that times it will report it
                case_for(source).call()
        return
    if any(source.by.startswith(COMPILED) for source in arguments.sources):
        torch.compile(lambda x: x + 1)(torch.zeros(1, device=DEVICE))  # loads the compiler while there is time to spare
    versions = {"PyTorch": torch.__version__, "CUDA": torch.version.cuda, "cuDNN": torch.backends.cudnn.version()}
    runner.begin(arguments.wait, {name: str(version) for name, version in versions.items()})
    runner.send_all(arguments.sources, measure)


if __name__ == "__main__":
    main()
