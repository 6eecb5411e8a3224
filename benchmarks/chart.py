"""Draws the packing benchmark: a panel for each pool and size, a pair of dots for each workload."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from benchmarks.results import Result

_BASELINE, _OURS = "#b0631f", "#1f63b0"


def draw_chart(results: Sequence[Result], path: Path) -> None:
    pools = list(dict.fromkeys(result.case.pool for result in results))
    sizes = sorted({result.case.size for result in results})
    figure = Figure(figsize=(1 + 3.4 * len(sizes), 1 + 2.6 * len(pools)), layout="constrained")
    panels = figure.subplots(len(pools), len(sizes), sharex=True, sharey=True, squeeze=False)
    for pool, line in zip(pools, panels, strict=True):
        for size, panel in zip(sizes, line, strict=True):
            panel.set_title(f"{pool} pool, {size:,} pods", fontsize=10, loc="left")
            _draw_panel(
                panel,
                [
                    result
                    for result in results
                    if (result.case.pool, result.case.size) == (pool, size)
                ],
            )
    panels[0][0].invert_yaxis()
    figure.supxlabel("Cost as a multiple of the lower bound (less is better)", fontsize=10)
    keys = [
        Line2D([], [], color=_BASELINE, marker="s", linestyle="", label="first-fit"),
        Line2D([], [], color=_OURS, marker="o", linestyle="", label="Dunnage"),
        Line2D([], [], color="gray", marker="|", linestyle="", label="as planned, before settling"),
    ]
    if not all(result.baseline.settled and result.ours.settled for result in results):
        hollow = {"marker": "o", "mfc": "white", "linestyle": ""}
        keys.append(Line2D([], [], color="gray", label="only planned", **hollow))
    figure.legend(handles=keys, loc="outside upper center", ncols=len(keys), frameon=False)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, dpi=110)


def _draw_panel(panel: Axes, results: list[Result]) -> None:
    workloads = list(dict.fromkeys(result.case.workload for result in results))
    for result in results:
        level = workloads.index(result.case.workload)
        for side, colour, marker, height in (
            (result.baseline, _BASELINE, "s", level - 0.17),
            (result.ours, _OURS, "o", level + 0.17),
        ):
            planned, final = side.planned / result.bound, side.cost / result.bound
            panel.plot([planned, final], [height] * 2, color=colour, marker="|", linewidth=1)
            face = colour if side.settled else "white"
            panel.plot(final, height, color=colour, marker=marker, markersize=5, mfc=face)
    panel.set_yticks(range(len(workloads)), workloads)
    panel.axvline(1, color="black", linewidth=0.8)
    panel.grid(axis="x", color="0.9")
    panel.spines[["top", "right", "left"]].set_visible(False)
    panel.tick_params(axis="y", length=0)
