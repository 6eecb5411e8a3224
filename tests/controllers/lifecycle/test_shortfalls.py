"""A learned shortfall never keeps a pod from a node that would hold it."""

import pytest

from dunnage.ledger.feedback import Feedback
from dunnage.model.labels import POOL
from dunnage_sandbox import manifests as m
from dunnage_sandbox.joining import Boot
from tests.controllers.worlds import runs_all, world_of

MINUTE = 60


def with_a_shortfall(*documents, types):
    """Returns a world that has learned of a surprise daemon, which new nodes no longer have."""
    world = world_of(*documents, types=types)
    world.kubelets.boot = lambda _: Boot(static_pod={"cpu": "1"})
    world.cluster.apply(m.deployment("first", 1, nodeSelector={POOL: "default"}))
    assert world.run_until(lambda: Feedback(world.table).shortfalls)
    world.cluster.delete("Deployment", "default/first")
    world.kubelets.boot = lambda _: Boot()
    return world


@pytest.mark.parametrize(
    ("types", "limits"),
    [(["m5.large"], {}), (["m5.large", "m5.xlarge"], {"cpu": "2"})],
    ids=["too large", "too large for the cap"],
)
def test_a_shortfall_is_tested_again_for_a_workload_that_has_never_failed(types, limits):
    world = with_a_shortfall(m.node_pool(limits=limits), types=types)
    world.cluster.apply(m.deployment("second", 1, cpu="1500m"))
    assert runs_all(world, within=20 * MINUTE)


def test_a_shortfall_is_kept_while_the_pod_that_waits_would_be_too_large_without_it():
    world = with_a_shortfall(types=["m5.large"])
    world.cluster.apply(m.deployment("huge", 1, cpu="100"))
    world.run(30 * MINUTE)
    assert Feedback(world.table).shortfalls


def test_a_shortfall_of_one_family_does_not_keep_a_pod_from_another():
    world = world_of(types=["m5a.large", "m5.large"])
    short = Boot(short={"cpu": "1"})
    world.kubelets.boot = lambda machine: short if machine.instance_type == "m5a.large" else Boot()
    world.cluster.apply(m.deployment("web", 1))
    assert runs_all(world, within=20 * MINUTE)
    assert len(world.ec2.machines) == 2


def test_a_shortfall_of_one_zone_does_not_keep_a_pod_from_another():
    def boot(machine):
        first_zone = next(iter(world.ec2.machines.values())).zone
        return Boot(short={"cpu": "1"}) if machine.zone == first_zone else Boot()

    world = world_of(types=["m5.large"])
    world.kubelets.boot = boot
    world.cluster.apply(m.deployment("web", 1))
    assert runs_all(world, within=20 * MINUTE)
    assert len(world.ec2.machines) == 2
