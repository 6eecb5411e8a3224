"""Draws the charts of a savings page, with no script and at any width."""

import math
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

from dunnage.model.ebs import HOURS_A_MONTH
from dunnage_cli.savings.markup import tag
from dunnage_cli.savings.phrases import monthly
from dunnage_cli.savings.report import StepReport

_GRID_LINES = 4


class Bar(NamedTuple):
    """One bar: its length in any unit, the words beside it, and the class that colours it."""

    length: float
    label: str
    kind: str


def bars(rows: Sequence[tuple[str, str, Sequence[Bar]]]) -> Element:
    """Returns a bar chart. Each row has a name, a remark under that, and its bars."""
    longest = max((bar.length for *_, group in rows for bar in group), default=0) or 1

    def drawn(bar: Bar) -> Element:
        share = f"--share:{bar.length / longest:.4f}"
        return tag("div.bar", tag(f"span.{bar.kind}", style=share), tag("b", bar.label))

    return tag(
        "div.bars",
        (
            (tag("div.name", name, tag("small", remark)), tag("div", map(drawn, group)))
            for name, remark, group in rows
        ),
    )


def cost_by_evictions(steps: Sequence[StepReport]) -> Element:
    """Returns a line chart of the monthly cost as evictions are made."""
    most_evictions = steps[-1]["evictions"]
    grid_step = _round_up(max(step["hourlyCost"] for step in steps) * HOURS_A_MONTH / _GRID_LINES)
    top = grid_step * _GRID_LINES / HOURS_A_MONTH
    points = " ".join(
        f"{100 * step['evictions'] / most_evictions:.2f},{100 - 100 * step['hourlyCost'] / top:.2f}"
        for step in steps
    )
    shares = [number / _GRID_LINES for number in range(_GRID_LINES + 1)]
    first, last = (monthly(step["hourlyCost"]) for step in (steps[0], steps[-1]))
    plot = tag(
        "svg",
        (tag("line", x1=0, x2=100, y1=100 * share, y2=100 * share) for share in shares),
        tag("polygon", points=f"0,100 {points} 100,100"),
        tag("polyline", points=points),
        viewBox="0 0 100 100",
        preserveAspectRatio="none",
        role="img",
        aria_label=f"The monthly cost goes from {first} to {last} in {most_evictions:,} evictions",
    )
    return tag(
        "div.line",
        tag("div.y", (tag("span", monthly(top * share)) for share in reversed(shares))),
        plot,
        tag(
            "div.x", tag("span", "0"), tag("span", "evictions"), tag("span", f"{most_evictions:,}")
        ),
    )


def _round_up(amount: float) -> float:
    """Returns the nearest round number that is no less, such as 250 for 212."""
    magnitude = 10 ** math.floor(math.log10(max(amount, 10)))
    steps = (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10)
    return float(next(step * magnitude for step in steps if step * magnitude >= amount))
