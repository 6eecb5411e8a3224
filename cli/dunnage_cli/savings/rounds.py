"""Gives the situation that follows once a plan has been carried out as planned."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from dunnage.model import labels
from dunnage.model.caps import summed
from dunnage.model.claims import Claim, State
from dunnage.model.nodes import Node
from dunnage.model.plan import Launch, Plan
from dunnage.model.pods import EPOCH, Pod
from dunnage.model.situation import Situation
from dunnage.model.supply import Supply
from dunnage.model.taints import untolerated
from dunnage.planning.allocatable import attachment_limit
from dunnage.planning.provisioning.vectors import EBS_DRIVER
from dunnage.planning.removal.candidates import ROTATION_PERIOD
from dunnage.planning.removal.savings import HORIZON


def carried_out(situation: Situation, plan: Plan, names: Iterator[str]) -> Situation:
    """Returns the situation after a plan, whose new nodes take their names from `names`.

    Each pod runs where the plan put it, and one that it evicts to no place is pending.
    """
    cluster = situation.cluster
    launches = {next(names): launch for launch in plan.launches}
    new_nodes = [_node(name, launch) for name, launch in launches.items()]
    new_claims = [_claim(situation, name, launch) for name, launch in launches.items()]
    removed_nodes = {removal.node for removal in plan.removals}
    removed_ids = {removal.claim for removal in plan.removals}
    removed = [claim for claim in situation.claims if claim.id in removed_ids]

    destinations = {id(placement.pod): placement.node for placement in plan.placed}
    destinations |= {id(pod): name for name, launch in launches.items() for pod in launch.pods}
    pods = []
    for pod in cluster.pods:
        if destination := destinations.get(id(pod)):
            pods.append(replace(pod, node=destination, pending=False, ready=True))
        elif pod.node not in removed_nodes:
            pods.append(pod)
        elif not pod.belongs_to_node:
            pods.append(replace(pod, node=None, pending=True))
    pods += (pod for node in new_nodes for pod in _daemon_pods(cluster.daemons, node))

    staying = (node for node in cluster.nodes if node.name not in removed_nodes)
    refunds = ({cap: -amount for cap, amount in claim.charges.items()} for claim in removed)
    return replace(
        situation,
        # The planner tries other nodes in each period.
        now=situation.now + ROTATION_PERIOD,
        cluster=replace(cluster, nodes=(*staying, *new_nodes), pods=tuple(pods)),
        supply=_with_reservations_used(situation.supply, new_claims, removed),
        claims=(*(c for c in situation.claims if c.id not in removed_ids), *new_claims),
        used=summed([situation.used, *refunds, *(claim.charges for claim in new_claims)]),
    )


def _node(name: str, launch: Launch) -> Node:
    volumes = attachment_limit(launch.planned.instance_type, launch.planned.disk)
    return replace(
        launch.node,
        name=name,
        labels={**launch.node.labels, labels.HOSTNAME: name},
        instance_id=name,
        attachment_limits=((EBS_DRIVER, volumes),),
    )


def _claim(situation: Situation, name: str, launch: Launch) -> Claim:
    planned = launch.planned
    return Claim(
        id=name,
        pool=launch.pool,
        node_class=situation.config.pools[launch.pool].node_class,
        state=State.READY,
        created_at=situation.now - HORIZON,
        zone=launch.zone,
        subnet=launch.subnet,
        capacity_type=launch.capacity_type,
        instance_type=planned.instance_type.name,
        hourly_cost=planned.hourly_cost,
        disk_gib=planned.disk.filesystem_gib,
        allocatable=planned.allocatable,
        charges=planned.charges,
        labels=launch.labels,
        reservation=launch.reservation,
        instance_id=name,
        node=name,
        quiet_since=EPOCH,
    )


def _daemon_pods(daemons: tuple[Pod, ...], node: Node) -> Iterator[Pod]:
    for daemon in daemons:
        shape = daemon.shape
        is_selected = any(term.matches(node.labels) for term in shape.node_terms)
        if is_selected and untolerated(node.taints, shape.tolerations) is None:
            name = f"{daemon.name}-{node.name}"
            yield replace(daemon, name=name, node=node.name, owner_kind="DaemonSet", pending=False)


def _with_reservations_used(supply: Supply, added: list[Claim], removed: list[Claim]) -> Supply:
    """Returns the supply with its capacity reservations taken and given back by these claims."""
    taken = Counter(claim.reservation for claim in added)
    taken.subtract(claim.reservation for claim in removed)
    classes = {
        name: replace(
            class_supply,
            reservations=tuple(
                replace(reservation, available=reservation.available - taken[reservation.id])
                for reservation in class_supply.reservations
            ),
        )
        for name, class_supply in supply.classes.items()
    }
    return replace(supply, classes=classes)
