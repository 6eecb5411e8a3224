"""Makes a world with a large cluster in it, without launching its nodes one by one.

The real handlers launch one node in each zone. The rest are copies of those: instance, Node and
ledger row. The pods are laid out as in `benchmarks.reading`, so that every node is full.
"""

import gc
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from benchmarks.latency.indexed import IndexedCluster
from benchmarks.reading.server import DAEMONS, INSTANCE_TYPE, MILLICORES, REPLICAS
from benchmarks.setting import catalog_document
from dunnage.kube.transport import Json
from dunnage.ledger.ledger import Ledger
from dunnage.ledger.nodes import Nodes
from dunnage.model import labels
from dunnage.model.claims import Claim, State
from dunnage_sandbox import manifests
from dunnage_sandbox.account.account import Account
from dunnage_sandbox.cluster.store import merged
from dunnage_sandbox.cpu_time import CpuCosts
from dunnage_sandbox.delays import Delays
from dunnage_sandbox.joining import Boot
from dunnage_sandbox.timeline import Timeline
from dunnage_sandbox.world import World

ZONES = ("us-east-1a", "us-east-1b", "us-east-1c")
_SPOT_SHARE = 0.4
_POOL = manifests.node_pool(
    allowed={
        labels.ARCH: ["amd64"],
        labels.ZONE: ZONES,
        labels.CAPACITY_TYPE: [labels.SPOT, labels.ON_DEMAND],
        f"{labels.INSTANCE_PREFIX}category": ["c", "m", "r"],
    },
    instanceRequirements={"cpu": {"max": 16}},
    disruption={"consolidateAfter": "1m"},
)


def catalog_with_spot() -> Json:
    """Returns the benchmarks' catalog. Where it has no spot price, one is assumed."""
    document = catalog_document()
    offerings = [
        {"spot": offer["onDemand"] * _SPOT_SHARE} | offer for offer in document["offerings"]
    ]
    return document | {"offerings": offerings}


def deployment(
    app: str, replicas: int, *, is_spread: bool = False, alone: bool = False, **pods: Any
) -> Json:
    """Returns a Deployment that may spread over zones, and may keep to one pod a node."""
    if is_spread:
        pods["topologySpreadConstraints"] = [
            {
                "topologyKey": labels.ZONE,
                "maxSkew": 1,
                "whenUnsatisfiable": "DoNotSchedule",
                "labelSelector": {"matchLabels": {"app": app}},
            }
        ]
    return manifests.deployment(app, replicas, alone=alone, **pods)


def world_of(
    nodes: int, catalog: Mapping[str, Any] | None, delays: Delays, cpu: CpuCosts | None
) -> World:
    """Returns a configured world with this many full spot nodes: none, or at least three."""
    clock = Timeline()
    world = World(
        clock, Account(clock, catalog), delays=delays, cpu=cpu, cluster=IndexedCluster(clock)
    )
    world.configure([_POOL, manifests.node_class(), manifests.settings(placement="Guided")])
    everywhere = {"cpu": "120m", "memory": "360Mi", "tolerations": [{"operator": "Exists"}]}
    world.cluster.apply(*(manifests.daemon_set(name, **everywhere) for name in DAEMONS))
    if nodes:
        originals = _launch_originals(world)
        _wait_for_idle_reconciler(world)
        for zone in ZONES:
            world.cluster.scale(f"default/{zone}", 0)
        _fill(world, [claim.node or "" for claim in originals] + _copy(world, originals, nodes))
    # Or the functions would be charged for the collector's walks over the sandbox's objects.
    gc.collect()
    gc.freeze()
    return world


