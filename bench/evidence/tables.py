"""The verdicts of some runs, as Markdown tables and as a summary for the terminal."""

import re
from collections.abc import Iterator

from .. import targets
from ..targets import KILN, Measure, Source, Target
from .results import EvidenceError, Figure, Run
from .verdict import Verdict, latest

UNITS = {
    Measure.MILLISECONDS: "ms",
    Measure.FIRST_SECONDS: "s",
    Measure.PEAK_MEBIBYTES: "MiB",
    Measure.NODE_BYTES: "bytes",
}


def by_device(runs: list[Run]) -> list[list[Run]]:
    """GPUs first; each device's runs in the order of time."""
    groups: dict[str, list[Run]] = {}
    for run in sorted(runs, key=lambda run: (not run.gpu, run.device, run.time)):
        groups.setdefault(run.device, []).append(run)
    return list(groups.values())


def verdicts_of(runs: list[Run]) -> list[Verdict]:
    """For the runs of one device."""
    return [verdict for target in targets.every(runs[0].gpu) if (verdict := latest(target, runs))]


def runs_in_use(runs: list[Run]) -> list[Run]:
    """Those that the tables draw on."""
    for run in runs:
        if run.smoke:
            raise EvidenceError(f"the run of {run.time} is a smoke run, whose sizes are not the defined ones")
    kept = []
    for group in by_device(runs):
        used = {id(verdict.run) for verdict in verdicts_of(group)}
        kept += [run for run in group if id(run) in used]
    return kept


def duration(microseconds: float) -> str:
    return f"{microseconds:,.{1 if microseconds < 100 else 0}f}"


def amount(value: float, measure: Measure, digits: str = "g") -> str:
    if measure == Measure.BANDWIDTH_SHARE:
        return f"{value:.0%}"
    if measure in (Measure.PEAK_MEBIBYTES, Measure.NODE_BYTES):
        digits = ",.0f"
    return f"{value:{digits}} {UNITS.get(measure, 'x')}"


def at_least(bound: bool) -> str:
    return "\N{GREATER-THAN OR EQUAL TO} " if bound else ""


def result(verdict: Verdict) -> str:
    if verdict.value is None:
        return ""
    digits = ".2f" if verdict.value >= 0.01 else ".1g"
    return at_least(bool(verdict.missing)) + amount(verdict.value, verdict.target.measure, digits)


def plain(text: str) -> str:
    """Text from a driver or an error, made safe inside Markdown."""
    return re.sub(r"([\\`*_|<>\[\]&])", r"\\\1", " ".join(text.split()))


def rate(figures: list[Figure]) -> str:
    seconds = sum(figure.microseconds for figure in figures) / 1e6
    if flops := sum(figure.flops for figure in figures):
        return f"{flops / seconds / 1e12:.3g} TFLOP/s"
    return f"{figures[0].bytes / seconds / 1e9:,.0f} GB/s" if figures[0].bytes else ""


def name_of(source: Source, target: Target) -> str:
    """The peer, with its workload where that is not the row's own."""
    own = source.by != KILN and (len(target.terms) > 1 or target.terms[0].workload == source.workload)
    return source.by if own else f"{source.by} on `{source.workload}`"


def first_call_cell(figures: list[Figure]) -> str:
    if any(figure.phases for figure in figures):  # the phases were timed first, and had the compiling
        return "see below"
    if not all(figure.first_microseconds for figure in figures):
        return ""
    milliseconds = sum(figure.first_microseconds for figure in figures) / 1000
    return duration(milliseconds) + ("" if all(figure.fresh for figure in figures) else " \N{DAGGER}")


def others_cell(verdict: Verdict) -> str:
    """The peers that were slower, and those that are only shown beside."""
    target = verdict.target
    sources = (*target.terms[0].against, *target.others) if len(target.terms) == 1 else target.others
    timed = [(source, figure) for source in sources if (figure := verdict.run.timed(source))]
    rest = [(source, figure) for source, figure in timed if figure not in verdict.against]
    return "; ".join(f"{name_of(source, target)}: {duration(figure.microseconds)}" for source, figure in rest)


def against_cell(verdict: Verdict) -> str:
    if verdict.target.measure == Measure.MEMORY_RATIO:
        return f"{verdict.kiln[0].bytes / 1e6:,.0f} MB in and out"
    if not verdict.against:
        return "not run" if verdict.target.terms[0].against else ""
    first = verdict.against[0]
    return f"{name_of(Source(first.workload, first.by), verdict.target)}: {duration(verdict.other_microseconds)}"


def must_cell(verdict: Verdict) -> str:
    target = verdict.target
    bounds = [amount(target.must, target.measure)] if target.must is not None else []
    if target.launches:
        bounds.append(f"{target.launches} launch{'es' if target.launches > 1 else ''}")
    if not bounds:
        return ""
    outcome = {True: "met", False: "**missed**", None: "not judged"}[verdict.must_met]
    excesses = [] if verdict.error else verdict.excesses()
    return f"{', '.join(bounds)}: {outcome}" + (f" ({', '.join(excesses)})" if excesses else "")


def aim_cell(verdict: Verdict) -> str:
    target = verdict.target
    if target.aim is None:
        return ""
    bound = amount(target.aim, target.measure) + (f" {target.aim_against.by}" if target.aim_against else "")
    return f"{bound}: " + {True: "met", False: "missed", None: "not judged"}[verdict.aim_met]


