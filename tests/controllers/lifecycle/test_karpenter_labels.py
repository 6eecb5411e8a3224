"""Nodes carry the labels by which DaemonSets wait for Karpenter to have set a node up."""

import pytest

from dunnage_sandbox import manifests as m
from tests.controllers.worlds import runs_all, world_of


@pytest.mark.parametrize("label", ["karpenter.sh/registered", "karpenter.sh/initialized"])
def test_a_daemon_set_that_selects_the_label_is_planned_for_and_runs(label):
    world = world_of()
    agent = m.daemon_set("agent", cpu="1", nodeSelector={label: "true"})
    world.cluster.apply(agent, m.pod("web", cpu="1500m"))
    assert runs_all(world)
    world.run(5)
    assert [machine.instance_type for machine in world.ec2.machines.values()] == ["m5.xlarge"]
    assert len(world.cluster.pods) == 2
