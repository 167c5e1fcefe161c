"""The headline figures as an SVG chart: a panel of bars for each workload, the fastest on top."""

from collections.abc import Iterator
from typing import NamedTuple
from xml.sax.saxutils import escape

from ..targets import BARE, KILN
from .results import Run
from .tables import by_device, duration, verdicts_of

HEADLINES = {
    "char_rnn_step": "LSTM training step, with scan",
    "char_rnn_step_plain": "LSTM training step, as a plain for loop",
    "gru_step": "GRU training step",
    "convnet_step": "Convnet training step",
    "softmax": "Softmax, written from primitives",
    "black_scholes": "Black-Scholes",
    "lstm_cell": "One small LSTM cell",
    "gemm_4096_f16": "Matrix product, 4096 cubed, f16",
    "gemm_1024_f32": "Matrix product, 1024 cubed, f32",
}
PANEL_WIDTH, LABEL_WIDTH, BAR_WIDTH, LINE, MARGIN = 450, 215, 155, 20, 16


class Panel(NamedTuple):
    title: str
    bars: list[tuple[float, str]]  # microseconds, and by whom; the fastest first


def panels_of(runs: list[Run]) -> list[Panel]:
    working = [verdict for verdict in verdicts_of(runs) if not verdict.error]
    verdicts = {verdict.target.terms[0].workload: verdict for verdict in reversed(working)}  # each one's first target
    panels = []
    for workload, title in HEADLINES.items():
        if verdict := verdicts.get(workload):
            others = [figure for source in verdict.target.others if (figure := verdict.run.timed(source))]
            figures = [figure for figure in verdict.kiln + verdict.against + others if figure.by != BARE]
            if len(figures) > 1:
                panels.append(Panel(title, sorted((figure.microseconds, figure.by) for figure in figures)))
    return panels


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{escape(content)}</text>'


def draw(panel: Panel, left: int, top: int) -> Iterator[str]:
    bold = ' font-weight="bold"'
    yield text(left, top, panel.title, bold)
    for number, (microseconds, by) in enumerate(panel.bars, 1):
        x, y = left + LABEL_WIDTH, top + number * LINE
        length = max(1.0, BAR_WIDTH * panel.bars[0][0] / microseconds)
        colour, weight = ("#d9480f", bold) if by == KILN else ("#adb5bd", "")
        yield text(x - 8, y, by, f' text-anchor="end"{weight}')
        yield f'<rect x="{x}" y="{y - 11}" width="{length:.1f}" height="14" fill="{colour}"/>'
        yield text(x + length + 6, y, f"{duration(microseconds)} \N{MICRO SIGN}s", weight)


def svg(runs: list[Run]) -> str | None:
    """For the first device that has anything to show: a GPU, if there is one."""
    for group in by_device(runs):
        if panels := panels_of(group):
            break
    else:
        return None
    caption = f"{group[0].device}. A longer bar is faster; the figure is the time of a call."
    elements = [text(MARGIN, MARGIN + 10, caption, ' fill="#666"')]
    top = MARGIN + 2 * LINE
    for first in range(0, len(panels), 2):
        pair = panels[first : first + 2]
        for column, panel in enumerate(pair):
            elements += draw(panel, MARGIN + column * PANEL_WIDTH, top)
        top += (max(len(panel.bars) for panel in pair) + 2) * LINE
    width, height = 2 * (MARGIN + PANEL_WIDTH), top - LINE
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        'font-family="Helvetica, Arial, sans-serif" font-size="12.5" fill="#212529">'
    )
    return "\n".join([opening, '<rect width="100%" height="100%" fill="#fff"/>', *elements, "</svg>\n"])
