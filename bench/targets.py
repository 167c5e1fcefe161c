"""The targets: for each workload, the peers that are timed beside it and what Kiln is held to."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple


class Source(NamedTuple):
    """Names a figure."""

    workload: str
    by: str


class Term(NamedTuple):
    """One of Kiln's workloads, and what it is held against: the fastest of these."""

    workload: str
    against: tuple[Source, ...] = ()


class Measure(Enum):
    TIME_RATIO = auto()  # Kiln's time over the other's, each summed over the terms; at most the bound
    BANDWIDTH_SHARE = auto()  # Kiln's bytes a second over the other's; at least the bound
    MILLISECONDS = auto()  # at most the bound
    MEMORY_RATIO = auto()  # the peak over the bytes of inputs and outputs; at most the bound
    MEAN_RATIO = auto()  # the geometric mean of the terms' ratios of time; at most the bound
    PEAK_MEBIBYTES = auto()  # on the device; at most the bound
    FIRST_SECONDS = auto()  # the first call of a new process with empty caches; at most the bound
    NODE_BYTES = auto()  # on the host, in a new process; at most the bound


@dataclass(frozen=True)
class Target:
    """A row of the tables. A `must` is a promise; an `aim` is where the project is going."""

    title: str
    terms: tuple[Term, ...]
    measure: Measure = Measure.TIME_RATIO
    must: float | None = None
    aim: float | None = None
    aim_against: Source | None = None  # where it is not what the must is held against
    launches: int | None = None  # at most, as part of the must
    memory: float | None = None  # likewise, as MEMORY_RATIO
    others: tuple[Source, ...] = ()  # shown beside


class Section(NamedTuple):
    title: str
    targets: list[Target]
    # Who the rows are held against, if they make a suite: each is one workload's TIME_RATIO to another library, and the
    # headline is their geometric mean.
    peers: str = ""


# Those who make figures. kiln_bench itself times the first three.
KILN, BARE, OPENBLAS = "Kiln", "bare OpenCL", "OpenBLAS"
EAGER, COMPILED, CUBLAS, CUDNN = "PyTorch eager", "torch.compile", "cuBLAS", "cuDNN"
CELL, CUDNN_INFERENCE = "torch.compile cell", "cuDNN in inference mode"
IN_GRAPH = " in a CUDA graph"
EAGER_GRAPH, COMPILED_GRAPH, CUDNN_GRAPH, CELL_GRAPH = (peer + IN_GRAPH for peer in (EAGER, COMPILED, CUDNN, CELL))
JIT, JIT_SCAN, JIT_UNROLLED = "jax.jit", "jax.jit scan", "jax.jit unrolled"
JIT_LOOP, CUPY = "jax.jit fori_loop", "CuPy"
EIGEN, CLBLAST, VIENNACL = "Eigen", "CLBlast", "ViennaCL"


def of(workload: str, *peers: str) -> tuple[Source, ...]:
    return tuple(Source(workload, peer) for peer in peers)


def with_graphs(workload: str, *peers: str) -> tuple[Source, ...]:
    """Each peer called from Python and replayed as a CUDA graph, so that no ratio is won against Python's dispatch."""
    return of(workload, *(peer + form for peer in peers for form in ("", IN_GRAPH)))


def target(
    workload: str,
    against: str | tuple[Source, ...] = (),
    must: float | None = None,
    aim: float | None = None,
    *,
    measure: Measure = Measure.TIME_RATIO,
    aim_against: Source | None = None,
    launches: int | None = None,
    memory: float | None = None,
    others: tuple[str | Source, ...] = (),
) -> Target:
    """A target on one workload. A peer's name alone stands for its figure on the same workload."""
    term = Term(workload, of(workload, against) if isinstance(against, str) else against)
    beside = tuple(Source(workload, other) if isinstance(other, str) else other for other in others)
    return Target(f"`{workload}`", (term,), measure, must, aim, aim_against, launches, memory, beside)


