"""Models one reading of a cluster: its nodes, pods, daemons and disruption budgets."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from dunnage.model.buffers import ResolvedBuffer, is_placeholder
from dunnage.model.constraints import PodSelector
from dunnage.model.nodes import Node
from dunnage.model.pods import Pod
from dunnage.model.requirements import Requirements
from dunnage.model.taints import Taint


@dataclass(frozen=True, slots=True)
class PodBudget:
    """A PodDisruptionBudget, reduced to the pods that it covers and the evictions it allows."""

    key: str
    selector: PodSelector
    allowed: int  # evictions that it allows now
    always_allows_unready: bool = False
    unreadable: str = ""  # the fields that could not be read, and why; it then allows nothing

    def covers(self, pod: Pod) -> bool:
        """Returns whether the budget's selector matches the pod. It covers no placeholder."""
        return self.selector.matches(pod.namespace, pod.labels, {}) and not is_placeholder(pod)


@dataclass(frozen=True, slots=True)
class Rival:
    """A NodePool that a Karpenter in the same cluster still launches nodes for.

    Pods that it could serve are left to it.
    """

    name: str
    requirements: Requirements  # with its template's labels and its own name
    taints: tuple[Taint, ...] = ()
    is_stopped: bool = False  # it launches no more, and counts only for its `starting_claims`
    spare: Mapping[str, int] = field(default_factory=dict, hash=False)  # left under each limit
    # When each of its NodeClaims that has yet to initialise was made, by name.
    starting_claims: Mapping[str, datetime] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Cluster:
    """One reading of a cluster. A reading in which a request failed never becomes one."""

    nodes: tuple[Node, ...] = ()
    pods: tuple[Pod, ...] = ()
    daemons: tuple[Pod, ...] = ()  # the pod that each DaemonSet would put on a new node
    budgets: tuple[PodBudget, ...] = ()
    namespaces: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # name: labels
    image_sizes: Mapping[str, int] = field(default_factory=dict)  # as a pod names it: bytes
    rivals: tuple[Rival, ...] = ()
    # By node, when a pod other than a daemon last finished there. A deleted pod leaves no trace.
    last_finished: Mapping[str, datetime] = field(default_factory=dict)
    problems: tuple[str, ...] = ()  # the objects that could not be read, and what that affects
    # The nodes whose pods were not all read, so their room is unknown. A full reading has none.
    closed_nodes: frozenset[str] = frozenset()
    buffers: tuple[ResolvedBuffer, ...] = ()
    placeholders: tuple[Pod, ...] = ()  # the buffers' pods that need room; they are not in `pods`

    @cached_property
    def pending(self) -> tuple[Pod, ...]:
        """The unschedulable pods that a new node might help."""
        return tuple(pod for pod in self.pods if pod.pending)

    @cached_property
    def _by_node(self) -> Mapping[str | None, list[Pod]]:
        pods = defaultdict(list)
        for pod in self.pods:
            pods[pod.node].append(pod)
        return pods

    def pods_on(self, node: str) -> tuple[Pod, ...]:
        """Returns the unfinished pods that are bound to the node of that name."""
        return tuple(self._by_node.get(node, ()))

    def incoming(self, node_name: str) -> tuple[Pod, ...]:
        """Returns the unbound pods that the scheduler is in the middle of putting on a node.

        Such a pod is nominated to the node, or has a volume that is being made for it.
        """
        return tuple(pod for pod in self._assigned if pod.is_incoming_to(node_name))

    @cached_property
    def _assigned(self) -> tuple[Pod, ...]:
        unbound = self._by_node.get(None, ())
        return tuple(pod for pod in unbound if pod.nominated_node or pod.selected_node)

    @cached_property
    def node_of_instance(self) -> Mapping[str, Node]:
        """The Nodes that name an EC2 instance, by instance id."""
        return {node.instance_id: node for node in self.nodes if node.instance_id}
