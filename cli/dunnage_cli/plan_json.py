"""Defines the report that `dunnage plan -o json` prints, and builds it from a plan."""

from collections.abc import Mapping, Sequence
from typing import Any, NotRequired, TypedDict

from dunnage.model import ebs
from dunnage.model.catalog import Catalog
from dunnage.model.claims import Reason
from dunnage.model.disks import Volume
from dunnage.model.nodes import Node
from dunnage.model.plan import Launch, Obstacle, Plan
from dunnage.model.situation import Situation


class VolumeReport(TypedDict):
    """An EBS volume of a planned node."""

    deviceName: str
    sizeGiB: int
    type: str
    throughput: NotRequired[int]  # MiB/s
    iops: NotRequired[int]


class LaunchReport(TypedDict):
    """A node that the plan launches."""

    pool: str
    instanceType: str
    zone: str
    capacityType: str
    hourlyCost: float
    ephemeralGiB: int
    ephemeralWhy: str
    volumes: list[VolumeReport]
    alternatives: list[str]  # other instance types that Fleet may pick
    why: str
    pods: list[str]
    replaces: list[str]
    node: dict[str, Any]  # the Node manifest that is expected once it is ready


class PlacementReport(TypedDict):
    """A pending pod that fits a node that is running or on its way."""

    pod: str
    node: str


class RemovalReport(TypedDict):
    """A node that the plan removes."""

    node: str
    reason: Reason
    message: str
    hourlyCost: float


class UnplacedReport(TypedDict):
    """A pending pod that gets no node."""

    pod: str
    reason: Obstacle
    message: str
    cause: str  # the reason, or a more exact word than that


class CatalogReport(TypedDict):
    """The source of the plan's prices."""

    region: str
    pricedAt: str
    approximate: bool


class PlanReport(TypedDict):
    """A whole plan. Costs are in dollars."""

    launches: list[LaunchReport]
    placed: list[PlacementReport]
    removals: list[RemovalReport]
    unplaced: list[UnplacedReport]
    hourlyCost: float
    lowerBound: float
    monthlySaving: float
    notes: list[str]
    catalog: CatalogReport
    guidanceSaving: float  # an hour, expected of `placement: Guided`; 0 if that is set


def plan_json(plan: Plan, situation: Situation, notes: Sequence[str] = ()) -> PlanReport:
    """Returns a plan's report. `notes` are listed after the plan's own."""
    node_of = {claim.id: claim.node for claim in situation.claims if claim.node}
    return {
        "launches": [_launch(launch, situation) for launch in plan.launches],
        "placed": [
            {"pod": placed.pod.key, "node": node_of.get(placed.node, placed.node)}
            for placed in plan.placed
        ],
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
            {
                "pod": unplaced.pod.key,
                "reason": unplaced.reason,
                "message": unplaced.message,
                "cause": unplaced.cause,
            }
            for unplaced in plan.unplaced
        ],
        "hourlyCost": _dollars(plan.hourly_cost),
        "lowerBound": _dollars(plan.lower_bound),
        "monthlySaving": round(hourly_saving(plan) * ebs.HOURS_A_MONTH, 2),
        "notes": [*plan.notes, *notes],
        "catalog": catalog_json(situation.catalog),
        "guidanceSaving": _dollars(plan.guidance_saving),
    }


def catalog_json(catalog: Catalog) -> CatalogReport:
    """Returns where a catalog's prices are from."""
    return {
        "region": catalog.region,
        "pricedAt": catalog.priced_at,
        "approximate": catalog.approximate,
    }


def hourly_saving(plan: Plan) -> float:
    """Returns the hourly cost of the removed nodes, less that of their replacements."""
    replacing = sum(launch.planned.hourly_cost for launch in plan.launches if launch.replaces)
    return sum(removal.hourly_cost for removal in plan.removals) - replacing


def _launch(launch: Launch, situation: Situation) -> LaunchReport:
    option = launch.planned
    return {
        "pool": launch.pool,
        "instanceType": option.instance_type.name,
        "zone": launch.zone,
        "capacityType": launch.capacity_type,
        "hourlyCost": _dollars(option.hourly_cost),
        "ephemeralGiB": option.disk.filesystem_gib,
        "ephemeralWhy": option.disk.why,
        "volumes": [_volume(volume) for volume in option.disk.volumes],
        "alternatives": [other.instance_type.name for other in launch.options[1:]],
        "why": launch.why,
        "pods": [pod.key for pod in launch.pods],
        "replaces": list(launch.replaces),
        "node": _node(launch.node, situation.config.pools[launch.pool].annotations),
    }


def _volume(volume: Volume) -> VolumeReport:
    report = VolumeReport(deviceName=volume.device, sizeGiB=ebs.gib_of(volume), type=volume.type)
    if volume.throughput:
        report["throughput"] = volume.throughput
    if volume.iops:
        report["iops"] = volume.iops
    return report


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
