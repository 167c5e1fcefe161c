"""The targets: for each workload, the peers that are timed beside it and what Kiln is held to."""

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


# Those who make figures. kiln_bench itself times the first three.
KILN, BARE, OPENBLAS = "Kiln", "bare OpenCL", "OpenBLAS"
EAGER, COMPILED, CUBLAS, CUDNN = "PyTorch eager", "torch.compile", "cuBLAS", "cuDNN"
EAGER_GRAPH, CUDNN_GRAPH = "PyTorch eager in a CUDA graph", "cuDNN in a CUDA graph"
CELL, CELL_GRAPH = "torch.compile cell", "torch.compile cell in a CUDA graph"
JIT, JIT_SCAN, JIT_UNROLLED = "jax.jit", "jax.jit scan", "jax.jit unrolled"
EIGEN, CLBLAST, VIENNACL = "Eigen", "CLBlast", "ViennaCL"


def of(workload: str, *peers: str) -> tuple[Source, ...]:
    return tuple(Source(workload, peer) for peer in peers)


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
TF32_TERMS = tuple(Term(f"{name}_tf32", of(f"{name}_tf32", CUDNN) + of(f"{name}_f32", CUDNN)) for name in CONV_PASSES)
F32_TERMS = tuple(Term(f"{name}_f32", of(f"{name}_f32", CUDNN)) for name in CONV_PASSES)
LAUNCH = of("launch", BARE)

GRAPHS = Section(
    "Large graphs",
    [
        target(f"graph_{form}_1e{power}", of(f"graph_{form}_1e{power - 1}", KILN), 15)
        for form in ("deep", "wide")
        for power in (5, 6)
    ],
)

ON_GPU = [
    Section(
        "Streaming",
        [
            *(
                target(name, COMPILED, 1.05, 1, launches=launches, memory=1.01, others=(JIT, EAGER))
                for name, (launches, _) in STREAMING.items()
            ),
            *(target(f"softmax_{length}", COMPILED, 1.25) for length in (10, 65, 1000, 4097, 50257)),
            *(target(name, of("chain", COMPILED), 1.1, others=(COMPILED,)) for name in ("chain_odd", "chain_offset")),
        ],
    ),
    Section(
        "Small work, first results and uploads",
        [
            target("tiny_op", LAUNCH, 1.5, 1.1, others=(EAGER, COMPILED, JIT)),
            target("lstm_cell", LAUNCH, 2.5, 1.3, launches=1, others=(EAGER, COMPILED, JIT)),
            target("first_gelu_cold", (), 100, 60, measure=Measure.MILLISECONDS),
            target("first_gelu_warm", (), 5, 2.5, measure=Measure.MILLISECONDS),
            target("upload_256mb", BARE, 0.5),
        ],
    ),
    Section(
        "Matrix products",
        [
            target("gemm_4096_f32", CUBLAS, 1.25, 1),
            target("gemm_4096_tf32", CUBLAS, 2.2, 1.1),
            target("gemm_4096_f16", CUBLAS, 2, 1.1),
            *(target(f"gemm_{shape}", CUBLAS, 1.5) for shape in OFF_SQUARE),
        ],
    ),
    Section(
        "Convolutions",
        [
            Target("L1 to L5, both ways, tf32", TF32_TERMS, must=2, aim=1),
            Target("L1 to L5, both ways, f32", F32_TERMS, must=2.5, aim=1.5),
            *(target(f"conv_L2_both_ways_{kind}", (), 1.5, measure=Measure.MEMORY_RATIO) for kind in ("tf32", "f32")),
            *(target(term.workload, term.against) for term in TF32_TERMS + F32_TERMS),
        ],
    ),
    Section(
        "Training steps and recurrences",
        [
            target("char_rnn_step", CUDNN_GRAPH, 1, 0.5, launches=40, others=(JIT_UNROLLED, JIT_SCAN, CUDNN)),
            target(
                "char_rnn_step_plain",
                of("char_rnn_step", CELL_GRAPH),
                1.5,
                1,
                aim_against=Source("char_rnn_step", JIT_UNROLLED),
                launches=450,
                others=of("char_rnn_step", JIT_UNROLLED, EAGER_GRAPH, CELL, EAGER),
            ),
            target("gru_step", JIT_SCAN, 0.33, 0.15, others=(JIT_UNROLLED,)),
            target("normed_lstm_step", JIT_SCAN, 0.33, 0.15, others=(JIT_UNROLLED,)),
            target("convnet_step", CUDNN_GRAPH, 2, 0.8, others=(EAGER,)),
            target("mlp_step", EAGER_GRAPH, 1.5, 0.8, others=(EAGER,)),
            target("big_lstm_forward", CUDNN, 1.7, 1),
            target("big_lstm_both_ways", CUDNN, 1.7, 1),
            target("lorenz", launches=1, others=(JIT_SCAN,)),
        ],
    ),
    GRAPHS,
]

ON_CPU = [
    Section(
        "Streaming",
        [
            target(
                name,
                of("copy", BARE),
                share,
                0.9,
                measure=Measure.BANDWIDTH_SHARE,
                launches=launches,
                others=(EIGEN, VIENNACL) if name in ("chain", "gelu", "sum_sq_diff") else (EIGEN,),
            )
            for name, (launches, share) in STREAMING.items()
        ],
    ),
    Section(
        "Products and training",
        [
            target("gemm_1024_f32", OPENBLAS, 1.4, 1, others=(EIGEN, CLBLAST, VIENNACL)),
            target("char_rnn_step", OPENBLAS, 4),
        ],
    ),
    GRAPHS,
]


def sections(gpu: bool) -> list[Section]:
    return ON_GPU if gpu else ON_CPU
