"""Capacity that is on its way is not bought again."""

import pytest
from botocore.exceptions import ReadTimeoutError

from dunnage_sandbox import manifests as m
from dunnage_sandbox.joining import Boot
from dunnage_sandbox.timeline import Killed
from tests.controllers.worlds import after, before, meddle, runs_all, slots, world_of

TIMEOUT = ReadTimeoutError(endpoint_url="ec2")


@pytest.mark.parametrize("lag", [2, 280], ids=["listed at once", "listed late"])
@pytest.mark.parametrize(
    "mishap",
    [after(Killed), before(Killed), after(TIMEOUT), before(TIMEOUT)],
    ids=["killed after", "killed before", "reply lost", "request lost"],
)
def test_a_launch_in_doubt_comes_to_one_instance_and_one_slot(mishap, lag):
    world = world_of()
    world.ec2.lag = lambda _: lag
    meddle(world, "create_fleet", mishap)
    world.cluster.apply(m.deployment("web", 1))
    assert runs_all(world)
    world.run(900)
    assert (len(world.ec2.machines), slots(world)) == (1, 1)


def test_a_replay_is_the_very_same_request():
    world = world_of()
    sent = []
    world.gates.append(lambda call, send: (sent.append(call), send())[1])
    meddle(world, "create_fleet", before(TIMEOUT))
    world.cluster.apply(m.deployment("web", 1))
    assert runs_all(world)
    first, second = (call for call in sent if call.operation == "create_fleet")
    assert first.arguments == second.arguments
    assert not first.retries


def test_a_launch_that_never_gets_through_gives_its_slot_back_and_is_planned_again():
    world = world_of(m.node_pool(limits={"nodes": 1}))
    meddle(world, "create_fleet", before(TIMEOUT), times=3)
    world.cluster.apply(m.deployment("web", 1))
    world.run(290)
    assert (len(world.ec2.machines), slots(world)) == (0, 1)
    assert runs_all(world, within=300)
    assert (len(world.ec2.machines), slots(world)) == (1, 1)


def test_a_slow_boot_is_waited_for_however_often_the_planner_runs():
    world = world_of()
    world.kubelets.boot = lambda _: Boot(joins_after=360)
    world.cluster.apply(m.deployment("web", 1))
    for _ in range(45):
        world.lambdas.invoke("reconciler")
        world.run(10)
    assert not world.cluster.pending
    assert len(world.ec2.machines) == 1


def test_a_gpu_node_counts_as_arriving_until_its_gpus_show():
    world = world_of(types=("m5.large", "g5.xlarge"))
    world.kubelets.boot = lambda _: Boot(joins_after=40, gpus_after=180)
    world.cluster.apply(m.deployment("train", 1, requests={"nvidia.com/gpu": "1"}))
    assert runs_all(world)
    assert [machine.instance_type for machine in world.ec2.machines.values()] == ["g5.xlarge"]


def test_a_node_counts_as_arriving_while_it_has_a_startup_taint():
    taint = {"key": "cni/not-ready", "effect": "NoSchedule"}
    world = world_of(m.node_pool(node={"startupTaints": [taint]}))
    world.cluster.apply(m.deployment("web", 1))
    world.run(600)
    assert len(world.cluster.pending) == len(world.ec2.machines) == 1
