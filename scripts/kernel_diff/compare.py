"""Tells what became of the kernels of one device.

Cases are matched by name alone, so tests may move. A case on both sides is compared with itself: a kernel that it no
longer gets is then noticed even if another case still does.
"""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from .record import Record


@dataclass
class Side:
    kernels: dict[str, list[str]]  # of each case, in the order of their builds
    launches: dict[str, set[str]]
    makers: dict[str, str]  # a case for each kernel

    @staticmethod
    def of(records: Iterable[Record]) -> "Side":
        side = Side(defaultdict(list), defaultdict(set), {})
        for record in records:
            side.kernels[record.case] += record.kernels
            side.launches[record.case].update(record.launches)
            side.makers.update(dict.fromkeys(record.kernels, record.case))
        return side


@dataclass
class Comparison:
    same: int = 0
    changed: dict[tuple[str, str], str] = field(default_factory=dict)  # the texts before and after, and a case
    new: dict[str, str] = field(default_factory=dict)
    gone: dict[str, str] = field(default_factory=dict)
    reshaped: dict[str, tuple[set[str], set[str]]] = field(default_factory=dict)  # cases with the same kernels


def name_of(text: str) -> str:
    found = re.search(r"^(?:__)?kernel\b[^{;]*?\bvoid\s+(\w+)", text, re.MULTILINE)
    return found[1] if found else "(no kernel)"


def take_namesakes(lost: list[str], gained: list[str]) -> Iterator[tuple[str, str]]:
    """Removes pairs of the same name from the lists, the first of a name with the first."""
    waiting = defaultdict(list)
    for text in gained:
        waiting[name_of(text)].append(text)
    for before in list(lost):
        if namesakes := waiting[name_of(before)]:
            lost.remove(before)
            gained.remove(after := namesakes.pop(0))
            yield before, after


def without(texts: Iterable[str], *others: Iterable[str]) -> list[str]:
    excluded = set().union(*others)
    return [text for text in dict.fromkeys(texts) if text not in excluded]


def compare(old: Side, new: Side) -> Comparison:
    result = Comparison()
    for case in sorted(old.kernels.keys() & new.kernels.keys()):
        lost, gained = without(old.kernels[case], new.kernels[case]), without(new.kernels[case], old.kernels[case])
        if not lost and not gained and old.launches[case] != new.launches[case]:
            result.reshaped[case] = old.launches[case], new.launches[case]
        pairs = list(take_namesakes(lost, gained))
        pairs += zip(lost, gained, strict=False)
        pairs += [("", text) for text in gained[len(lost) :] if text not in old.makers]
        for pair in pairs:
            result.changed.setdefault(pair, case)

    # What is left is of cases that came, went or were renamed.
    lost = without(old.makers, new.makers, (before for before, _ in result.changed))
    gained = without(new.makers, old.makers, (after for _, after in result.changed))
    for before, after in take_namesakes(lost, gained):
        result.changed[before, after] = new.makers[after]
    result.gone = {text: old.makers[text] for text in lost}
    result.new = {text: new.makers[text] for text in gained}
    result.same = len(old.makers.keys() & new.makers.keys())
    return result


def diff_lines(device: str, comparison: Comparison) -> Iterator[str]:
    def diff(verdict: str, case: str, before: str, after: str) -> Iterator[str]:
        yield f"# {device}, {verdict}: {case}"
        labels = [name_of(text) if text else "/dev/null" for text in (before, after)]
        yield from difflib.unified_diff(before.splitlines(), after.splitlines(), labels[0], labels[1], lineterm="")

    for (before, after), case in comparison.changed.items():
        yield from diff("changed", case, before, after)
    for text, case in comparison.gone.items():
        yield from diff("gone", case, text, "")
    for text, case in comparison.new.items():
        yield from diff("new", case, "", text)
    for case, (old, new) in comparison.reshaped.items():
        yield f"# {device}, other launches: {case}"
        yield from difflib.unified_diff(sorted(old), sorted(new), "work-items", "work-items", n=0, lineterm="")
