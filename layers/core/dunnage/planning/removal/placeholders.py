"""Binds the buffers' placeholder pods to their nodes, so that removals keep their room.

A node with a placeholder is then not empty, and goes only if the placeholder fits elsewhere.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from dunnage.model.buffers import is_placeholder
from dunnage.model.claims import Reason
from dunnage.model.labels import HOSTNAME
from dunnage.model.nodes import Node
from dunnage.model.plan import Obstacle, Plan
from dunnage.model.pods import Pod
from dunnage.model.requirements import Requirements
from dunnage.model.situation import Situation
from dunnage.planning.buffers import buffer_rooms
from dunnage.planning.provisioning import Provisioner
from dunnage.planning.removal.blockers import movable

_MOST_TRIALS = 8


class WithPlaceholders(NamedTuple):
    """What removals are planned from, and a note on each buffer."""

    situation: Situation
    provisioner: Provisioner
    provisioned: Plan
    notes: tuple[str, ...] = ()


def bind_placeholders(
    situation: Situation, provisioner: Provisioner, provisioned: Plan
) -> WithPlaceholders:
    """Returns the inputs as they would be if the placeholders ran where the plan has put them.

    A placeholder that has no room is left out, so none causes growth at a cap.
    """
    cluster = situation.cluster
    notes = tuple(map(str, buffer_rooms(situation, provisioned)))
    if not cluster.placeholders:
        return WithPlaceholders(situation, provisioner, provisioned, notes)
    nodes = {node.name: node for node in cluster.nodes}
    node_of = {
        placement.pod.key: placement.node
        for placement in provisioned.placed
        if is_placeholder(placement.pod) and placement.node in nodes
    }
    given_up = _in_the_way(situation, provisioner, provisioned, set(node_of.values()))
    bound = [
        _bound(pod, nodes[node_of[pod.key]])
        for pod in cluster.placeholders
        if pod.key in node_of and node_of[pod.key] not in given_up
    ]
    left_out = {*node_of, *(unplaced.pod.key for unplaced in provisioned.unplaced)}
    unbound = tuple(pod for pod in cluster.placeholders if pod.key not in left_out)
    cluster = replace(cluster, pods=(*cluster.pods, *bound), placeholders=unbound)
    situation = replace(situation, cluster=cluster)
    provisioner = Provisioner(situation)
    plan = provisioner.plan()
    real = tuple(unplaced for unplaced in plan.unplaced if not is_placeholder(unplaced.pod))
    return WithPlaceholders(situation, provisioner, replace(plan, unplaced=real), notes)


def _bound(pod: Pod, node: Node) -> Pod:
    """Returns a placeholder on a node. One that is spread may then move only within its domains.

    Spreads do not count bound placeholders, as kube-scheduler does not, so they cannot guide it.
    """
    domains: Mapping[str, str] = {
        spread.key: node.labels[spread.key]
        for spread in pod.shape.spreads
        if spread.key != HOSTNAME and spread.key in node.labels
    }
    shape = pod.shape
    if domains:
        within = Requirements.from_labels(domains)
        shape = replace(
            shape,
            node_terms=tuple(term & within for term in shape.node_terms),
            spreads=tuple(spread for spread in shape.spreads if spread.key not in domains),
        )
    return replace(pod, shape=shape, node=node.name, ready=True)


def _in_the_way(
    situation: Situation, provisioner: Provisioner, provisioned: Plan, holding: Collection[str]
) -> Sequence[str]:
    """Returns nodes that hold only placeholders, and whose slots would serve pods at a cap."""
    waiting = [
        unplaced.pod
        for unplaced in provisioned.unplaced
        if unplaced.reason is Obstacle.CAP_REACHED and not is_placeholder(unplaced.pod)
    ]
    claims = situation.claims
    # An empty node that is leaving is about to free a slot.
    if not waiting or any(c.leaving and c.leaving.reason is Reason.EMPTY for c in claims):
        return ()
    idle = sorted(
        claim.node
        for claim in claims
        if claim.node and claim.node in holding
        if not movable(situation.cluster.pods_on(claim.node))
    )
    trials = [[name] for name in idle[:_MOST_TRIALS]] + ([idle] if len(idle) > 1 else [])
    for names in trials:
        if provisioner.what_if(names, free_slots=True, pods=waiting).launches:
            return names
    return ()
