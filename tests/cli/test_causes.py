"""What `explain` and `plan` give as the cause for a pod that gets no node."""

import pytest

from dunnage.model.labels import INSTANCE_TYPE
from dunnage_sandbox import manifests as m
from dunnage_sandbox.account.fleet import TypePolicy
from dunnage_sandbox.joining import Boot
from tests.cli.running import configure
from tests.controllers.worlds import world_of

GPU = {"nvidia.com/gpu": "1"}


@pytest.fixture
def world():
    return world_of(types=("m5.large", "g5.xlarge"))


def pause(world, dunnage):
    dunnage("pause", "launches")


def end_every_node(world, _):
    world.kubelets.boot = lambda machine: world.ec2.end(machine.id) or Boot()


def deny(world, _):
    world.account.fleet.policy = TypePolicy(denied=["*"])


def deny_whole_requests(world, _):
    world.account.fleet.policy = TypePolicy(denied=["*"], manner="refuse")


def select_no_subnet(world, _):
    world.configure([m.node_pool(), m.node_class(subnetSelectorTerms=[{"id": "subnet-0dead"}])])


def sell_out(world, _):
    world.account.market.limit(0)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (pause, "LaunchesPaused"),
        (end_every_node, "BreakerOpen"),
        (deny, "DeniedByPolicy"),
        (deny_whole_requests, "DeniedByPolicy"),
        (select_no_subnet, "ClassUnusable"),
        (sell_out, "NoCapacity"),
    ],
)
def test_each_holdup_has_its_own_cause_beside_the_reason(world, dunnage, spoil, cause):
    configure(world)
    spoil(world, dunnage)
    world.cluster.apply(m.deployment("web", 6, alone=True))
    world.run(130)
    world.cluster.apply(m.pod("late", cpu="1500m"))
    world.run(1)

    explained = dunnage("explain", "late", "-o", "json").json
    planned = dunnage("plan", "--live", "-o", "json").json["unplaced"]

    assert (explained["verdict"], explained["cause"]) == ("NoCapacity", cause)
    assert ("NoCapacity", cause) in {(pod["reason"], pod["cause"]) for pod in planned}
    assert f"gets no node ({cause})" in dunnage("explain", "late").out
    assert cause in dunnage("plan", "--live").out


@pytest.mark.parametrize("selector", [{}, {INSTANCE_TYPE: "g5.xlarge"}], ids=["bare", "selecting"])
def test_a_gpu_pod_is_told_of_the_taint_on_the_only_gpu_pool(world, dunnage, selector):
    taint = {"key": "nvidia.com/gpu", "effect": "NoSchedule"}
    gpus = m.node_pool("gpus", allowed={INSTANCE_TYPE: ["g5.xlarge"]}, node={"taints": [taint]})
    others = [m.node_pool(name, allowed={INSTANCE_TYPE: ["m5.large"]}) for name in "abcde"]
    world.configure([gpus, *others, m.node_class()])
    world.cluster.apply(m.pod("trainer", requests=GPU, nodeSelector=selector))
    world.run(1)

    explained = dunnage("explain", "trainer", "-o", "json").json

    assert explained["verdict"] == "NoMatchingPool"
    assert ": pool gpus has the taint nvidia.com/gpu:NoSchedule" in explained["message"]
