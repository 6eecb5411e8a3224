"""A pod of high priority does not wait while the rest of a burst is planned again."""

import pytest

from dunnage.planning.provisioning import Provisioner
from dunnage_sandbox import manifests as m
from tests.controllers.worlds import launch_times, world_of

PLAN_SECONDS = 4


@pytest.fixture
def world(monkeypatch):
    """A world with one node on its way, in which a plan for many pods takes time."""
    world, plan = world_of(types=("m5.4xlarge",)), Provisioner.__init__

    def slowly(self, situation, *arguments, **options):
        if len(situation.cluster.pending) > 50:
            world.clock.sleep(PLAN_SECONDS)
        plan(self, situation, *arguments, **options)

    monkeypatch.setattr(Provisioner, "__init__", slowly)
    world.cluster.apply(m.pod("first", cpu="15"))
    world.run(1)
    return world


@pytest.mark.parametrize(("priority", "waits"), [(1000, 0), (0, PLAN_SECONDS)])
def test_only_a_pod_that_outranks_the_burst_is_launched_for_ahead_of_its_plan(
    world, priority, waits
):
    world.cluster.apply(m.deployment("burst", 60), m.pod("last", cpu="15", priority=priority))
    world.run(1)
    launched, began_at = launch_times(world), world.clock.elapsed
    world.lambdas.invoke("reconciler", {})
    world.run(10)
    assert launched[0] - began_at == pytest.approx(waits, abs=0.5)
    assert len(world.ec2.machines) == 6
