"""Finds the DaemonSets whose pods do not fit nodes that were filled before they came."""

from collections.abc import Iterator, Sequence

from dunnage.model.claims import State
from dunnage.model.labels import NODE_NAME
from dunnage.model.nodes import Node
from dunnage.model.pods import Pod
from dunnage.model.resources import Resources
from dunnage.model.situation import Situation
from dunnage.model.taints import untolerated

# Kubernetes cuts the prefix of a generated name to this length, and adds this many characters.
_LONGEST_PREFIX, _SUFFIX = 58, 5


def crowded_out_daemons(situation: Situation) -> Iterator[str]:
    """Yields a note for each DaemonSet that has no room on some of the pools' ready nodes.

    Its pod there stays pending, and no launch can help it.
    """
    cluster = situation.cluster
    ours = {claim.instance_id for claim in situation.claims if claim.state is State.READY}
    crowded: dict[str, list[str]] = {daemon.key: [] for daemon in cluster.daemons}
    for node in cluster.nodes if crowded else ():
        if node.instance_id not in ours or not node.ready or node.name in cluster.closed_nodes:
            continue
        pods = cluster.pods_on(node.name)
        running = [pod for pod in pods if pod.owner_kind == "DaemonSet"]
        prefixes = {(pod.namespace, pod.name[:-_SUFFIX]) for pod in running}
        for daemon in cluster.daemons:
            if (
                (daemon.namespace, f"{daemon.name}-"[:_LONGEST_PREFIX]) not in prefixes
                and _admits(node, daemon)
                and not any(_has_labels_of(pod, daemon) for pod in running)
                and not _has_room(node, pods, daemon)
            ):
                crowded[daemon.key].append(node.name)
    for key, names in sorted(crowded.items()):
        if names:
            more = f" and {len(names) - 1} more" if len(names) > 1 else ""
            yield (
                f"DaemonSet {key} has no room on node {min(names)}{more}. New nodes keep room for"
                " it. Give it a priority that preempts other pods, or drain those nodes"
            )


def _admits(node: Node, daemon: Pod) -> bool:
    labels = {**node.labels, NODE_NAME: node.name}
    return (
        any(term.matches(labels) for term in daemon.shape.node_terms)
        and untolerated(node.taints, daemon.shape.tolerations) is None
    )


def _has_labels_of(pod: Pod, daemon: Pod) -> bool:
    """Returns whether a pod is the DaemonSet's by its labels, as one that was named by hand is."""
    return (
        bool(daemon.labels)
        and pod.namespace == daemon.namespace
        and daemon.labels.items() <= pod.labels.items()
    )


def _has_room(node: Node, pods: Sequence[Pod], daemon: Pod) -> bool:
    """Returns whether the daemon fits, once pods have ended and it has preempted those it can.

    A device that the node lacks altogether is not a matter of room.
    """
    taken = Resources.total(
        pod.shape.requests
        for pod in pods
        if not pod.terminating and pod.shape.priority >= daemon.shape.priority
    )
    return any(not node.allocatable[name] for name in daemon.shape.requests) or all(
        amount <= node.allocatable[name] - taken[name]
        for name, amount in daemon.shape.requests.items()
    )
