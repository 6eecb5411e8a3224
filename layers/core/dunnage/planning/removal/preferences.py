"""Checks that a consolidation gives up no node preference that is met where the pods run."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

from dunnage.model.labels import NODE_NAME
from dunnage.model.nodes import Node
from dunnage.model.plan import Launch, Option
from dunnage.model.pods import Pod, PodShape
from dunnage.model.pools import node_labels
from dunnage.model.situation import Situation
from dunnage.model.taints import PREFER_NO_SCHEDULE, Taint
from dunnage.planning.removal.state import Command


def keep_preferences(situation: Situation, command: Command) -> Command | str:
    """Returns the command without options that its pods like less than their nodes, or why not.

    A pod likes a node less if its preferred node affinity scores lower there, or if the node has
    more PreferNoSchedule taints that the pod does not tolerate.
    """
    origins = {candidate.name: candidate.node for candidate in command.leaving}
    heeds_affinity = not situation.config.settings.ignores_preferences
    loss = partial(_loss, origins=origins, heeds_affinity=heeds_affinity)
    nodes = {node.name: node for node in situation.cluster.nodes}
    for placement in command.plan.placed:
        # Only a stand-in for a pod that is expected back is ever planned onto an awaited node.
        if placement.node in nodes and (why := loss([placement.pod], nodes[placement.node])):
            return why
    launches = []
    for launch in command.plan.launches:
        if why := loss(launch.pods, launch.node):
            return why
        choosy = [pod for pod in launch.pods if pod.shape.preferred_terms]
        alternatives = (
            option
            for option in launch.options[1:]
            if not (choosy and loss(choosy, _node_of(situation, launch, option)))
        )
        launches.append(replace(launch, options=(launch.planned, *alternatives)))
    return replace(command, plan=replace(command.plan, launches=tuple(launches)))


def _loss(
    pods: Iterable[Pod], destination: Node, *, origins: Mapping[str, Node], heeds_affinity: bool
) -> str:
    """Names a pod that likes the destination less than the node it is on, or returns ""."""
    for pod in pods:
        shape, origin = pod.shape, origins[pod.node or ""]
        if heeds_affinity and _affinity_score(shape, destination) < _affinity_score(shape, origin):
            return f"pod {pod.key} would lose a node affinity that it prefers"
        disliked = _disliked_taints(shape, destination)
        if len(disliked) > len(_disliked_taints(shape, origin)):
            return f"pod {pod.key} would move to a node with the taint {disliked[0]}"
    return ""


def _affinity_score(shape: PodShape, node: Node) -> int:
    if not shape.preferred_terms:
        return 0
    labels = {**node.labels, NODE_NAME: node.name}
    return sum(weight for weight, term in shape.preferred_terms if term.matches(labels))


def _disliked_taints(shape: PodShape, node: Node) -> list[Taint]:
    return [
        taint
        for taint in node.taints
        if taint.effect == PREFER_NO_SCHEDULE
        and not any(toleration.tolerates(taint) for toleration in shape.tolerations)
    ]


def _node_of(situation: Situation, launch: Launch, option: Option) -> Node:
    """Returns the node that a launch would give if EC2 picked this option."""
    pool, catalog = situation.config.pools[launch.pool], situation.catalog
    labels = node_labels(pool, catalog, option.instance_type, launch.zone, launch.capacity_type)
    return replace(launch.node, labels=labels | dict(launch.labels))
