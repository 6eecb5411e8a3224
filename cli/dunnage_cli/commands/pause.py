"""Runs `dunnage pause` and `dunnage resume`, which need only the table."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import TypedDict

from dunnage.config.faults import suggestion
from dunnage.ledger.control import Control
from dunnage.model.configuration import BY_REBUILD, EVERY_POOL, Pauses
from dunnage_cli.deployment import Deployment, connect
from dunnage_cli.failures import BAD_INPUT, Failure
from dunnage_cli.options import Activity, Format
from dunnage_cli.target import Target
from dunnage_cli.terminal import Cell, show_report
from dunnage_cli.wrapping import paragraphs

Pools = frozenset[str]


class PausedPools(TypedDict):
    """The pools for which each activity is paused, where `*` stands for every pool."""

    launches: list[str]
    removals: list[str]


class PauseReport(TypedDict):
    """The pauses that are in force after `pause` or `resume`."""

    paused: PausedPools


def pause(target: Target, only: Activity | None, pools: Collection[str], output: Format) -> None:
    """Pauses one activity or both, for the given pools or else for every pool."""
    deployment = connect(target, to_write=True)
    _require_known(pools, deployment.config().pools)

    def stop(paused: Pools) -> Pools:
        return paused.union(pools) if pools else (paused - {BY_REBUILD}) | {EVERY_POOL}

    _switch(deployment, only, stop, output)


def resume(target: Target, only: Activity | None, pools: Collection[str], output: Format) -> None:
    """Resumes one activity or both, for the given pools or else for every pool."""
    deployment = connect(target, to_write=True)
    if pools:
        pauses = Control(deployment.table).switches().pauses
        _require_known(pools, {*deployment.config().pools, *pauses.launches, *pauses.removals})

    def start(paused: Pools) -> Pools:
        if pools and EVERY_POOL in paused:
            raise Failure("every pool is paused; resume without --pool, then pause those that stay")
        return paused.difference(pools) if pools else frozenset()

    _switch(deployment, only, start, output)


def change_pauses(deployment: Deployment, change: Callable[[Pauses], Pauses]) -> Pauses:
    """Applies `change` to the stored pauses, retrying after a race, and returns the result."""
    return Control(deployment.table).change_pauses(change, deployment.signature())


def paused_pools(pauses: Pauses) -> PausedPools:
    """Returns the pauses as reports show them, without the mark of a rebuild."""
    return PausedPools(
        launches=sorted(pauses.launches - {BY_REBUILD}),
        removals=sorted(pauses.removals - {BY_REBUILD}),
    )


def described(paused: PausedPools) -> Iterator[str]:
    """Yields a sentence for each activity that is paused."""
    for activity, pools in (("Launches", paused["launches"]), ("Removals", paused["removals"])):
        if pools:
            where = "every pool" if EVERY_POOL in pools else ", ".join(pools)
            yield f"{activity} are paused for {where}."


def _switch(
    deployment: Deployment, only: Activity | None, change: Callable[[Pools], Pools], output: Format
) -> None:
    def changed(pauses: Pauses) -> Pauses:
        activities = [only] if only else list(Activity)
        pools = {activity.value: change(getattr(pauses, activity)) for activity in activities}
        return replace(pauses, **pools)

    paused = paused_pools(change_pauses(deployment, changed))
    deployment.wake("pauses changed")
    show_report(PauseReport(paused=paused), output, _lines)


def _lines(report: PauseReport) -> Sequence[Cell]:
    return paragraphs(list(described(report["paused"])) or ["Nothing is paused."])


def _require_known(pools: Collection[str], known: Collection[str]) -> None:
    for name in pools:
        if name not in known:
            raise Failure(f"there is no pool {name}{suggestion(name, known)}", BAD_INPUT)
