"""`limits.surge` keeps slots for replacements. Every count of instances is EC2's own."""

import pytest

from dunnage.config.faults import InvalidConfig
from dunnage.config.loader import load_config
from dunnage.model.claims import Reason
from dunnage_sandbox import manifests as m
from tests.controllers.removal.stages import MINUTE, kinds, least_serving, pool, reasons, settled
from tests.controllers.worlds import configure, peak, runs_all, told, world_of

LIMITS = {"nodes": 4, "surge": 1}
CHANGED_CLASS = m.node_class(userData="#!/bin/sh\necho changed\n")
SCOPES = {
    "pool": lambda *types: [pool(*types, limits=LIMITS)],
    "cluster": lambda *types: [pool(*types), m.settings(limits=LIMITS)],
}


@pytest.mark.parametrize("scope", SCOPES)
def test_waiting_pods_never_take_the_surge(scope):
    world = world_of(*SCOPES[scope]("m5.large"))
    most = peak(world)
    world.cluster.apply(m.deployment("web", 6, alone=True))
    world.run(10 * MINUTE)
    assert (most, len(world.cluster.pending)) == ([3], 3)
    assert "3 of 3 nodes; limits.surge keeps 1 more" in str(told(world, "CapReached"))


@pytest.mark.parametrize("scope", SCOPES)
def test_a_full_pool_replaces_its_nodes_before_it_drains_them(scope):
    documents = SCOPES[scope]("m5.large")
    world = world_of(*documents)
    world.cluster.apply(m.deployment("web", 3, alone=True))
    assert runs_all(world)
    old, most = {machine.id for machine in world.ec2.live()}, peak(world)
    configure(world, *documents, CHANGED_CLASS)
    instances_at_eviction = []

    def count_instances(call, send):
        if call.operation == "POST" and call.arguments["path"].endswith("/eviction"):
            instances_at_eviction.append(len(world.ec2.live()))
        return send()

    world.gates.append(count_instances)
    world.run(30 * MINUTE)
    assert not old & {machine.id for machine in world.ec2.live()}
    assert (instances_at_eviction, most, len(world.ec2.live())) == ([4, 4, 4], [4], 3)


def test_a_node_grows_through_the_surge_although_its_pods_may_not_all_be_down():
    world = settled(
        pool("m5.xlarge", limits=LIMITS),
        m.deployment("web", 9, cpu="1250m"),
        m.pod_budget("web", minAvailable=8),
    )
    most, least = peak(world), least_serving(world)
    configure(world, pool("m5.xlarge", "m5.2xlarge", limits=LIMITS))
    world.cluster.scale("default/web", 12)
    assert runs_all(world, within=15 * MINUTE)
    world.run(10 * MINUTE)
    assert kinds(world) == ["m5.2xlarge", "m5.xlarge", "m5.xlarge"]
    assert (most, list(reasons(world).values())) == ([4], [Reason.GROW_AT_CAP])
    assert least[0] >= 8


def test_a_replacement_leaves_the_ordinary_slots_to_pods():
    documents = SCOPES["pool"]("m5.large")
    world = world_of(*documents)
    world.cluster.apply(m.deployment("web", 2, alone=True))
    assert runs_all(world)
    configure(world, *documents, CHANGED_CLASS)
    assert world.run_until(lambda: len(world.ec2.live()) == 3)
    world.cluster.apply(m.deployment("more", 2, cpu="1500m"))
    world.lambdas.invoke("reconciler")
    world.run(5)
    assert len(world.ec2.live()) == 4


def test_the_surge_eases_no_other_cap():
    documents = [pool("m5.large", limits=LIMITS | {"cpu": 6})]
    world = world_of(*documents)
    world.cluster.apply(m.deployment("web", 3, alone=True))
    assert runs_all(world)
    most = peak(world)
    configure(world, *documents, CHANGED_CLASS)
    world.run(30 * MINUTE)
    assert (most, len(world.ec2.machines)) == ([3], 6)


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"surge": 1}, "limits.nodes, which is not set"),
        ({"nodes": 2, "surge": 2}, "must be less than limits.nodes"),
        ({"nodes": 2, "surge": -1}, "must not be negative"),
    ],
)
def test_a_surge_that_is_no_part_of_a_cap_is_refused(limits, message):
    with pytest.raises(InvalidConfig, match=message):
        load_config([pool(limits=limits), m.node_class()])
