"""Strips a situation of all that only delays the planner, so that it can be run to its end."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from dunnage.model.caps import summed
from dunnage.model.claims import Claim, Reason, State
from dunnage.model.cluster import Cluster
from dunnage.model.configuration import Pauses
from dunnage.model.labels import NODE_NAME
from dunnage.model.nodes import Node
from dunnage.model.pods import EPOCH, FOREVER, Pod
from dunnage.model.pools import Budget, Pool
from dunnage.model.requirements import Requirements
from dunnage.model.situation import Situation
from dunnage.model.supply import Supply
from dunnage.planning.removal.budgets import allowance
from dunnage.planning.removal.savings import HORIZON

# Added to every `expireAfter`, and to the age of each node that has expired, so no other does.
_REPRIEVE = timedelta(days=365)
_HOURS_A_WEEK = 7 * 24


def without_delays(situation: Situation) -> Situation:
    """Returns the situation with its timers run out, and no pause, shortage or back-off.

    Nodes that are starting or leaving are taken out, and their pods are pending.
    """
    config, cluster, now = situation.config, situation.cluster, situation.now
    nodes = cluster.node_of_instance
    settled: list[Claim] = []
    unsettled: list[Claim] = []
    for claim in situation.claims:
        is_settled = claim.state is State.READY and claim.instance_id in nodes
        (settled if is_settled else unsettled).append(claim)
    dropped = {claim.instance_id or claim.id for claim in unsettled}
    refunds = ({cap: -amount for cap, amount in claim.charges.items()} for claim in unsettled)
    pools = {name: _at_its_freest(pool, now) for name, pool in config.pools.items()}
    supply = situation.supply
    return replace(
        situation,
        cluster=_at_rest(cluster, [n for n in cluster.nodes if n.instance_id not in dropped]),
        config=replace(config, pools=pools),
        supply=Supply(supply.classes, observed=supply.observed, shortfalls=supply.shortfalls),
        claims=tuple(_aged(claim, config.pool_of(claim), now) for claim in settled),
        used=summed([situation.used, *refunds]),
        pauses=Pauses(),
        usable_since=EPOCH,
        demand={},
    )


def _at_its_freest(pool: Pool, now: datetime) -> Pool:
    """Returns the pool without the scheduled budgets that lapse at some hour of the week."""
    budgets = tuple(budget for budget in pool.budgets if _always_holds(budget, now))
    expire_after = None if pool.expire_after is None else pool.expire_after + _REPRIEVE
    return replace(pool, budgets=budgets, expire_after=expire_after)


def _always_holds(budget: Budget, now: datetime) -> bool:
    alone = Pool("", "", budgets=(replace(budget, reasons=frozenset()),))
    hours = (now + timedelta(hours=hour) for hour in range(_HOURS_A_WEEK))
    return all(allowance(alone, Reason.UNDERUTILIZED, 1, hour) is not None for hour in hours)


def _aged(claim: Claim, pool: Pool, now: datetime) -> Claim:
    """Returns the claim of a node that has been quiet for long enough to repay any saving."""
    launched_at = claim.launched_at or claim.created_at
    has_expired = pool.expire_after is not None and now - launched_at >= pool.expire_after
    return replace(
        claim,
        launched_at=launched_at - _REPRIEVE if has_expired else now - HORIZON,
        quiet_since=EPOCH,
        spared_until=None,
        deliver_by=None,
    )


def _at_rest(cluster: Cluster, nodes: list[Node]) -> Cluster:
    gone = {node.name for node in cluster.nodes} - {node.name for node in nodes}
    return replace(
        cluster,
        nodes=tuple(replace(node, ready_changed_at=EPOCH) for node in nodes),
        pods=tuple(_lasting_pods(cluster, gone)),
        daemons=cluster.daemons or _daemons_of(cluster),
        rivals=(),
        last_finished={},
    )


def _lasting_pods(cluster: Cluster, gone: set[str]) -> Iterator[Pod]:
    """Yields the pods that last. Of the terminating ones, only a StatefulSet's comes back."""
    for pod in cluster.pods:
        if pod.terminating and pod.owner_kind != "StatefulSet":
            continue
        if pod.terminating or pod.protected_until not in (None, FOREVER):
            lasting = FOREVER if pod.protected_until == FOREVER else None
            pod = replace(pod, terminating=False, protected_until=lasting)
        if pod.node not in gone:
            yield pod
        elif pod.owner_kind and not pod.belongs_to_node:
            yield replace(pod, node=None, pending=True)


def _daemons_of(cluster: Cluster) -> tuple[Pod, ...]:
    """Returns a pod of each DaemonSet, untied from its node, for a dump that has only the pods."""
    samples = {
        (pod.namespace, pod.name.rpartition("-")[0]): pod
        for pod in cluster.pods
        if pod.owner_kind == "DaemonSet"
    }
    daemons = []
    for pod in samples.values():
        terms = tuple(
            Requirements.of(term for term in alternative.terms if term[0] != NODE_NAME)
            for alternative in pod.shape.node_terms
        )
        daemons.append(replace(pod, node=None, shape=replace(pod.shape, node_terms=terms)))
    return tuple(daemons)
