"""The packing benchmark's results, and their table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Any, NamedTuple

from benchmarks.settling import Settled

# With 20 pods, one node more or less swings a ratio by tens of percent.
LEAST_SIZE_IN_MEANS = 200


class Case(NamedTuple):
    """The inputs of one row of the benchmark."""

    workload: str
    size: int
    pool: str
    seed: int
    is_guided: bool = True  # Dunnage's side; first-fit never is


@dataclass(frozen=True, slots=True)
class Side:
    """What one planner achieved in one case."""

    planned: float
    nodes: int
    unplaced: int
    settled: Settled | None = None

    @property
    def cost(self) -> float:
        return self.settled.cost if self.settled else self.planned


@dataclass(frozen=True, slots=True)
class Result:
    """Both planners' figures for one case, and the lower bound on its cost."""

    case: Case
    pods: int  # that some allowed type holds
    bound: float
    baseline: Side
    ours: Side

    @property
    def change(self) -> float:
        """Dunnage's cost against the baseline's: -0.25 is a quarter less."""
        return self.ours.cost / self.baseline.cost - 1


def result_from(saved: Mapping[str, Any]) -> Result:
    """Returns the result that `dataclasses.asdict` and JSON have made this of."""
    sides = (
        Side(**side | {"settled": side["settled"] and Settled(**side["settled"])})
        for side in (saved["baseline"], saved["ours"])
    )
    return Result(Case(*saved["case"]), saved["pods"], saved["bound"], *sides)


_COLUMNS = {
    "Pool": 8,
    "Workload": 10,
    "Pods": 5,
    "Bound $/h": 9,
    "Planned ÷ bound": 15,
    "Settled ÷ bound": 15,
    "Change": 7,
    "Nodes": 11,
    "Rounds": 7,
}


def _line(cells: Sequence[object]) -> str:
    padded = (f"{cell:>{width}}" for cell, width in zip(cells, _COLUMNS.values(), strict=True))
    return f"| {' | '.join(padded)} |"


def heading() -> str:
    rule = ["-" * (width - 1) + ":" for width in _COLUMNS.values()]
    return f"Pairs are first-fit / Dunnage.\n\n{_line(list(_COLUMNS))}\n{_line(rule)}"


def row(result: Result) -> str:
    pairs = zip(
        *(_cells(side, result.bound) for side in (result.baseline, result.ours)), strict=True
    )
    planned, settled, *rest = (
        " / ".join(cell or "-" for cell in pair) if any(pair) else "" for pair in pairs
    )
    case = result.case
    start = [case.pool, case.workload, result.pods, f"{result.bound:.2f}"]
    return _line([*start, planned, settled, f"{result.change:+.1%}", *rest])


def _cells(side: Side, bound: float) -> list[str]:
    settled = side.settled
    return [
        f"{side.planned / bound:.3f}",
        f"{settled.cost / bound:.3f}" if settled else "",
        str(settled.nodes if settled else side.nodes),
        str(settled.rounds) if settled else "",
    ]


def summary(results: Sequence[Result]) -> Iterator[str]:
    """Yields each pool's mean and worst change in cost, and how far Dunnage went past its plans."""
    for pool in dict.fromkeys(result.case.pool for result in results):
        of_pool = [result for result in results if result.case.pool == pool]
        kind = "settled" if any(result.ours.settled for result in of_pool) else "planned"
        if large := [result for result in of_pool if result.case.size >= LEAST_SIZE_IN_MEANS]:
            mean = geometric_mean(1 + result.change for result in large) - 1
            yield f"{pool}: {kind} cost {mean:+.1%}, geometric mean from {LEAST_SIZE_IN_MEANS} pods"
        worst = max(of_pool, key=lambda result: result.change)
        yield f"{pool}: at worst {worst.change:+.1%}, {worst.case.workload} at {worst.case.size}"
        for name, sides in (
            ("first-fit", [result.baseline for result in of_pool]),
            ("Dunnage", [result.ours for result in of_pool]),
        ):
            if kind == "settled" and (planned := sum(not side.settled for side in sides)):
                yield f"{pool}: {name}'s cost is only as planned in {planned} of {len(sides)} cases"
        if settled := [result.ours for result in of_pool if result.ours.settled]:
            excess = max(side.cost / side.planned for side in settled) - 1
            rounds = max(side.settled.rounds for side in settled if side.settled)
            yield f"{pool}: at most {excess:+.1%} on its first plan, and {rounds} round(s)"


def failures(results: Sequence[Result]) -> Iterator[str]:
    """Yields the results whose cost means nothing: pods were left out, or it is below the bound."""
    for result in results:
        for name, side in (("first-fit", result.baseline), ("Dunnage", result.ours)):
            if stranded := side.settled.stranded if side.settled else side.unplaced:
                yield f"{name} left {stranded} pods without a node: {result.case}"
            elif side.cost < result.bound * (1 - 1e-6):
                yield f"{name} costs less than the bound: {result.case}"
