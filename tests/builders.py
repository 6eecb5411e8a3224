"""Small, valid values for tests. Keyword arguments that a builder does not name go to the value."""

import dataclasses
from datetime import UTC, datetime, timedelta

from dunnage.model import labels as keys
from dunnage.model.caps import node_charges, summed
from dunnage.model.catalog import Catalog, InstanceType, Offering
from dunnage.model.claims import Claim, State
from dunnage.model.cluster import Cluster
from dunnage.model.configuration import Config, Settings
from dunnage.model.constraints import Affinity, PodSelector, Spread
from dunnage.model.node_classes import NodeClass
from dunnage.model.nodes import Node
from dunnage.model.pods import Pod, PodShape
from dunnage.model.pools import Limits, Pool, node_labels
from dunnage.model.requirements import Requirements, ValueSet
from dunnage.model.resources import CPU, MEMORY, NVIDIA_GPU, PODS, STORAGE, Resources
from dunnage.model.situation import Situation
from dunnage.model.supply import ClassSupply, Subnet, Supply

NOW = datetime(2026, 8, 3, 12, tzinfo=UTC)
ZONES = ZONE_A, ZONE_B, ZONE_C = ("us-east-1a", "us-east-1b", "us-east-1c")
_SHAPE_FIELDS = {field.name for field in dataclasses.fields(PodShape)}


def resources(cpu=0, memory=0, storage=0, pods=0, gpus=0, extended=None):
    named = {CPU: cpu, MEMORY: memory, STORAGE: storage, PODS: pods, NVIDIA_GPU: gpus}
    return Resources.parse(named | (extended or {}))


def requires(*terms):
    """Returns requirements: `requires((ZONE, "In", ZONE_A, ZONE_B), ("team", "Exists"))`."""
    return Requirements.of(
        (key, ValueSet.of(operator, map(str, values))) for key, operator, *values in terms
    )


def selector(namespace="default", **labels):
    return PodSelector(Requirements.from_labels(labels), frozenset({namespace}))


def spread(key, app, **fields):
    return Spread(key, selector(app=app), **fields)


def affinity(key, app, **fields):
    return Affinity(key, selector(app=app), **fields)


def instance_type(name, vcpus, memory_gib, *, arch="amd64", gpus=0, **fields):
    family, size = name.split(".")
    described = {
        "family": family,
        "size": size,
        "category": family[0],
        "generation": family[1],
        "cpu": vcpus,
        "memory": round(memory_gib * 1024),
    } | ({"gpu-count": gpus, "gpu-manufacturer": "nvidia"} if gpus else {})
    interfaces, addresses = (3, 10) if vcpus <= 2 else (4, 15) if vcpus <= 8 else (8, 30)
    defaults = {
        "labels": {keys.INSTANCE_PREFIX + key: str(value) for key, value in described.items()},
        "extended": resources(gpus=gpus),
        "interfaces": interfaces,
        "addresses_per_interface": addresses,
    }
    return InstanceType(name, vcpus, round(memory_gib * 1024), arch, **defaults | fields)


def catalog(prices=None, zones=ZONES, spot_share=0.4):
    """Returns a catalog in which `prices` gives each type's on-demand price in every zone."""
    prices = prices or PRICES
    return Catalog(
        region="us-east-1",
        priced_at="2026-07-20",
        zones={zone: f"use1-az{number}" for number, zone in enumerate(zones, 1)},
        types={kind.name: kind for kind in prices},
        offerings={
            (kind.name, zone): Offering(price, spot_share and round(price * spot_share, 5))
            for kind, price in prices.items()
            for zone in zones
        },
    )


PRICES = {
    instance_type("c5.large", 2, 4): 0.085,
    instance_type("c5.xlarge", 4, 8): 0.17,
    instance_type("c5.4xlarge", 16, 32): 0.68,
    instance_type("m5.large", 2, 8): 0.096,
    instance_type("m5.xlarge", 4, 16): 0.192,
    instance_type("m5.2xlarge", 8, 32): 0.384,
    instance_type("m5.4xlarge", 16, 64): 0.768,
    instance_type("m5.8xlarge", 32, 128): 1.536,
    instance_type("r5.xlarge", 4, 32): 0.252,
    instance_type("g5.xlarge", 4, 16, gpus=1): 1.006,
}
CATALOG = catalog()


def pod(name="web-0", cpu="1", memory="1Gi", *, storage=0, gpus=0, extended=None, **fields):
    """Returns a pod that is pending, unless `node` names where it runs.

    It also takes the fields of PodShape, `app` for a label, and `node_selector` as a mapping.
    """
    if app := fields.pop("app", None):
        fields["labels"] = {"app": app} | fields.get("labels", {})
    if wanted := fields.pop("node_selector", None):
        fields["node_terms"] = (Requirements.from_labels(wanted),)
    shape = PodShape(
        resources(cpu, memory, storage, 1, gpus, extended),
        **{key: fields.pop(key) for key in _SHAPE_FIELDS & set(fields)},
    )
    running = fields.get("node") is not None
    defaults = {
        "namespace": "default",
        "shape": shape,
        "uid": f"uid-{name}",
        "pending": not running,
        "ready": running,
        "owner_kind": "ReplicaSet",
        "created_at": NOW - timedelta(minutes=1),
    }
    return Pod(name=name, **defaults | fields)


def pods(count, name="web", cpu="1", memory="1Gi", **fields):
    """Returns replicas `<name>-0` and up, of one shape, labelled `app: <name>`."""
    first = pod(name, cpu, memory, **{"app": name} | fields)
    return [
        dataclasses.replace(first, name=f"{name}-{index}", uid=f"uid-{name}-{index}")
        for index in range(count)
    ]


