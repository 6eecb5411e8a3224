"""A new node is kept for the pods that it was bought for, and for no longer than they need."""

from dunnage_sandbox import manifests as m
from tests.controllers.guidance.stages import (
    MIXED,
    apps_by_node,
    guided_world,
    history,
    marked,
    tolerated,
)
from tests.controllers.worlds import runs_all


def test_each_node_gets_the_pods_that_it_was_bought_for():
    world = guided_world()
    stages = history(world)
    world.cluster.apply(*MIXED)
    assert runs_all(world, within=90)
    world.run(5)

    assert list(apps_by_node(world).values()) == [{"small": 1, "large": 1}] * 3
    assert len(world.ec2.machines) == 3
    assert all(len(tolerated(pod)) == 1 for pod in world.cluster.pods)
    for node in world.cluster.nodes:
        name = node["metadata"]["name"]
        assert [stage for of, stage in stages if of == name] == ["cordon", "taint", None]
    assert not marked(world)


def test_without_the_setting_no_pod_is_patched_and_no_node_is_marked():
    world = guided_world(m.settings(placement="Scheduler"))
    stages = history(world)
    world.cluster.apply(*MIXED)
    assert runs_all(world)
    assert len(world.ec2.machines) > 3
    assert not stages
    assert not any(map(tolerated, world.cluster.pods))