# workload: its launches at most, and the share of a copy's bandwidth that it must reach on a CPU
STREAMING = {
    "chain": (1, 0.7),
    "gelu": (1, 0.5),
    "black_scholes": (1, 0.25),
    "adam": (1, 0.7),
    "jacobi": (1, 0.7),
    "transpose_add": (1, 0.25),
    "softmax": (1, 0.5),
    "layer_norm": (1, 0.5),
    "sum_sq_diff": (2, 0.7),
    "column_sum": (2, 0.7),
}
OFF_SQUARE = ["1x50x512x128", "1x2500x512x65", "1x128x512x2500", "1x4096x1x4096", "1x4097x4095x1001", "512x64x64x64"]
CONV_PASSES = [f"conv_L{layer}_{way}" for layer in range(1, 6) for way in ("forward", "backward")]
TF32_TERMS = tuple(
    Term(f"{name}_tf32", with_graphs(f"{name}_tf32", CUDNN) + with_graphs(f"{name}_f32", CUDNN)) for name in CONV_PASSES
)
F32_TERMS = tuple(Term(f"{name}_f32", with_graphs(f"{name}_f32", CUDNN)) for name in CONV_PASSES)
LAUNCH = of("launch", BARE)
NODE_SIZE = target("graph_node_size", (), 128, 64, measure=Measure.NODE_BYTES)

GRAPHS = Section(
    "Large graphs",
    [
        target(f"graph_{form}_1e{power}", of(f"graph_{form}_1e{power - 1}", KILN), 15)
        for form in ("deep", "wide")
        for power in (5, 6)
    ],
)


def product(shape: str, must: float, aim: float | None = None) -> Target:
    return target(f"gemm_{shape}", with_graphs(f"gemm_{shape}", CUBLAS), must, aim)


ON_GPU = [
    Section(
        "Streaming",
        [
            *(
                target(name, with_graphs(name, COMPILED), 1.05, 1, launches=launches, memory=1.01, others=(JIT, EAGER))
                for name, (launches, _) in STREAMING.items()
            ),
            *(target(f"softmax_{n}", with_graphs(f"softmax_{n}", COMPILED), 1.25) for n in (10, 65, 1000, 4097, 50257)),
            *(
                target(name, with_graphs("chain", COMPILED), 1.1, others=(COMPILED,))
                for name in ("chain_odd", "chain_offset")
            ),
        ],
        "torch.compile",
    ),
    Section(
        "Small work",
        [target(name, with_graphs(name, EAGER, COMPILED) + of(name, JIT)) for name in ("tiny_op", "lstm_cell")],
        "PyTorch, JAX",
    ),
    Section(
        "Matrix products",
        [
            product("4096_f32", 1.25, 1),
            product("4096_tf32", 2.2, 1.1),
            product("4096_f16", 2, 1.1),
            *(product(shape, 1.5) for shape in OFF_SQUARE),
        ],
        "cuBLAS",
    ),
    Section("Convolutions", [target(*term) for term in TF32_TERMS + F32_TERMS], "cuDNN"),
    Section(
        "Training steps and recurrences",
        [
            target("char_rnn_step", CUDNN_GRAPH, 1, 0.5, launches=40, others=(JIT_UNROLLED, JIT_SCAN, CUDNN)),
            target("char_rnn_step_plain", of("char_rnn_step", CUDNN_GRAPH)),
            *(target(name, of(name, JIT_SCAN, JIT_UNROLLED)) for name in ("gru_step", "normed_lstm_step")),
            target("convnet_step", CUDNN_GRAPH, 2, 0.8, others=(EAGER,)),
            target("mlp_step", EAGER_GRAPH, 1.5, 0.8, others=(EAGER,)),
            target("big_lstm_forward", of("big_lstm_forward", CUDNN_INFERENCE, CUDNN), 1.7, 1),
            target("big_lstm_both_ways", CUDNN, 1.7, 1),
            target("lorenz", JIT_SCAN, launches=1),
        ],
        "cuDNN, PyTorch, JAX",
    ),
    Section(
        "Launches, first results and uploads",
        [
            target("tiny_op", LAUNCH, 1.5, 1.1),
            target("lstm_cell", LAUNCH, 2.5, 1.3, launches=1),
            target("first_gelu_cold", (), 100, 60, measure=Measure.MILLISECONDS),
            target("first_gelu_warm", (), 5, 2.5, measure=Measure.MILLISECONDS),
            target("upload_256mb", BARE, 0.5),
        ],
    ),
    Section(
        "The convolutions' totals and memory",
        [
            Target("L1 to L5, both ways, tf32", TF32_TERMS, must=2, aim=1),
            Target("L1 to L5, both ways, f32", F32_TERMS, must=2.5, aim=1.5),
            *(target(f"conv_L2_both_ways_{kind}", (), 1.5, measure=Measure.MEMORY_RATIO) for kind in ("tf32", "f32")),
        ],
    ),
    Section(
        "Recurrences against the same form of loop",
        [
            target(
                "char_rnn_step_plain",
                of("char_rnn_step", CELL_GRAPH),
                1.5,
                1,
                aim_against=Source("char_rnn_step", JIT_UNROLLED),
                launches=450,
                others=of("char_rnn_step", JIT_UNROLLED, EAGER_GRAPH, CELL, EAGER),
            ),
            *(target(name, JIT_SCAN, 0.33, 0.15) for name in ("gru_step", "normed_lstm_step")),
        ],
    ),
    GRAPHS,
    Section(
        "Closer bounds on the same workloads",
        [
            target("graph_deep_1e6", (), 325, 130, measure=Measure.MILLISECONDS),  # a quarter and a tenth of 1.3 s
            NODE_SIZE,
            target("tiny_op", LAUNCH, 1.3, 1.1),
            target("lstm_cell", LAUNCH, 1.5, 1.2),
            target("char_rnn_step_plain", of("char_rnn_step", JIT_UNROLLED), 0.8, 0.35),
            target("mlp_step", EAGER_GRAPH, 1, 0.5),
            *(product(f"4096_{kind}", 1.1, 1) for kind in ("f32", "tf32", "f16")),
        ],
    ),
]

