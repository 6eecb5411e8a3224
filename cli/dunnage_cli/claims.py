"""Names the ledger's claims, and builds the report of one that `status` and `explain` show."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import TypedDict

from dunnage.model.claims import Claim, Notice, Reason, State
from dunnage.model.cluster import Cluster
from dunnage.model.removal_policy import can_be_cancelled
from dunnage.model.resources import CPU, MEMORY, Resources
from dunnage_cli.terminal import counted
from dunnage_cli.times import clock_time, duration


class LeavingReport(TypedDict):
    """Why a node is leaving or has left, and what its drain is waiting for."""

    reason: Reason
    message: str
    since: str
    waitingFor: str


class DeliveryReport(TypedDict):
    """The pods that a node was bought for and has yet to be seen to take."""

    pods: int
    deadline: str | None  # None until the node is ready
    trial: bool  # earlier nodes have failed these pods


class ClaimReport(TypedDict):
    """A claim, with what the cluster says of its Node.

    `pods`, `requested`, `allocatable` and `ready` are None if no Node was seen.
    """

    name: str
    claim: str
    instance: str | None
    pool: str
    state: State
    instanceType: str
    zone: str
    capacityType: str
    ephemeralGiB: int
    hourlyCost: float
    createdAt: str
    why: str
    pods: int | None
    requested: dict[str, int] | None
    allocatable: dict[str, int] | None
    notice: Notice | None
    leaving: LeavingReport | None
    ready: bool | None  # the Node's Ready condition
    delivery: DeliveryReport | None


def name_of(claim: Claim) -> str:
    """Returns a claim's node name, or failing that its instance id or its own id."""
    return claim.node or claim.instance_id or claim.id


def claim_named(claims: Iterable[Claim], name: str) -> Claim | None:
    """Returns the claim with this node name, instance id or id: the newest, as names recur."""
    named = (claim for claim in claims if name in (claim.node, claim.instance_id, claim.id))
    return max(named, key=lambda claim: claim.created_at, default=None)


def spared(claim: Claim, until: datetime) -> Claim:
    """Returns the claim marked so that its drain is called off, if an operator may do that."""
    if not can_be_cancelled(claim):
        return claim
    notice = None if claim.notice is Notice.OPERATOR else claim.notice
    return replace(claim, notice=notice, spared_until=until)


def claim_json(claim: Claim, cluster: Cluster | None) -> ClaimReport:
    """Returns a claim's report. `cluster` is None if it could not be read."""
    node = cluster.node_of_instance.get(claim.instance_id or "") if cluster else None
    pods = cluster.pods_on(node.name) if cluster and node else ()
    requested = Resources.total(pod.shape.requests for pod in pods)
    return ClaimReport(
        name=name_of(claim),
        claim=claim.id,
        instance=claim.instance_id,
        pool=claim.pool,
        state=claim.state,
        instanceType=claim.instance_type,
        zone=claim.zone,
        capacityType=claim.capacity_type,
        ephemeralGiB=claim.disk_gib,
        hourlyCost=round(claim.hourly_cost, 6),
        createdAt=claim.created_at.isoformat(),
        why=claim.why,
        pods=len(pods) if node else None,
        requested={name: requested[name] for name in (CPU, MEMORY)} if node else None,
        allocatable={name: node.allocatable[name] for name in (CPU, MEMORY)} if node else None,
        notice=claim.notice,
        leaving=_leaving(claim),
        ready=node.ready if node else None,
        delivery=_delivery(claim),
    )


def _leaving(claim: Claim) -> LeavingReport | None:
    if claim.leaving is None:
        return None
    return LeavingReport(
        reason=claim.leaving.reason,
        message=claim.leaving.message,
        since=claim.leaving.since.isoformat(),
        waitingFor=claim.leaving.blocker if claim.state is State.DRAINING else "",
    )


def _delivery(claim: Claim) -> DeliveryReport | None:
    if not (claim.is_awaited and (claim.demand or claim.deliver_by)):
        return None
    return DeliveryReport(
        pods=sum(claim.demand.values()),
        deadline=claim.deliver_by.isoformat() if claim.deliver_by else None,
        trial=claim.is_trial,
    )


def utilisation(nodes: Iterable[ClaimReport], resource: str) -> float | None:
    """Returns the share of the nodes' allocatable that pods request, or None if none is known."""
    requested = offered = 0
    for node in nodes:
        if node["requested"] and node["allocatable"]:
            requested += node["requested"][resource]
            offered += node["allocatable"][resource]
    return round(requested / offered, 4) if offered else None


def percent(share: float | None) -> str:
    """Returns a share as a percentage, or a dash if it is not known."""
    return "-" if share is None else f"{share:.0%}"


def age(since: str, now: datetime) -> str:
    """Returns how long ago an ISO time was, such as `5m`."""
    return duration((now - datetime.fromisoformat(since)).total_seconds())


def delivery_phrase(delivery: DeliveryReport, now: datetime) -> str:
    """Returns what follows a node's name to say that it has yet to take its pods."""
    pods = f"take the {counted(delivery['pods'], 'pod')} that it was bought for"
    task = pods if delivery["pods"] else "be checked against its plan"
    deadline = (
        f", and has until {clock_time(delivery['deadline'], now)}" if delivery["deadline"] else ""
    )
    return f"{'is a trial node that ' if delivery['trial'] else ''}has yet to {task}{deadline}"
