"""Draws the scenario that a seed stands for: pools, caps, workloads, incidents and faults."""

from dataclasses import dataclass
from functools import cache
from random import Random

from dunnage_sandbox import manifests
from dunnage_sandbox.account.account import Account, document_of
from dunnage_sandbox.timeline import Timeline
from tests.simulation.faults import CALL_FAULTS, EVENT_FAULTS
from tests.simulation.persistent_faults import PersistentFault, draw_faults

ZONES = ("us-east-1a", "us-east-1b")
# Each pod of `solo` needs a node to itself, so a node too many shows. `shared` consolidates.
TYPES = {
    "solo": ("m6a.large", "m6i.large"),
    "shared": ("c6a.large", "m6a.xlarge", "m6a.2xlarge"),
    "gpu": ("g4dn.xlarge",),
}
INCIDENTS = (
    "scale",
    "change caps",
    "drift",
    "capacity shortage",
    "stop",
    "terminate",
    "reclaim",
    "rebalance",
    "retire",
    "silent kubelet",
    "protect",
    "concurrent passes",
    "lambda outage",
    "pause",
    "drain",
)
LONGEST_LAG = 240
SHORT_SHARE = 0.75
LARGE_SHARE = 0.1
GUIDED_SHARE = 0.5


@dataclass(frozen=True)
class Size:
    """How much happens in a seed. Most are short, so that a soak tries more races for its time."""

    fault_seconds: float
    pools: tuple[tuple[str, ...], ...]  # to choose from
    incidents: tuple[int, int]  # the fewest and the most
    watcher_share: float
    wind_down_share: float


_ALONE = (("solo",), ("solo",), ("shared",))
SHORT = Size(150, (*_ALONE, ("shared",), ("gpu",)), (1, 3), 0.04, 0.05)
FULL = Size(600, (*_ALONE, ("solo", "shared"), ("shared", "gpu")), (2, 6), 0.1, 0.2)


@dataclass(frozen=True)
class FaultProfile:
    """The random faults of one seed. It has only some kinds, so that rare ones meet each other."""

    faults: tuple[str, ...]
    fleet_chance: float
    write_chance: float
    latency: float  # of a call, on average
    lag: float  # of DescribeInstances
    never_join_share: float  # the share of instances that never join
    has_lease: bool


@dataclass(frozen=True)
class Workload:
    """A Deployment, or a Job that may not be disrupted, whose pods select one pool."""

    name: str
    pool: str
    replicas: int
    cpu: float
    starts_at: float
    budget: int | None = None  # its PodDisruptionBudget's maxUnavailable
    protected_for: float | None = None  # a Job that may not be disrupted, and runs this long
    has_volume: bool = False

    def manifests(self):
        pods = {
            "cpu": str(self.cpu),
            "alone": self.pool == "solo",
            "nodeSelector": {"karpenter.sh/nodepool": self.pool},
            "requests": {"nvidia.com/gpu": "1"} if self.pool == "gpu" else {},
        }
        if self.has_volume:
            yield from manifests.ebs_volume(self.name)
            pods["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": self.name}}]
        if self.budget is not None:
            yield manifests.pod_budget(self.name, maxUnavailable=self.budget)
        if self.protected_for:
            pods |= {"protected": True, "runs_for": self.protected_for}
            yield manifests.job(self.name, self.replicas, **pods)
        else:
            yield manifests.deployment(self.name, self.replicas, **pods)


@dataclass(frozen=True)
class Scenario:
    """Everything that is decided about a run before it starts."""

    seed: int
    profile: FaultProfile
    capacity_types: dict[str, tuple[str, ...]]  # by pool
    limits: dict[str, dict]  # by pool, and "" for the cluster
    workloads: tuple[Workload, ...]
    fault_seconds: float  # how long incidents and call faults go on
    incidents: tuple[tuple[float, str], ...]
    expire_after: str
    addresses: int  # Elastic IPs for the class of pool `solo`; 0 for none
    has_watcher: bool
    winds_down: bool  # whether every workload is deleted at the end
    persistent_faults: tuple[PersistentFault, ...]
    list_seconds: float | None  # to list all the pods of a cluster that looks large; else None
    surge: int = 0  # added to each cap on nodes, for replacements
    is_guided: bool = False

    def with_surge(self, limits):
        """Returns the limits by pool, with the surge on top of each cap that allows a node."""
        return {
            pool: own | {"nodes": own["nodes"] + self.surge, "surge": self.surge}
            if self.surge and own.get("nodes")
            else own
            for pool, own in limits.items()
        }

    def documents(self, limits, revision=0):
        """Yields the configuration. Another revision makes every node drift."""
        placement = "Guided" if self.is_guided else "Scheduler"
        yield manifests.settings(limits=limits[""], placement=placement)
        for pool, capacity_types in self.capacity_types.items():
            addressed = pool == "solo" and self.addresses
            terms = {"elasticIPSelectorTerms": [{"tags": {"use": "nodes"}}]} if addressed else {}
            yield manifests.node_class(pool, userData=f"#!/bin/sh\necho {revision}\n", **terms)
            yield manifests.node_pool(
                pool,
                class_name=pool,
                allowed={
                    "node.kubernetes.io/instance-type": TYPES[pool],
                    "karpenter.sh/capacity-type": capacity_types,
                },
                node={"expireAfter": self.expire_after},
                limits=limits[pool],
                disruption={
                    "consolidationPolicy": "WhenEmpty" + "OrUnderutilized" * (pool == "shared"),
                    "consolidateAfter": "30s",
                    "budgets": [{"nodes": "50%"}],
                },
            )