def daemon(name="agent", cpu="100m", memory="128Mi", **fields):
    return pod(name, cpu, memory, **{"owner_kind": "DaemonSet", "pending": False} | fields)


def node_class(name="default", **fields):
    return NodeClass(name, **{"digest": f"class-{name}", "role": "nodes"} | fields)


def pool(name="default", *terms, capacity_types=(keys.ON_DEMAND,), nodes=None, **fields):
    """Returns a pool. `terms` are as for `requires`, and `nodes` is a cap."""
    defaults = {
        "node_class": "default",
        "digest": f"pool-{name}",
        "requirements": requires((keys.CAPACITY_TYPE, "In", *capacity_types), *terms),
        "limits": Limits() if nodes is None else Limits({"nodes": nodes}),
    }
    return Pool(name, **defaults | fields)


def subnet_of(zone):
    return f"subnet-{zone[-1]}"


def class_supply(zones=ZONES, **fields):
    subnets = tuple(Subnet(subnet_of(zone), zone) for zone in zones)
    return ClassSupply(**{"subnets": subnets} | fields)


def node(name="node-1", kind="m5.xlarge", zone=ZONE_A, *, pool="default", labels=None, **fields):
    """Returns a ready node of a type in CATALOG. With `pool=None` it belongs to no pool."""
    made = CATALOG.types[kind]
    capacity_type = fields.pop("capacity_type", keys.ON_DEMAND)
    known = node_labels(Pool(pool or "", "default"), CATALOG, made, zone, capacity_type)
    if pool is None:
        del known[keys.POOL], known[keys.NODE_CLASS]
    slots = made.interfaces * (made.addresses_per_interface - 1) + 2
    memory = f"{int(made.memory_mib * 0.925) - 355 - 11 * slots}Mi"
    defaults = {
        "allocatable": resources(f"{made.vcpus * 1000 - 100}m", memory, "17Gi", slots)
        + made.extended,
        "capacity": resources(made.vcpus, f"{made.memory_mib}Mi", "20Gi", slots) + made.extended,
        "instance_id": f"i-{name}",
        "uid": f"uid-{name}",
        "created_at": NOW - timedelta(hours=1),
        "ready_changed_at": NOW - timedelta(hours=1),
    }
    return Node(name, known | {keys.HOSTNAME: name} | (labels or {}), **defaults | fields)


def claim(of, state=State.READY, **fields):
    """Returns the claim behind a node from `node`. Pass `node=None` for one that has not joined."""
    kind, zone, owner = (of.labels[key] for key in (keys.INSTANCE_TYPE, keys.ZONE, keys.POOL))
    capacity_type = of.labels[keys.CAPACITY_TYPE]
    cost = fields.get("hourly_cost", CATALOG.price(kind, zone, capacity_type) + 20 * 0.08 / 730)
    defaults = {
        "id": f"claim-{of.name}",
        "pool": owner,
        "node_class": "default",
        "created_at": of.created_at,
        "zone": zone,
        "subnet": subnet_of(zone),
        "capacity_type": capacity_type,
        "instance_type": kind,
        "hourly_cost": cost,
        "disk_gib": 20,
        "allocatable": of.allocatable,
        "charges": node_charges(
            pool=owner,
            zone=zone,
            subnet=subnet_of(zone),
            instance_type=CATALOG.types[kind],
            hourly_cost=cost,
            disk_gib=20,
        ),
        "instance_id": of.instance_id,
        "node": of.name,
        "launched_at": of.created_at,
        "ready_at": of.created_at if state is State.READY else None,
        "quiet_since": of.created_at,
    }
    return Claim(state=state, **defaults | fields)


def claims_for(plan, prefix="claim"):
    """Returns a plan's launches as claims with no `demand`, before their nodes join."""
    return [
        Claim(
            id=f"{prefix}-{number}",
            pool=launch.pool,
            node_class=launch.node.labels[keys.NODE_CLASS],
            state=State.LAUNCHED,
            created_at=NOW,
            zone=launch.zone,
            subnet=launch.subnet,
            capacity_type=launch.capacity_type,
            instance_type=launch.planned.instance_type.name,
            hourly_cost=launch.planned.hourly_cost,
            disk_gib=launch.planned.disk.filesystem_gib,
            allocatable=launch.planned.allocatable,
            charges=launch.charges,
            labels=launch.labels,
            bought_for=summed({member.shape.digest: 1} for member in launch.pods),
            reservation=launch.reservation,
        )
        for number, launch in enumerate(plan.launches)
    ]


def situation(pods=(), *, pools=None, classes=None, nodes=(), claims=(), **fields):
    """Returns a situation whose counters sum its claims.

    By default it has one pool and class named `default`, and a subnet in each zone. It also takes
    `settings`, and the other fields of Cluster.
    """
    pools = [pool()] if pools is None else pools
    classes = [node_class()] if classes is None else classes
    rest = {field.name for field in dataclasses.fields(Cluster)} & set(fields)
    cluster = Cluster(tuple(nodes), tuple(pods), **{key: fields.pop(key) for key in rest})
    config = Config(
        {made.name: made for made in pools},
        {made.name: made for made in classes},
        fields.pop("settings", Settings()),
    )
    zones = tuple(fields.get("catalog", CATALOG).zones)
    defaults = {
        "now": NOW,
        "catalog": CATALOG,
        "supply": Supply({made.name: class_supply(zones) for made in classes}),
        "used": summed(held.charges for held in claims if held.state is not State.GONE),
    }
    return Situation(cluster=cluster, config=config, claims=tuple(claims), **defaults | fields)