def _launch_originals(world: World) -> list[Claim]:
    for zone in ZONES:
        selector = {
            labels.ZONE: zone,
            labels.INSTANCE_TYPE: INSTANCE_TYPE,
            labels.CAPACITY_TYPE: labels.SPOT,
        }
        world.cluster.apply(deployment(zone, 1, cpu="10m", memory="10Mi", nodeSelector=selector))
    for _ in range(60):
        world.run(10)
        claims = Nodes(world.table).live()
        if sum(c.state is State.READY and not c.is_awaited for c in claims) == len(ZONES):
            return sorted(claims, key=lambda claim: claim.zone)
    raise RuntimeError("the first nodes did not become ready")


def _wait_for_idle_reconciler(world: World) -> None:
    def is_idle() -> bool:
        invocations = world.lambdas.invocations
        return all(i.ended is not None for i in invocations if i.function == "reconciler")

    world.run_until(is_idle)


def _copy(world: World, originals: list[Claim], nodes: int) -> list[str]:
    """Adds copies of the original nodes until there are `nodes`, and returns their names."""
    ec2, store, ledger = world.ec2, world.cluster.store, Ledger(world.table)
    lag, boot, names = ec2.lag, world.kubelets.boot, []
    copies: set[str] = set()
    ec2.lag, ec2.pending_seconds, pending_seconds = lambda _: 0, 0, ec2.pending_seconds
    world.kubelets.boot = lambda m: Boot(joins_after=None) if m.id in copies else boot(m)
    for number in range(len(originals), nodes):
        claim = originals[number % len(originals)]
        original = ec2.machines[claim.instance_id or ""]
        machine = ec2.launch(
            INSTANCE_TYPE, original.subnet, original.template, original.tags, labels.SPOT
        )
        copies.add(machine.id)
        names.append(machine.name)
        identity = {
            "metadata": {"name": machine.name, "labels": {labels.HOSTNAME: machine.name}},
            "spec": {"providerID": f"aws:///{machine.zone}/{machine.id}"},
        }
        store.put(merged(store["nodes"][original.name], identity))
        drivers = [{"name": "ebs.csi.aws.com", "allocatable": {"count": 25}}]
        store.put(
            {"kind": "CSINode", "metadata": {"name": machine.name}, "spec": {"drivers": drivers}}
        )
        ledger.adopt(
            replace(
                claim,
                id=f"{claim.id}-{number}",
                instance_id=machine.id,
                node=machine.name,
                revision=0,
            )
        )
    ec2.lag, ec2.pending_seconds = lag, pending_seconds
    return names


def _fill(world: World, node_names: list[str]) -> None:
    """Gives each run of nodes a Deployment for each pod slot, with a replica on each node."""
    cluster, since = world.cluster, world.cluster.store.timestamp()
    conditions = [
        {"type": name, "status": "True", "lastTransitionTime": since}
        for name in ("PodScheduled", "Ready")
    ]
    status = {"phase": "Running", "startTime": since, "conditions": conditions}
    for start in range(0, len(node_names), REPLICAS):
        hosts = node_names[start : start + REPLICAS]
        for slot, millicores in enumerate(MILLICORES, len(DAEMONS)):
            app = f"app-{start // REPLICAS}-{slot}"
            sizes = {"cpu": f"{millicores}m", "memory": f"{millicores * 3}Mi"}
            cluster.apply(
                deployment(app, len(hosts), is_spread=slot % 4 == 0, alone=slot % 9 == 0, **sizes)
            )
            if slot < len(DAEMONS) + 3:
                cluster.apply(manifests.pod_budget(app, maxUnavailable=1))
            stored = cluster.store["deployments"][f"default/{app}"]
            template = stored["spec"]["template"]
            uid = stored["metadata"]["uid"]
            owners = [{"kind": "ReplicaSet", "name": app, "uid": uid, "controller": True}]
            for number, host in enumerate(hosts):
                own = {
                    "name": f"{app}-s{number}",
                    "namespace": "default",
                    "ownerReferences": owners,
                }
                cluster.store.put(
                    {
                        "kind": "Pod",
                        "metadata": template["metadata"] | own,
                        "spec": template["spec"] | {"nodeName": host},
                        "status": status,
                    }
                )
