"""Builds a Situation from files alone, inferring or assuming what the ledger and AWS would say."""

import math
import re
from dataclasses import replace
from datetime import datetime, timedelta

from dunnage.model import labels
from dunnage.model.caps import CLUSTER_NODES, Cap, node_charges, resource_charges, summed
from dunnage.model.catalog import Catalog, InstanceType
from dunnage.model.claims import Claim, Departure, Reason, State
from dunnage.model.cluster import Cluster
from dunnage.model.configuration import Config
from dunnage.model.node_classes import NodeClass, SelectorTerm
from dunnage.model.nodes import Node
from dunnage.model.pods import EPOCH
from dunnage.model.pools import Pool
from dunnage.model.quantity import GIB
from dunnage.model.requirements import UNCONSTRAINED, Requirements
from dunnage.model.resources import ACCELERATORS, CPU, MEMORY, STORAGE
from dunnage.model.situation import Situation
from dunnage.model.supply import ClassSupply, Image, Subnet, Supply
from dunnage.model.taints import DISRUPTED, TRANSIENT_KEYS, UNREGISTERED
from dunnage.planning.buffers import with_placeholders
from dunnage.planning.disks import size_disk

# A node younger than this that cannot take pods yet is still starting.
_STARTS_WITHIN = timedelta(minutes=15)
_KARPENTERS_TAINT = "karpenter.sh/unregistered"
_LIFECYCLE_LABELS = (
    "eks.amazonaws.com/capacityType",
    "node.kubernetes.io/lifecycle",
    "node-lifecycle",
    "lifecycle",
)
_ARCH_IN_NAME = {"amd64": re.compile("x86[_-]64|amd64"), "arm64": re.compile("arm64|aarch64")}


def offline_situation(
    config: Config, cluster: Cluster, catalog: Catalog, now: datetime
) -> Situation:
    """Returns the Situation for a plan that has no stack behind it.

    A node counts as Dunnage's if its pool is in the configuration, whoever launched it.
    """
    nodes = tuple(map(_as_ours, cluster.nodes))
    cluster = with_placeholders(replace(cluster, nodes=nodes), now)
    supply = {
        name: assumed_supply(node_class, catalog) for name, node_class in config.classes.items()
    }
    bare = Situation(now, cluster, config, catalog, Supply(supply))
    claims, others = [], 0
    for node in sorted(nodes, key=lambda node: node.name):
        if pool := config.pools.get(node.labels.get(labels.POOL, "")):
            claims.append(inferred_claim(bare, node, pool))
        elif not node.is_fargate:
            others += 1
    used = summed([{CLUSTER_NODES: others}, *(claim.charges for claim in claims)])
    return replace(bare, claims=tuple(claims), used=used)


def assumed_supply(node_class: NodeClass, catalog: Catalog) -> ClassSupply:
    """Returns what a class's selectors are assumed to find, with one subnet in each zone."""
    addresses = {term.id for term in node_class.address_terms}
    return ClassSupply(
        subnets=tuple(Subnet(_subnet_in(zone), zone) for zone in catalog.zones),
        images=tuple(Image("", _runs_on(term)) for term in node_class.image_terms),
        addresses=tuple(sorted(map(str, addresses))) if addresses and all(addresses) else None,
    )


def _as_ours(node: Node) -> Node:
    """Returns the node with an instance id, and our unregistered taint in place of Karpenter's."""
    taints = (UNREGISTERED if taint.key == _KARPENTERS_TAINT else taint for taint in node.taints)
    return replace(node, instance_id=node.instance_id or node.name, taints=tuple(taints))


def _subnet_in(zone: str) -> str:
    return f"subnet-in-{zone}"


def _runs_on(term: SelectorTerm) -> Requirements:
    """Returns the architecture that an image selector requires, if its name gives that away."""
    name = term.name or term.ssm_parameter or ""
    named = [arch for arch, sign in _ARCH_IN_NAME.items() if sign.search(name)]
    return Requirements.from_labels({labels.ARCH: named[0]}) if len(named) == 1 else UNCONSTRAINED


