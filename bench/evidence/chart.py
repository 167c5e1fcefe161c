"""The suites as an SVG chart: a line for each, with a dot for every workload's ratio and a bar at their mean."""

from collections.abc import Iterator
from math import ceil, floor, log2
from xml.sax.saxutils import escape

from .suites import Suite, ratio
from .tables import at_least

MARGIN, LINE, WIDTH = 16, 24, 900
LEFT, RIGHT = 380, 750  # the ends of the axis
FASTER, SLOWER = "#1971c2", "#d9480f"
BOLD, GREY, MIDDLE, END = ' font-weight="bold"', ' fill="#666"', ' text-anchor="middle"', ' text-anchor="end"'


class Axis:
    """Logarithmic, over whole powers of two, and wide enough for every ratio."""

    def __init__(self, ratios: list[float]) -> None:
        self.low, self.high = floor(log2(min([0.25, *ratios]))), ceil(log2(max([4, *ratios])))

    def x(self, value: float) -> float:
        return LEFT + (RIGHT - LEFT) * (log2(value) - self.low) / (self.high - self.low)

    def draw(self, top: int, bottom: int) -> Iterator[str]:
        yield text(self.x(1) - 8, top - 8, "Kiln is faster", f'{END} fill="{FASTER}"')
        yield text(self.x(1) + 8, top - 8, "Kiln is slower", f' fill="{SLOWER}"')
        for power in range(self.low, self.high + 1):
            x = self.x(2**power)
            yield upright(x, top, bottom, "#e9ecef" if power else "#868e96", 1)
            yield text(x, bottom + 16, f"1/{2**-power}" if power < 0 else str(2**power), MIDDLE + GREY)


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{escape(content)}</text>'


def upright(x: float, top: int, bottom: int, colour: str, width: int) -> str:
    return f'<path d="M{x:.1f} {top}V{bottom}" stroke="{colour}" stroke-width="{width}"/>'


def picture(elements: list[str], height: int) -> str:
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" '
        'font-family="Helvetica, Arial, sans-serif" font-size="12.5" fill="#212529">'
    )
    return "\n".join([opening, '<rect width="100%" height="100%" fill="#fff"/>', *elements, "</svg>\n"])


def draw(suite: Suite, axis: Axis, y: int) -> Iterator[str]:
    yield text(MARGIN + 12, y + 4, suite.section.title)
    yield text(LEFT - 16, y + 4, suite.section.peers, END + GREY)
    for row in suite.ranked:
        colour = SLOWER if ratio(row) > 1 else FASTER
        fill = "none" if row.missing else colour
        yield f'<circle cx="{axis.x(ratio(row)):.1f}" cy="{y}" r="4" fill="{fill}" stroke="{colour}" opacity="0.7"/>'
    if suite.mean is not None:
        yield upright(axis.x(suite.mean), y - 9, y + 9, "#212529", 3)
    yield text(WIDTH - MARGIN, y + 4, suite.headline, END + BOLD)


def svg(suites: list[Suite]) -> str:
    axis = Axis([ratio(row) for suite in suites for row in suite.ranked])
    top = y = MARGIN + 2 * LINE
    lines = []
    for device in dict.fromkeys(suite.device for suite in suites):
        lines.append(text(MARGIN, y + 16, device, BOLD))
        y += LINE
        for suite in (suite for suite in suites if suite.device == device):
            lines += draw(suite, axis, y + LINE // 2)
            y += LINE
    caption = "Kiln's time over its fastest peer's. A dot is a workload, and a bar the geometric mean of a whole suite."
    elements = [text(MARGIN, MARGIN + 10, caption, GREY), *axis.draw(top, y), *lines]
    if any(suite.lower_bound for suite in suites):
        y += LINE
        warning = f"A hollow dot and {at_least(True)}mark a figure that lacks one of its peers: it may be worse."
        elements.append(text(MARGIN, y + 16, warning, GREY))
    return picture(elements, y + 2 * MARGIN)