@cache
def catalog():
    whole = document_of({name for types in TYPES.values() for name in types})
    return whole | {
        "zones": [zone for zone in whole["zones"] if zone["name"] in ZONES],
        "offerings": [offer for offer in whole["offerings"] if offer["zone"] in ZONES],
    }


@cache
def subnets():
    """Returns the ids of the subnets, which are the same in every new account."""
    return list(Account(Timeline(), catalog()).network.subnets)


def draw(seed, size=None):
    """Returns a seed's scenario, of the given size or else of one that the seed decides."""
    random, settings = Random(seed), Random(f"settings {seed}")
    size = size or (SHORT if random.random() < SHORT_SHARE else FULL)
    fault_seconds, pools = size.fault_seconds, random.choice(size.pools)
    kinds = ["scale", *random.sample(INCIDENTS, 4)]
    incidents = [
        (random.uniform(0, fault_seconds), random.choice(kinds))
        for _ in range(random.randint(*size.incidents))
    ]
    bought_as = (("on-demand",), ("spot", "on-demand"))
    return Scenario(
        seed=seed,
        profile=_profile(random),
        capacity_types={pool: random.choice(bought_as) for pool in pools},
        limits=draw_limits(random, pools),
        workloads=tuple(
            workload for pool in pools for workload in _workloads(random, pool, fault_seconds)
        ),
        fault_seconds=fault_seconds,
        incidents=tuple(sorted(incidents)),
        expire_after="8m" if random.random() < 0.1 else "Never",
        addresses=random.randint(1, 3) if "solo" in pools and random.random() < 0.15 else 0,
        has_watcher=random.random() < size.watcher_share,
        winds_down=random.random() < size.wind_down_share,
        persistent_faults=draw_faults(random, {pool: TYPES[pool] for pool in pools}, ZONES),
        list_seconds=random.choice((1, 20, 70)) if random.random() < LARGE_SHARE else None,
        surge=settings.choice((0, 0, 1, 2)),
        is_guided=settings.random() < GUIDED_SHARE,
    )


def draw_limits(random, pools):
    def sample(chance, choices):
        return {
            name: random.choice(values)
            for name, values in choices.items()
            if random.random() < chance
        }

    cluster = {
        "nodes": range(1, 6),
        "hourlyCost": (0.25, 0.45, 0.9),
        "nodesPerZone": (1, 2, {ZONES[0]: 1}),
        "nodesPerSubnet": [{subnet: most} for subnet in subnets() for most in (0, 1, 2)],
    }
    limits = {"": sample(0.15, cluster)}
    for pool in pools:
        own = {
            "cpu": ("4", "6", "12"),
            "memory": ("16Gi", "40Gi"),
            "hourlyCost": (0.2, 0.35, 0.6),
            "nodesPerZone": (1, 2),
        }
        limits[pool] = sample(0.1, own) | sample(0.5, {"nodes": (0, 1, 2, 2, 3, 3, 4)})
        if pool == "gpu":
            limits[pool] |= sample(0.7, {"nvidia.com/gpu": (1, 2)})
    return limits


def _profile(random):
    return FaultProfile(
        faults=(
            *random.sample(CALL_FAULTS, random.choice((2, 3, 4, len(CALL_FAULTS)))),
            *random.sample(EVENT_FAULTS, random.randint(0, len(EVENT_FAULTS))),
        ),
        fleet_chance=random.choice((0.3, 0.6, 0.8)),
        write_chance=random.choice((0.01, 0.04, 0.12)),
        latency=random.choice((0.02, 0.3)),
        lag=random.choice((0, 20, 130, LONGEST_LAG)),
        never_join_share=0.2 if random.random() < 0.1 else 0,
        has_lease=random.random() < 0.85,
    )


def _workloads(random, pool, fault_seconds):
    def workload(name, replicas, cpu, **more):
        starts_at = random.choice((0, 0, random.uniform(0, fault_seconds / 2)))
        return Workload(f"{pool}-{name}", pool, replicas, cpu, starts_at, **more)

    budget = random.choice((None, 1, 2))
    if pool != "shared":
        yield workload("app", random.randint(1, 4), 1, budget=budget)
        return
    yield workload("web", random.randint(1, 6), random.choice((0.5, 1.5, 3)), budget=budget)
    if random.random() < 0.5:
        yield workload("job", random.randint(1, 2), 1, protected_for=random.uniform(200, 800))
    if random.random() < 0.3:
        yield workload("db", 1, 0.5, has_volume=True)
