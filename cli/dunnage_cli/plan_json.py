"""A plan as `plan -o json` prints it."""

from collections.abc import Mapping, Sequence
from typing import Any

from dunnage.model import ebs
from dunnage.model.nodes import Node
from dunnage.model.plan import Launch, Plan
from dunnage.model.situation import Situation


def plan_json(plan: Plan, situation: Situation, notes: Sequence[str] = ()) -> dict[str, Any]:
    catalog = situation.catalog
    node_of = {claim.id: claim.node for claim in situation.claims if claim.node}
    return {
        "launches": [_launch(launch, situation) for launch in plan.launches],
        "placed": [{"pod": p.pod.key, "node": node_of.get(p.node, p.node)} for p in plan.placed],
        "removals": [
            {
                "node": removal.node,
                "reason": removal.reason,
                "message": removal.message,
                "hourlyCost": _dollars(removal.hourly_cost),
            }
            for removal in plan.removals
        ],
        "unplaced": [
            {"pod": left.pod.key, "reason": left.reason, "message": left.message}
            for left in plan.unplaced
        ],
        "hourlyCost": _dollars(plan.hourly_cost),
        "lowerBound": _dollars(plan.lower_bound),
        "monthlySaving": round(hourly_saving(plan) * ebs.HOURS_A_MONTH, 2),
        "notes": [*plan.notes, *notes],
        "catalog": {
            "region": catalog.region,
            "pricedAt": catalog.priced_at,
            "approximate": catalog.approximate,
        },
    }


def hourly_saving(plan: Plan) -> float:
    """What the removed nodes cost, less what their replacements do."""
    replacing = sum(launch.planned.hourly_cost for launch in plan.launches if launch.replaces)
    return sum(removal.hourly_cost for removal in plan.removals) - replacing


def _launch(launch: Launch, situation: Situation) -> dict[str, Any]:
    option = launch.planned
    return {
        "pool": launch.pool,
        "instanceType": option.instance_type.name,
        "zone": launch.zone,
        "capacityType": launch.capacity_type,
        "hourlyCost": _dollars(option.hourly_cost),
        "ephemeralGiB": option.disk.filesystem_gib,
        "ephemeralWhy": option.disk.why,
        "volumes": [
            {"deviceName": volume.device, "sizeGiB": ebs.gib_of(volume), "type": volume.type}
            for volume in option.disk.volumes
        ],
        "alternatives": [other.instance_type.name for other in launch.options[1:]],
        "why": launch.why,
        "pods": [pod.key for pod in launch.pods],
        "replaces": list(launch.replaces),
        "node": _node(launch.node, situation.config.pools[launch.pool].annotations),
    }


def _node(node: Node, annotations: Mapping[str, str]) -> dict[str, Any]:
    metadata = {"name": node.name, "labels": dict(node.labels)}
    taints = [
        {"key": taint.key, "effect": taint.effect} | ({"value": taint.value} if taint.value else {})
        for taint in node.taints
    ]
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": metadata | ({"annotations": dict(annotations)} if annotations else {}),
        "spec": {"taints": taints} if taints else {},
        "status": {
            "capacity": node.capacity.quantities(),
            "allocatable": node.allocatable.quantities(),
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def _dollars(amount: float) -> float:
    return round(amount, 6)
