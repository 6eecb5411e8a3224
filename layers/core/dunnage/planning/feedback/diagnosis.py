"""Compares a ready node with the plan that it was bought on, and names the difference."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from dunnage.model import labels
from dunnage.model.backoff import Cause, Diagnosis
from dunnage.model.catalog import Catalog
from dunnage.model.claims import Claim
from dunnage.model.nodes import Node
from dunnage.model.pods import Pod, PodShape
from dunnage.model.pools import Pool, node_labels
from dunnage.model.resources import CPU, MEMORY, NOTHING, PODS, Resources, format_amount
from dunnage.model.situation import Situation
from dunnage.model.supply import Shortfall, Supply
from dunnage.model.taints import DISRUPTED, untolerated
from dunnage.planning.allocatable import machine_of


def planned_labels(claim: Claim, pool: Pool, catalog: Catalog) -> dict[str, str]:
    """Returns the labels that registration gives a claim's node."""
    if claim.pool_digest != pool.digest:
        # It was launched from another template, whose labels its user data has given it.
        pool = replace(pool, node_class=claim.node_class, labels={})
    planned = {labels.POOL: claim.pool, labels.NODE_CLASS: claim.node_class}
    instance_type = catalog.types.get(claim.instance_type)
    if instance_type and claim.zone in catalog.zones:
        planned = node_labels(pool, catalog, instance_type, claim.zone, claim.capacity_type)
    planned |= claim.labels
    if claim.reservation:
        planned[labels.RESERVATION_ID] = claim.reservation
    return planned


