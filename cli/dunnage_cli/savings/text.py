"""Renders a savings report for a terminal."""

from collections.abc import Iterator

from rich.text import Text

from dunnage_cli.claims import percent
from dunnage_cli.narrow_table import INDENT, Row, indented, narrow_table, section
from dunnage_cli.savings.phrases import (
    headline,
    kept_groups,
    monthly,
    monthly_cost,
    what_it_takes,
)
from dunnage_cli.savings.report import ClusterReport, SavingsReport
from dunnage_cli.terminal import counted, plain
from dunnage_cli.wrapping import wrapped

_MOST_REASONS, _MOST_NAMED = 20, 10


def report_lines(report: SavingsReport) -> Iterator[Text]:
    """Yields the report's lines, none of them wider than 80 columns."""
    yield from wrapped(headline(report), "bold")
    yield from wrapped(what_it_takes(report))
    yield plain("")
    totals = [_total("Now", report["now"]), _total("Steady", report["steady"])]
    yield from narrow_table(("", ">NODES", ">$/HOUR", ">A MONTH", ">CPU", ">MEM"), totals)
    yield from section("A month, by pool", "blue", _pools(report))
    yield from section(f"Keep {counted(len(report['kept']), 'node')}", "yellow", _kept(report))
    yield from section("Further savings, each taken alone", "green", _options(report))
    notes = [report["prices"], *report["notes"]]
    yield from section("Notes", "", [written for note in notes for written in indented(note)])


def _total(label: str, cluster: ClusterReport) -> Row:
    cells = (
        label,
        f"{cluster['nodes']:,}",
        f"{cluster['hourlyCost']:,.2f}{'+' if cluster['unpricedNodes'] else ''}",
        plain(monthly_cost(cluster), "bold"),
        percent(cluster["cpuRequested"]),
        percent(cluster["memoryRequested"]),
    )
    unused = cluster["unusedCommitments"]
    return Row(cells, f"with {monthly(unused)} of unused commitments" if unused else "")


def _pools(report: SavingsReport) -> Iterator[Text]:
    rows = [
        Row(
            (
                pool["name"],
                f"{pool['now']['nodes']:,} -> {pool['steady']['nodes']:,}",
                monthly_cost(pool["now"]),
                monthly_cost(pool["steady"]),
                monthly(pool["now"]["hourlyCost"] - pool["steady"]["hourlyCost"]),
                f"{pool['movedPods']:,}",
            )
        )
        for pool in report["pools"]
    ]
    return narrow_table(("POOL", ">NODES", ">NOW", ">STEADY", ">SAVES", ">PODS MOVED"), rows)


def _kept(report: SavingsReport) -> Iterator[Text]:
    groups = kept_groups(report)
    for group in groups[:_MOST_REASONS]:
        names = [node["node"] for node in group.nodes]
        more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
        cost = f" ({monthly(group.hourly_cost)} a month)" if group.hourly_cost else ""
        yield from wrapped(
            f"{', '.join(names[:_MOST_NAMED])}{more}{cost}", first=INDENT, rest=INDENT
        )
        yield from wrapped(group.why, "dim", first=2 * INDENT, rest=2 * INDENT)
    if len(groups) > _MOST_REASONS or any(len(group.nodes) > _MOST_NAMED for group in groups):
        yield from indented("-o json and -o html name every node.")


def _options(report: SavingsReport) -> Iterator[Text]:
    steady = report["steady"]["hourlyCost"]
    savings = [monthly(steady - option["hourlyCost"]) for option in report["options"]]
    width = max(map(len, savings), default=0)
    for option, saving in zip(report["options"], savings, strict=True):
        start = f"{INDENT}{saving.rjust(width)} a month  "
        yield from wrapped(option["change"], first=start, rest=" " * len(start))
        yield from wrapped(option["caveat"], "dim", first=" " * len(start), rest=" " * len(start))