ON_CPU = [
    Section(
        "Streaming",
        [
            target(name, EIGEN, 1.05, others=(VIENNACL,) if name in ("chain", "gelu", "sum_sq_diff") else ())
            for name in STREAMING
        ],
        "Eigen",
    ),
    Section(
        "Matrix products", [target("gemm_1024_f32", OPENBLAS, 1.4, 1, others=(EIGEN, CLBLAST, VIENNACL))], "OpenBLAS"
    ),
    Section(
        "Streaming against a bare copy",
        [
            target(name, of("copy", BARE), share, 0.9, measure=Measure.BANDWIDTH_SHARE, launches=launches)
            for name, (launches, share) in STREAMING.items()
        ],
    ),
    Section("Training against a product of as many operations", [target("char_rnn_step", OPENBLAS, 4)]),
    GRAPHS,
    Section("Closer bounds on the same workloads", [NODE_SIZE, target("gemm_1024_f32", OPENBLAS, 1.05, 0.95)]),
]

# ---- One step from the tuned workloads

NEARBY = [
    *("gelu_bf16", "chain_f64", "softmax_middle", "rms_norm_grad_bf16", "batch_norm_nchw", "argmax_rows", "sum_of_3"),
    *("mean_and_var", "permute_4d", "gather_rows", "max_pool_grad", "sort_rows", "cross_entropy_grad"),
    *("gemm_bf16_mlp", "gemm_bf16_16_rows", "gemm_f64", "conv_3x3_f16", "conv_depthwise"),
]
NEARBY_TERMS = tuple(Term(name, with_graphs(name, EAGER, COMPILED)) for name in NEARBY)
NEARBY_SECTIONS = [
    Section(
        "Nearby one-liners",
        [target(name, peers, 1.3 if name.startswith(("gemm", "conv")) else 1.15, 1) for name, peers in NEARBY_TERMS],
        "PyTorch",
    ),
    Section(
        "The one-liners in a single run",
        [Target("`nearby`, geometric mean", NEARBY_TERMS, Measure.MEAN_RATIO, 1.05, 0.85)],
    ),
]

# ---- Models

# workload: its must and its aim. A masked decoder has those of the sliced one, and the same peers. So it is with
# `gpt2_train_mixed`, since PyTorch's `gpt2_train` runs under autocast.
MODELS = {
    "attention_forward": (1.2, 0.9),
    "attention_both": (1.6, 1),
    "attention_capped": (1, 0.6),
    "attention_window": (1.3, 0.8),
    "gpt2_train": (1.35, 0.95),
    "gpt2_train_mixed": (1.35, 0.95),
    "resnet18_train": (1.15, 0.9),
    "resnet50_infer": (1.25, 0.9),
    "topk_sample": (1, 0.4),
    **{
        f"{name}_decode{form}": bounds
        for name, bounds in {"gpt2": (1, 0.5), "llama": (1, 0.4), "llama_1b": (0.9, 0.55)}.items()
        for form in ("", "_masked")
    },
}
PEAKS = {
    "attention_forward": 300,
    "attention_both": 400,
    "gpt2_train": 9000,
    "gpt2_train_mixed": 9000,
    "resnet18_train": 3500,
}
LARGE_NETWORKS = ("gpt2_train", "resnet18_train", "resnet50_infer")


