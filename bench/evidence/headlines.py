"""What the README and the top of docs/performance.md say of the suites, as Markdown."""

from collections.abc import Iterable
from statistics import median

from .results import UNKNOWN
from .suites import Suite, ratio
from .tables import at_least, plain, result, table
from .verdict import Verdict

NAMED_LOSSES = 3
LOWER_BOUND = f"{at_least(True)}marks a figure that lacks one of its peers, so Kiln may stand worse than it shows."


def listed(items: Iterable[str]) -> str:
    *most, last = items
    return f"{', '.join(most)} and {last}" if most else last


def named(row: Verdict) -> str:
    return f"{row.target.title} ({result(row)})"


def means(suites: list[Suite]) -> str:
    """An item for each device."""
    by_device: dict[str, list[str]] = {}
    for suite in suites:
        by_device.setdefault(suite.device, []).append(f"{suite.section.title} **{suite.headline}**.")
    return "\n".join(f"- {plain(device)}: {' '.join(items)}" for device, items in by_device.items())


def mean_table(suites: list[Suite]) -> str:
    rows = [
        {
            "Suite": suite.section.title,
            "Device": plain(suite.device),
            "Against": suite.section.peers,
            "Workloads": str(len(suite.section.targets)),
            "Mean": f"**{suite.headline}**",
            "Best": "".join(map(result, suite.ranked[:1])),
            "Worst": "".join(map(named, suite.ranked[-1:])),
        }
        for suite in suites
    ]
    return "\n".join(table(rows)).rstrip() if rows else ""


def losses(suites: list[Suite]) -> str:
    sentences = []
    for gpu, kind in ((True, "GPU"), (False, "CPU")):
        rows = [row for suite in suites if suite.gpu == gpu for row in suite.rows]
        if not rows:
            sentences.append(f"No {kind} was measured.")
            continue
        lost = sorted((row for row in rows if not row.error and ratio(row) > 1), key=ratio, reverse=True)
        more = any(row.missing and not row.error and ratio(row) <= 1 for row in rows)
        count = f"{'at least ' if more else ''}{len(lost)} of {len(rows)} workloads"
        worst = f", most of all {listed(map(named, lost[:NAMED_LOSSES]))}" if lost else ""
        sentences.append(f"On a {kind} Kiln is the slower in {count}{worst}.")
        if failed := [row.target.title for row in rows if row.error]:
            sentences.append(f"It fails {listed(failed)}.")
    return " ".join(sentences)


def first_calls(suites: list[Suite]) -> str:
    cold = [figure for suite in suites for row in suite.ranked for figure in row.kiln if figure.fresh]
    if not cold:
        return ""
    middle = median(figure.first_microseconds for figure in cold)
    slowest = max(cold, key=lambda figure: figure.first_microseconds)
    return (
        f"A first call compiles: in {len(cold)} programs started with empty caches, it took {middle / 1e6:.2f} s at "
        f"the median and {slowest.first_microseconds / 1e6:.1f} s at most (`{slowest.workload}`)."
    )


def provenance(suites: list[Suite]) -> str:
    runs = [row.run for suite in suites for row in suite.rows]
    if not runs:
        return ""
    first, last = min(run.time[:10] for run in runs), max(run.time[:10] for run in runs)
    dates = f"on {first}" if first == last else f"from {first} to {last}"
    commits = {run.commit for run in runs}
    places = [f"commit {plain(commit)}" for commit in sorted(commits - {UNKNOWN})]
    places += ["commits that were not recorded"] if UNKNOWN in commits else []
    bounds = f" {LOWER_BOUND}" if any(suite.lower_bound for suite in suites) else ""
    return f"Measured {plain(dates)}, at {listed(places)}.{bounds}"
