"""Beside a Karpenter, no pod is bought for twice, and none is left to no one."""

import pytest

from dunnage.ledger.status import read_status
from dunnage.model import labels
from dunnage_sandbox import manifests as m
from tests.controllers.worlds import ZONE_A, ZONE_B, told, world_of

TYPES = ("m5.large", "m5.xlarge", "m5.4xlarge", "g5.xlarge")
SMALL = {labels.INSTANCE_TYPE: ["m5.large", "m5.xlarge"], labels.ZONE: [ZONE_A]}
ROLE = "node-role.kubernetes.io/ci"
NODE_CLAIM = {"kind": "NodeClaim", "metadata": {"name": "x7", "labels": {labels.POOL: "theirs"}}}
FULL = {"resources": {"cpu": "7", "nodes": "2"}}


def beside_karpenter(*objects, ours="handed-over", status=None, **spec):
    pool = m.node_pool(ours)
    pool["spec"]["template"]["metadata"] = {"labels": {ROLE: ""}}
    world = world_of(pool, types=TYPES)
    theirs = m.node_pool("theirs", allowed=SMALL, **spec) | {"status": status or {}}
    world.cluster.apply(theirs, *objects)
    return world


def buys_within(world, seconds):
    return world.run_until(lambda: bool(world.ec2.machines), within=seconds)


def requesting(resource):
    pod = m.pod("web")
    pod["spec"]["containers"][0]["resources"]["requests"][resource] = "1"
    return pod


BEYOND_KARPENTER = {
    "a GPU": [requesting("nvidia.com/gpu")],
    "a size": [m.pod("web", cpu="6")],
    "a size beside the daemons": [m.pod("web", cpu="3800m"), m.daemon_set("agent", cpu="200m")],
    "a label of a type": [m.pod("web", nodeSelector={labels.INSTANCE_PREFIX + "family": "g5"})],
    "a label of a pool": [m.pod("web", nodeSelector={ROLE: ""})],
    "a zone": [m.pod("web", nodeSelector={"failure-domain.beta.kubernetes.io/zone": ZONE_B})],
}


@pytest.mark.parametrize("need", BEYOND_KARPENTER)
def test_a_pod_that_karpenters_pool_cannot_serve_is_bought_for_at_once(need):
    assert buys_within(beside_karpenter(*BEYOND_KARPENTER[need]), 70)


@pytest.mark.parametrize(
    "pool",
    [
        {"status": {"conditions": [{"type": "Ready", "status": "False"}]}},
        {"status": FULL, "limits": {"cpu": "8"}},
        {"status": FULL, "limits": {"nodes": "2"}},
    ],
)
def test_no_pod_is_left_to_a_pool_that_is_broken_or_full(pool):
    assert buys_within(beside_karpenter(m.pod("web"), **pool), 70)


def test_the_limits_of_a_pool_that_is_not_handed_over_are_not_spent_a_second_time():
    world = beside_karpenter(m.pod("web"), ours="theirs", status=FULL, limits={"cpu": "8"})
    assert not buys_within(world, 1000)
    assert "theirs, which has reached its limits" in told(world, "NoMatchingPool")["web"]


def test_each_pod_that_karpenter_does_not_serve_becomes_ours_after_five_minutes():
    world = beside_karpenter(m.deployment("web", 1, cpu="3"), status=FULL, limits={"cpu": "11"})
    assert not buys_within(world, 280)
    assert list(told(world, "NoMatchingPool").values()) == ["it is left to Karpenter's pool theirs"]
    world.cluster.apply(m.deployment("web", 2, cpu="3"))
    world.run(120)
    assert [machine.instance_type for machine in world.ec2.live()] == ["m5.xlarge"]


@pytest.mark.parametrize("limit", ["0", "100"])
def test_a_stuck_node_claim_is_named_and_holds_pods_for_fifteen_minutes_at_most(limit):
    world = beside_karpenter(NODE_CLAIM, limits={"cpu": limit})
    world.run(400)
    world.cluster.apply(m.pod("web"))
    assert not buys_within(world, 480)
    assert not read_status(world.table).notes
    assert buys_within(world, 100)
    world.run(10)
    (note,) = read_status(world.table).notes
    assert "NodeClaim x7 of pool theirs has not initialised in 15 minutes" in note
