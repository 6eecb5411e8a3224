"""Checks that the buffers would still find their room after a consolidation.

A what-if shows only that some arrangement holds the placeholders. But kube-scheduler does not see
them, and favours the emptiest node, which is often the buffer's. And the next plan places them all
afresh. If either loses the room, it is bought again, and then consolidated again, without end.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from dunnage.model.buffers import is_placeholder
from dunnage.model.labels import HOSTNAME
from dunnage.model.nodes import Node
from dunnage.model.plan import Plan
from dunnage.model.pods import Pod, PodShape
from dunnage.model.resources import CPU, MEMORY, Resources
from dunnage.model.situation import Situation
from dunnage.model.taints import untolerated
from dunnage.planning.buffers import with_placeholders
from dunnage.planning.provisioning import Provisioner

Move = tuple[Pod, str]  # an evicted pod, and the name of the node that it goes to


def buffer_blocker(
    situation: Situation, provisioned: Plan, removed: Collection[str], plans: Sequence[Plan]
) -> str:
    """Returns a message if removing these nodes by these plans would cost a buffer room, or "".

    `situation` and `provisioned` are as `bind_placeholders` returns them.
    """
    cluster = situation.cluster
    if not cluster.buffers or not (bound := sum(map(is_placeholder, cluster.pods))):
        return ""
    new_nodes = [launch.node for plan in plans for launch in plan.launches]
    nodes = (*(node for node in cluster.nodes if node.name not in removed), *new_nodes)
    # Pods that wait for a launch would only be bought for again.
    waiting = {placement.pod.key for placement in provisioned.placed}
    staying = [
        pod
        for pod in cluster.pods
        if not (is_placeholder(pod) or pod.node in removed)
        if not pod.pending or pod.key in waiting
    ]
    staying += (
        replace(daemon, node=node.name)
        for node in new_nodes
        for daemon in cluster.daemons
        if _admits(node, daemon.shape)
    )
    planned = [move for plan in plans for move in _moves(plan) if not is_placeholder(move[0])]
    scheduled = list(_to_emptiest_nodes(planned, nodes, staying))
    claims = tuple(claim for claim in situation.claims if claim.node not in removed)
    for moves in (scheduled, planned) if scheduled != planned else (planned,):
        pods = (*staying, *(replace(pod, node=name, pending=False) for pod, name in moves))
        after = with_placeholders(replace(cluster, nodes=nodes, pods=pods), situation.now)
        plan = Provisioner(replace(situation, cluster=after, claims=claims)).plan()
        if _placed_placeholders(plan) < bound + _placed_placeholders(provisioned):
            return "a buffer might lose room, which would then be bought again"
    return ""


def _moves(plan: Plan) -> Iterator[Move]:
    yield from ((placement.pod, placement.node) for placement in plan.placed)
    yield from ((pod, launch.node.name) for launch in plan.launches for pod in launch.pods)


def _placed_placeholders(plan: Plan) -> int:
    return sum(is_placeholder(placement.pod) for placement in plan.placed)


def _to_emptiest_nodes(
    planned: Sequence[Move], nodes: Sequence[Node], staying: Sequence[Pod]
) -> Iterator[Move]:
    """Yields each move as kube-scheduler's default scoring would make it.

    A pod with rules between pods stays in its planned domains, and apart from its own kind.
    """
    residents: dict[str | None, list[PodShape]] = defaultdict(list)
    for pod in staying if planned else ():
        residents[pod.node].append(pod.shape)
    by_name = {node.name: node for node in nodes if planned and node.ready and not node.cordoned}
    free = {
        name: node.allocatable - Resources.total(shape.requests for shape in residents[name])
        for name, node in by_name.items()
    }
    for pod, name in planned:
        shape = pod.shape
        if name in by_name:
            domains = _domains(shape, by_name[name].labels)
            feasible = (
                node
                for node in by_name.values()
                if shape.requests.fits(free[node.name])
                and _admits(node, shape)
                and _domains(shape, node.labels) == domains
                and not (shape.anti_affinities and shape in residents[node.name])
            )
            chosen = max(
                feasible,
                key=lambda node: _free_share(node, free[node.name], shape.requests),
                default=by_name[name],
            ).name
            free[chosen] -= shape.requests
            residents[chosen].append(shape)
            yield pod, chosen
        else:
            yield pod, name


def _admits(node: Node, shape: PodShape) -> bool:
    return untolerated(node.taints, shape.tolerations) is None and all(
        any(term.matches(node.labels) for term in terms)
        for terms in (shape.node_terms, shape.volume_terms)
    )


def _domains(shape: PodShape, labels: Mapping[str, str]) -> list[str | None]:
    """Returns a node's value for each topology key that decides where such a pod may run."""
    wide = [rule.key for rule in shape.spreads + shape.anti_affinities if rule.key != HOSTNAME]
    return [labels.get(key) for key in (*wide, *(rule.key for rule in shape.affinities))]


def _free_share(node: Node, free: Resources, requests: Resources) -> float:
    """Returns the LeastAllocated score of a node for a pod, from 0 to 2."""
    return sum(
        (free[name] - requests[name]) / max(1, node.allocatable[name]) for name in (CPU, MEMORY)
    )