class Comparison:
    """A claim's node as it is, beside the node that was planned."""

    def __init__(self, situation: Situation, claim: Claim, node: Node) -> None:
        self._situation = situation
        self._claim = claim
        self._node = node
        self._pool = situation.config.pool_of(claim)
        self._pods = situation.cluster.pods_on(node.name)

    def obstacle(self, shapes: Sequence[PodShape]) -> Diagnosis | None:
        """Returns a difference that keeps such pods off the node, and that may yet go away.

        With no shapes, as for a static pool's replica, it is any taint or label not as planned.
        """
        return next(self._obstacles(shapes), None)

    def shortage(self) -> Diagnosis | None:
        """Says so if the node could not hold its planned pods even with no others on it."""
        name, requests, allocatable = self._node.name, self._claim.requests, self._node.allocatable
        for resource, requested in requests.items():
            if requested <= self._room[resource]:
                continue
            offered, planned, needed, taken = (
                format_amount(resource, amounts[resource])
                for amounts in (allocatable, self._claim.allocatable, requests, self._daemons)
            )
            if requested > allocatable[resource] - self._expected_daemons[resource] and (
                allocatable[resource] < self._claim.allocatable[resource]
            ):
                return Diagnosis(
                    Cause.ROOM,
                    f"node {name} offers {offered} {resource}, where {planned} was planned",
                    f"state what kubelet reserves in the kubelet of class {self._claim.node_class}",
                )
            largest = max(
                self._daemon_pods, key=lambda pod: pod.shape.requests[resource], default=None
            )
            return Diagnosis(
                Cause.DAEMON,
                f"daemons take {taken} of the {offered} {resource} of node {name}, which leaves"
                f" less than {needed}" + (f"; the largest is {largest.key}" if largest else ""),
                "run it from a DaemonSet that states its real requests, or make it smaller",
            )
        return None

    def has_room_for(self, pod: Pod) -> bool:
        """Whether the pod's requests fit beside all the pods that are on the node."""
        others = _requests_of([other for other in self._pods if not other.belongs_to_node])
        return pod.shape.requests.fits(self._room - others)

    def shortfall(self) -> Shortfall | None:
        """Returns how much less room the node has than its class's estimate, if it has less."""
        situation, claim = self._situation, self._claim
        node_class = situation.config.classes.get(claim.node_class)
        instance_type = situation.catalog.types.get(claim.instance_type)
        untaught = replace(situation, supply=Supply(classes=situation.supply.classes))
        machine = node_class and instance_type and machine_of(untaught, node_class, instance_type)
        missing = _excess(machine.allocatable, self._node.allocatable) if machine else NOTHING
        allocatable = Resources((name, missing[name]) for name in (CPU, MEMORY, PODS))
        daemons = _excess(self._daemons, self._expected_daemons)
        return Shortfall(allocatable, daemons, situation.now) if allocatable or daemons else None

    def _obstacles(self, shapes: Sequence[PodShape]) -> Iterator[Diagnosis]:
        node, pool = self._node, self._pool
        if not node.ready:
            remedy = "look at its conditions and its kubelet's log"
            yield Diagnosis(Cause.NEVER_READY, f"node {node.name} is NotReady again", remedy)
        if node.cordoned:
            remedy = "stop whatever cordons new nodes"
            yield Diagnosis(Cause.CORDON, f"node {node.name} is cordoned", remedy)
        undeclared = [taint for taint in node.taints if taint not in (*pool.taints, DISRUPTED)]
        for tolerations in [shape.tolerations for shape in shapes] or [()]:
            if taint := untolerated(undeclared, tolerations):
                yield Diagnosis(
                    Cause.TAINT,
                    f"node {node.name} has the taint {taint}, which pool {pool.name} does not list",
                    "stop whatever sets it, or add it to the pool's taints or startupTaints",
                )
        for key in self._wrong_labels(shapes):
            actual = f"{key}={node.labels[key]}" if key in node.labels else f"no label {key}"
            yield Diagnosis(
                Cause.LABEL,
                f"node {node.name} has {actual}, where {self._labels.get(key, 'none')} was planned",
                f"stop whatever changes that label, or correct pool {pool.name}",
            )

    def _wrong_labels(self, shapes: Sequence[PodShape]) -> Iterator[str]:
        """Yields the keys that differ from the plan, if some pod's terms fail for that reason."""
        actual = {**self._node.labels, labels.NODE_NAME: self._node.name}
        if not shapes:
            own = (key for key in self._pool.labels if key in self._labels)
            yield from (key for key in own if actual.get(key) != self._labels[key])
        for terms in (
            terms for shape in shapes for terms in (shape.node_terms, shape.volume_terms)
        ):
            if not any(term.matches(actual) for term in terms):
                for key, allowed in (condition for term in terms for condition in term.terms):
                    if allowed.allows(self._labels.get(key)) and not allowed.allows(
                        actual.get(key)
                    ):
                        yield key

    @cached_property
    def _labels(self) -> dict[str, str]:
        return planned_labels(self._claim, self._pool, self._situation.catalog)

    @cached_property
    def _daemon_pods(self) -> list[Pod]:
        return [pod for pod in self._pods if pod.belongs_to_node]

    @cached_property
    def _expected_daemons(self) -> Resources:
        node_labels = {**self._node.labels, **self._labels}
        return _requests_of(
            [
                daemon
                for daemon in self._situation.cluster.daemons
                if any(term.matches(node_labels) for term in daemon.shape.node_terms)
                and untolerated(self._pool.taints, daemon.shape.tolerations) is None
            ]
        )

    @cached_property
    def _daemons(self) -> Resources:
        """What daemons take, counting those of DaemonSets that have not landed yet."""
        static = [pod for pod in self._daemon_pods if pod.owner_kind != "DaemonSet"]
        landed = _requests_of(self._daemon_pods) - _requests_of(static)
        return (landed | self._expected_daemons) + _requests_of(static)

    @cached_property
    def _room(self) -> Resources:
        return self._node.allocatable - self._daemons


def _requests_of(pods: Sequence[Pod]) -> Resources:
    return Resources.total(pod.shape.requests for pod in pods)


def _excess(amounts: Resources, over: Resources) -> Resources:
    return (amounts - over) | NOTHING
