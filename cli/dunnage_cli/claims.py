"""The ledger's nodes, as the commands name and show them."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from dunnage.model.claims import Claim, State
from dunnage.model.cluster import Cluster
from dunnage.model.resources import CPU, MEMORY, Resources


def name_of(claim: Claim) -> str:
    return claim.node or claim.instance_id or claim.id


def claim_named(claims: Iterable[Claim], name: str) -> Claim | None:
    """By node name, instance id or claim id. Node names get reused, so the newest has it."""
    named = (claim for claim in claims if name in (claim.node, claim.instance_id, claim.id))
    return max(named, key=lambda claim: claim.created_at, default=None)


def claim_json(claim: Claim, cluster: Cluster | None) -> dict[str, Any]:
    """What pods request is None when the cluster could not be read, or the node is not in it."""
    leaving = claim.leaving
    node = cluster and cluster.node_of_instance.get(claim.instance_id or "")
    pods = cluster.pods_on(node.name) if cluster and node else ()
    requested = Resources.total(pod.shape.requests for pod in pods)
    return {
        "name": name_of(claim),
        "claim": claim.id,
        "instance": claim.instance_id,
        "pool": claim.pool,
        "state": claim.state,
        "instanceType": claim.instance_type,
        "zone": claim.zone,
        "capacityType": claim.capacity_type,
        "ephemeralGiB": claim.disk_gib,
        "hourlyCost": round(claim.hourly_cost, 6),
        "createdAt": claim.created_at.isoformat(),
        "why": claim.why,
        "pods": len(pods) if node else None,
        "requested": node and {name: requested[name] for name in (CPU, MEMORY)},
        "allocatable": node and {name: node.allocatable[name] for name in (CPU, MEMORY)},
        "notice": claim.notice,
        "leaving": leaving
        and {
            "reason": leaving.reason,
            "message": leaving.message,
            "since": leaving.since.isoformat(),
            "waitingFor": leaving.blocker if claim.state is State.DRAINING else "",
        },
    }


def utilisation(nodes: Iterable[dict[str, Any]], resource: str) -> float | None:
    """The share of these nodes' allocatable that pods request."""
    known = [node for node in nodes if node["requested"]]
    offered = sum(node["allocatable"][resource] for node in known)
    return round(sum(n["requested"][resource] for n in known) / offered, 4) if offered else None


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"


def age(since: str, now: datetime) -> str:
    seconds = max(0, int((now - datetime.fromisoformat(since)).total_seconds()))
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length}{unit}"
    return f"{seconds}s"