def model_target(name: str) -> Target:
    if name in ("attention_capped", "attention_window"):  # FlexAttention is fused only when compiled
        peers = with_graphs(name, COMPILED)
    elif name.startswith("attention"):
        peers = with_graphs(name, EAGER, COMPILED)
    else:  # for sampling and decoding, torch.compile makes CUDA graphs of its own
        peers = of(name.removesuffix("_masked").removesuffix("_mixed"), EAGER, EAGER_GRAPH, COMPILED)
    return target(name, peers, *MODELS[name], others=(EAGER,) if name.endswith("_masked") else ())


MODEL_SECTIONS = [
    Section("Models", [model_target(name) for name in MODELS], "PyTorch"),
    Section(
        "The models' memory and first calls",
        [
            *(target(name, (), peak, measure=Measure.PEAK_MEBIBYTES) for name, peak in PEAKS.items()),
            *(target(name, (), 19, 5, measure=Measure.FIRST_SECONDS) for name in LARGE_NETWORKS),
        ],
    ),
]

# ---- Solvers

# workload: its must and its aim
SOLVERS = {
    f"{function}_{size}": bounds
    for size, bounds in {"16384_of_32": (1, 0.5), "1_of_4096": (3, 1)}.items()
    for function in ("cholesky", "solve")
}
SOLVER_SECTION = Section(
    "Solvers", [target(name, with_graphs(name, EAGER), *bounds) for name, bounds in SOLVERS.items()], "PyTorch"
)

# ---- Simulations

# workload: its must with an eval in each turn, and its must and its aim with none
SCIENCE = {
    "jacobi_2d": (1.1, 0.3, 0.17),
    "jacobi_large": (1.1, 0.22, 0.14),
    "jacobi_small": (1.1, 0.4, 0.15),
    "heat_3d": (1.1, 0.4, 0.25),
    "lattice_boltzmann": (1.1, 0.5, 0.25),
    "cavity_flow": (1.1, 0.6, 0.25),
    "conjugate_gradient": (1.7, 1.3, 0.6),
    "thomas": (1.1, 0.4, 0.1),
    "mandelbrot": (1.1, 0.15, 0.06),
    "monte_carlo": (1.1, 0.7, 0.35),
    "nbody": (1.1, 1, 0.5),
    "spmv": (1.3, 1.3, 0.6),
}


def simulation_targets(name: str) -> Iterator[Target]:
    with_eval, must, aim = SCIENCE[name]
    yield target(name, JIT_LOOP, with_eval, others=(CUPY,))
    yield target(f"{name}_no_eval", of(name, JIT_LOOP), must, aim)
    if name in ("mandelbrot", "monte_carlo"):
        yield target(f"{name}_scan", of(name, JIT_LOOP))


SIMULATIONS = [row for name in SCIENCE for row in simulation_targets(name)]
SCIENCE_SECTIONS = [
    Section("Simulations", SIMULATIONS, "JAX"),
    Section("The cost of leaving out eval", [target(f"{name}_no_eval", of(name, KILN), 1.05) for name in SCIENCE]),
    Section(
        "The simulations' first calls",
        [target(row.terms[0].workload, (), 1.5, measure=Measure.FIRST_SECONDS) for row in SIMULATIONS],
    ),
]
CPU_SIMULATIONS = [target(*row.terms[0], 1) for row in SIMULATIONS]
CPU_SCIENCE_SECTIONS = [
    Section("Simulations", CPU_SIMULATIONS, "JAX"),
    Section(
        "The simulations in a single run",
        [Target("`science`, geometric mean", tuple(row.terms[0] for row in SIMULATIONS), Measure.MEAN_RATIO, 0.5)],
    ),
]

# ---- Fourier transforms

FFT_SECTION = Section(
    "Fourier transforms",
    [target(name, with_graphs(name, EAGER), 1.25, 1) for name in ("fft_rows_1024", "fft_rows_1009", "fft_4096x4096")],
    "cuFFT",
)


def sections(gpu: bool) -> list[Section]:
    """The suites first."""
    on_gpu = [*ON_GPU, *NEARBY_SECTIONS, *MODEL_SECTIONS, *SCIENCE_SECTIONS, FFT_SECTION, SOLVER_SECTION]
    return sorted(on_gpu if gpu else [*ON_CPU, *CPU_SCIENCE_SECTIONS], key=lambda section: not section.peers)


def every(gpu: bool) -> list[Target]:
    return [row for section in sections(gpu) for row in section.targets]