def capacity_type_of(node: Node) -> str:
    """Returns how a node is paid for, by Karpenter's label or by those of node groups."""
    is_spot = any(node.labels.get(key, "").lower() == "spot" for key in _LIFECYCLE_LABELS)
    return node.labels.get(labels.CAPACITY_TYPE, labels.SPOT if is_spot else labels.ON_DEMAND)


def inferred_claim(situation: Situation, node: Node, pool: Pool) -> Claim:
    """Returns the claim that a node would have in this pool. Its cost is 0 if it has no price."""
    catalog, node_class = situation.catalog, situation.config.classes[pool.node_class]
    type_name, zone = node.labels.get(labels.INSTANCE_TYPE, ""), node.labels.get(labels.ZONE, "")
    capacity_type = capacity_type_of(node)
    instance_type = catalog.types.get(type_name)
    disk_gib = math.ceil(node.capacity[STORAGE] / GIB)
    is_linux = node.labels.get(labels.OS, "linux") == "linux"  # as the catalog's prices are
    price = catalog.price(type_name, zone, capacity_type) if is_linux else None
    cost = price + _disk_cost(node_class, instance_type, disk_gib) if price and instance_type else 0
    subnet = _subnet_in(zone) if zone in catalog.zones else ""
    charges = node_charges(
        pool=pool.name,
        zone=zone,
        subnet=subnet,
        instance_type=instance_type,
        hourly_cost=cost,
        disk_gib=disk_gib,
        addresses=node_class.name if node_class.address_terms else "",
    ) | resource_charges(pool, node.capacity)
    if instance_type is None:
        charges |= {
            Cap(name, pool.name): node.capacity[name] for name in (CPU, MEMORY, *ACCELERATORS)
        }
    pods = situation.cluster.pods_on(node.name)
    arrivals = [pod.created_at for pod in pods if not pod.belongs_to_node]
    state = _state(node, pool, situation.now)
    leaving = Departure(Reason.REQUESTED, "it is being removed", situation.now)
    return Claim(
        id=node.name,
        pool=pool.name,
        node_class=node_class.name,
        state=state,
        created_at=_created_at(node, pool, situation.now),
        quiet_since=max([node.created_at, *arrivals]),
        zone=zone,
        subnet=subnet,
        capacity_type=capacity_type,
        instance_type=type_name,
        hourly_cost=cost,
        disk_gib=disk_gib,
        allocatable=node.allocatable,
        charges=charges,
        instance_id=node.instance_id,
        node=node.name,
        leaving=leaving if state is State.DRAINING else None,
    )


def _created_at(node: Node, pool: Pool, now: datetime) -> datetime:
    """Returns when a node was created. One without a time is neither expired nor new."""
    if node.created_at != EPOCH:
        return node.created_at
    return now - min(timedelta(days=1), (pool.expire_after or timedelta.max) / 2)


def _state(node: Node, pool: Pool, now: datetime) -> State:
    if node.deleting or any(taint.key == DISRUPTED.key for taint in node.taints):
        return State.DRAINING
    passing = TRANSIENT_KEYS | {taint.key for taint in pool.startup_taints}
    is_waiting = not node.ready or any(taint.key in passing for taint in node.taints)
    is_young = now - node.created_at < _STARTS_WITHIN
    return State.REGISTERED if is_waiting and is_young else State.READY


def _disk_cost(node_class: NodeClass, instance_type: InstanceType, gib: int) -> float:
    """Returns the hourly cost of the class's disk, scaled up if the node's is larger."""
    disk = size_disk(node_class, instance_type, 0)
    if disk is None:
        return 0.0
    growth = 1 if disk.instance_store else max(1, gib / max(1, disk.filesystem_gib))
    return disk.hourly_cost * growth
