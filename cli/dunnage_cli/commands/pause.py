"""`dunnage pause` and `dunnage resume`. They need only the table."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace

from dunnage.config.faults import suggestion
from dunnage.ledger.control import Control
from dunnage.ledger.table import ConflictError
from dunnage.model.configuration import Pauses
from dunnage_cli.deployment import Deployment, connect
from dunnage_cli.failures import BAD_INPUT, Failure
from dunnage_cli.options import Activity, Format
from dunnage_cli.target import Target
from dunnage_cli.terminal import show, show_json

EVERY_POOL = "*"
# Beside EVERY_POOL, marks a pause that a rebuild made, and so may lift. No pool can have this name.
BY_REBUILD = "(rebuild)"

Pools = frozenset[str]


def pause(target: Target, only: Activity | None, pools: Collection[str], output: Format) -> None:
    deployment = connect(target)
    _require_known(pools, deployment.config().pools)

    def stop(paused: Pools) -> Pools:
        return paused.union(pools) if pools else (paused - {BY_REBUILD}) | {EVERY_POOL}

    _switch(deployment, only, stop, output)


def resume(target: Target, only: Activity | None, pools: Collection[str], output: Format) -> None:
    deployment = connect(target)
    if pools:
        now = Control(deployment.table).switches().pauses
        _require_known(pools, {*deployment.config().pools, *now.launches, *now.removals})

    def start(paused: Pools) -> Pools:
        if pools and EVERY_POOL in paused:
            raise Failure("every pool is paused; resume without --pool, then pause those that stay")
        return paused.difference(pools) if pools else frozenset()

    _switch(deployment, only, start, output)


def change_pauses(deployment: Deployment, change: Callable[[Pauses], Pauses]) -> Pauses:
    control = Control(deployment.table)
    while True:
        switches = control.switches()
        changed = change(switches.pauses)
        with suppress(ConflictError):  # someone else paused or applied in between
            if changed != switches.pauses:
                control.set_pauses(changed, over=switches)
            return changed


def paused_pools(pauses: Pauses) -> dict[str, list[str]]:
    return {each.value: sorted(getattr(pauses, each) - {BY_REBUILD}) for each in Activity}


def described(paused: dict[str, list[str]]) -> Iterator[str]:
    for activity, pools in paused.items():
        if pools:
            where = "every pool" if EVERY_POOL in pools else ", ".join(pools)
            yield f"{activity.capitalize()} are paused for {where}."


def _switch(
    deployment: Deployment, only: Activity | None, change: Callable[[Pools], Pools], output: Format
) -> None:
    def changed(pauses: Pauses) -> Pauses:
        activities = [only] if only else list(Activity)
        return replace(pauses, **{each.value: change(getattr(pauses, each)) for each in activities})

    paused = paused_pools(change_pauses(deployment, changed))
    deployment.wake("pauses changed")
    if output is Format.JSON:
        show_json({"paused": paused})
    else:
        show(list(described(paused)) or ["Nothing is paused."])


def _require_known(pools: Collection[str], known: Collection[str]) -> None:
    for name in pools:
        if name not in known:
            raise Failure(f"there is no pool {name}{suggestion(name, known)}", BAD_INPUT)