def cells(verdict: Verdict) -> dict[str, str]:
    target, works = verdict.target, not verdict.error
    host_peak = verdict.kiln[0].host_peak_bytes
    row = {
        "Workload": target.title,
        "Kiln, us": duration(verdict.microseconds) if works else f"**failed**: {plain(verdict.error[:100])}",
        "First call, ms": first_call_cell(verdict.kiln),
        "Rate": rate(verdict.kiln) if works else "",
        "Launches": str(sum(figure.launches for figure in verdict.kiln) or ""),
        "Host peak, MB": f"{host_peak / 1e6:,.0f}" if host_peak else "",
        "Against, us": against_cell(verdict) if works else "",
        "Result": result(verdict),
        "Must": must_cell(verdict),
        "Aim": aim_cell(verdict),
        "Other peers, us": others_cell(verdict),
    }
    if target.measure == Measure.MEAN_RATIO and verdict.value is not None:  # its terms have rows of their own
        row |= dict.fromkeys(("Kiln, us", "First call, ms", "Rate", "Launches", "Against, us"), "")
    return row


def table(rows: list[dict[str, str]]) -> Iterator[str]:
    columns = [column for column in rows[0] if any(row[column] for row in rows)]
    yield "| " + " | ".join(columns) + " |"
    yield "|" + "---|" * len(columns)
    for row in rows:
        yield "| " + " | ".join(row[column] for column in columns) + " |"
    yield ""


def phase_table(figure: Figure) -> Iterator[str]:
    rows: dict[int, dict[str, str]] = {}
    for phase in figure.phases:
        row = rows.setdefault(phase.call, {"Call": "1, which compiles" if phase.call == 1 else str(phase.call)})
        row[phase.name.capitalize()] = f"{duration(phase.host_microseconds)} / {duration(phase.device_microseconds)}"
    yield f"`{figure.workload}` call by call, as microseconds on the host / in kernels:\n"
    yield from table(list(rows.values()))


def gaps(verdicts: list[Verdict]) -> Iterator[str]:
    """Names the peers whose lack makes a result a lower bound."""
    lacking = [(source, v.run.find(source)) for v in verdicts if v.value is not None for source in v.missing]
    if untimed := dict.fromkeys(source.by for source, figure in lacking if not figure):
        yield f"{at_least(True)}marks a row that was not timed against: {'; '.join(untimed)}.\n"
    for source, error in {source: figure.error for source, figure in lacking if figure}.items():
        yield f"{source.by} failed on `{source.workload}`: {plain(error[:100])}\n"


def tally(verdicts: list[Verdict]) -> str:
    def count(outcomes: list[bool | None], kind: str) -> str:
        unjudged = f" ({outcomes.count(None)} not judged)" if None in outcomes else ""
        return f"{outcomes.count(True)} of {len(outcomes)} {kind} met{unjudged}"

    musts = [verdict.must_met for verdict in verdicts if must_cell(verdict)]
    return f"{count(musts, 'musts')}; {count([v.aim_met for v in verdicts if aim_cell(v)], 'aims')}."


def run_cells(run: Run) -> dict[str, str]:
    row = {
        "Date": run.time[:10],
        "Commit": run.commit,
        "Caches": "empty" if run.empty_caches else "unknown",
        "Host": run.host,
        "Driver": f"{run.platform} {run.driver}",
        "Peers": ", ".join(f"{name} {version}" for name, version in run.software.items()),
        "Note": run.note,
    }
    return {column: plain(text) for column, text in row.items()}


def device_lines(runs: list[Run]) -> Iterator[str]:
    yield f"## {plain(runs[0].device)}\n"
    yield from table([{"Run": str(number), **run_cells(run)} for number, run in enumerate(runs, 1)])
    measured = verdicts_of(runs)
    unmeasured = len(targets.every(runs[0].gpu)) - len(measured)
    yield tally(measured) + (f" Targets not measured, and not counted: {unmeasured}.\n" if unmeasured else "\n")

    numbers = {id(run): str(number) if len(runs) > 1 else "" for number, run in enumerate(runs, 1)}
    for section in targets.sections(runs[0].gpu):
        found = [(target, latest(target, runs)) for target in section.targets]
        verdicts = [verdict for _, verdict in found if verdict]
        if not verdicts:
            continue
        yield f"### {section.title}\n"
        yield from table([{**cells(verdict), "Run": numbers[id(verdict.run)]} for verdict in verdicts])
        yield from gaps(verdicts)
        if missing := [target.title for target, verdict in found if not verdict]:
            yield f"Not measured: {', '.join(missing)}.\n"
        for verdict in verdicts:
            if verdict.kiln[0].phases:
                yield from phase_table(verdict.kiln[0])


def markdown(runs: list[Run]) -> str:
    return "\n".join(line for group in by_device(runs) for line in device_lines(group))


def summary(runs: list[Run]) -> str:
    """A line for each target that has a must."""
    lines = []
    for group in by_device(runs):
        verdicts = verdicts_of(group)
        lines.append(f"\n{group[0].device}: {tally(verdicts)}")
        for row in map(cells, verdicts):
            if row["Must"]:
                time = row["Kiln, us"] and f"{row['Kiln, us']} us"
                line = f"{row['Workload']:28} {time:>13} {row['Result']:>10}  must {row['Must']}"
                lines.append(re.sub(r"[`*]", "", line + (f"; aim {row['Aim']}" if row["Aim"] else "")))
    return "\n".join(lines)
