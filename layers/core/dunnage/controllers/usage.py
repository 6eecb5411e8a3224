"""Reports each pool's nodes and each cap's use: as totals in metrics, and singly in the log."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from dunnage.controllers.state import PassState
from dunnage.controllers.telemetry import Telemetry
from dunnage.ledger.counter_names import name_of, shown
from dunnage.ledger.ledger import UNKNOWN_AMOUNT
from dunnage.ledger.status import Status
from dunnage.model.caps import Cap, Charges
from dunnage.model.claims import State
from dunnage.model.configuration import Config

_LOGGED_EVERY_SECONDS = 300


def limited_caps(config: Config, used: Charges) -> list[tuple[Cap, int, int]]:
    """Returns each cap that has a limit with its use and that limit, even if it has no row yet."""
    caps = set(used)
    for pool in ("", *config.pools):
        limits = config.pools[pool].limits if pool else config.settings.limits
        caps.update(Cap(measure, pool) for measure in limits.amounts)
    return [
        (cap, used.get(cap, 0), limit)
        for cap in sorted(caps, key=name_of)
        if not cap.address and (limit := config.limit(cap)) is not None
    ]


def publish_usage(state: PassState, status: Status, telemetry: Telemetry) -> None:
    """Sets the gauges. The first pass of every five minutes also logs each cap and each pool."""
    pauses, pools = state.switches.pauses, state.config.pools
    caps = limited_caps(state.config, state.ledger.used)
    caps = [(cap, used, limit) for cap, used, limit in caps if used < UNKNOWN_AMOUNT]
    fullest = max((_percent(used, limit) for _, used, limit in caps), default=0)
    not_ready = Counter(_pools_of_unready_nodes(state))
    telemetry.metric("FullestCapPercent", fullest)
    telemetry.metric("DriftedNodes", sum(status.drifted.values()))
    telemetry.metric("PausedLaunchPools", sum(map(pauses.stops_launches, pools)))
    telemetry.metric("PausedRemovalPools", sum(map(pauses.stops_removals, pools)))
    if state.nodes is not None:
        telemetry.metric("NotReadyNodes", not_ready.total())
    if _period(state.status.passed_at) == _period(status.passed_at):
        return

    for cap, used, limit in caps:
        amounts = {"used": float(shown(cap, used)), "limit": float(shown(cap, limit))}
        telemetry.log(
            "Cap", cap=name_of(cap), pool=cap.pool, percent=_percent(used, limit), **amounts
        )
    nodes, costs = Counter[str](), dict[str, float]()
    for claim in state.ledger.claims.values():
        if claim.instance_id:
            nodes[claim.pool] += 1
            costs[claim.pool] = costs.get(claim.pool, 0) + claim.hourly_cost
    for pool in sorted({*pools, *nodes}):
        telemetry.log(
            "Pool",
            pool=pool,
            nodes=nodes[pool],
            hourly_cost=round(costs.get(pool, 0), 4),
            not_ready=None if state.nodes is None else not_ready[pool],
            drifted=status.drifted.get(pool, 0),
            launches_paused=int(pauses.stops_launches(pool)),
            removals_paused=int(pauses.stops_removals(pool)),
        )


def _pools_of_unready_nodes(state: PassState) -> Iterator[str]:
    """Yields the pool of each node that has been in service, and is NotReady or has no Node."""
    for claim in state.ledger.having(State.READY, State.DRAINING):
        if claim.ready_at and not ((node := state.node_of(claim)) and node.ready):
            yield claim.pool


def _percent(used: int, limit: int) -> float:
    """Returns a cap's use in percent. A limit of 0 counts as full only while it is exceeded."""
    return round(100 * used / limit, 1) if limit else 100 * (used > 0)


def _period(time: datetime | None) -> float | None:
    return time.timestamp() // _LOGGED_EVERY_SECONDS if time else None
