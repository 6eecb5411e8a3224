"""What becomes of work that is under way when shadow mode begins."""

import pytest

from dunnage.ledger.ledger import Ledger
from dunnage.model.claims import State
from dunnage_sandbox import manifests as m
from dunnage_sandbox.dynamodb.client import refusal
from dunnage_sandbox.joining import Boot
from tests.controllers.worlds import before, configure, meddle, runs_all, slots, told, world_of

SHADOW = m.settings(mode="Shadow")


def booting(boot):
    """Returns a world that has gone to shadow mode just after it launched three nodes."""
    world = world_of()
    world.kubelets.boot = lambda _: boot
    world.cluster.apply(m.deployment("web", 3, alone=True))
    assert world.run_until(lambda: len(world.ec2.live()) == 3)
    configure(world, SHADOW)
    return world


def test_nodes_that_were_booting_take_their_pods_and_no_more_are_bought():
    world = booting(Boot())
    assert runs_all(world)
    world.cluster.scale("default/web", 5)
    world.run(600)

    assert len(Ledger(world.table).having(State.READY)) == len(world.ec2.machines) == 3
    assert told(world, "Registered").keys() == {machine.name for machine in world.ec2.live()}


@pytest.mark.parametrize(
    "boot", [Boot(joins_after=None), Boot(ready_after=86400)], ids=["never joins", "never ready"]
)
def test_nodes_that_never_start_are_ended_and_not_replaced(boot):
    world = booting(boot)
    world.run(1200)

    assert (len(world.ec2.machines), world.ec2.live(), slots(world)) == (3, [], 0)
    assert not world.cluster.store["nodes"]


def test_a_launch_in_doubt_is_not_sent_again_and_gives_up_its_slot():
    world = world_of()
    error = refusal("create_fleet", "InternalError", "no answer", status=500)

    def go_to_shadow(send):
        configure(world, SHADOW)
        return before(error)(send)

    meddle(world, "create_fleet", go_to_shadow)
    world.cluster.apply(m.deployment("web", 1))
    assert world.run_until(lambda: slots(world))
    world.run(900)

    assert (world.ec2.machines, slots(world)) == ({}, 0)


def test_a_voluntary_drain_is_called_off_and_its_taint_lifted():
    world = world_of()
    world.cluster.apply(m.deployment("web", 1))
    assert runs_all(world)
    world.cluster.scale("default/web", 0)
    assert world.run_until(lambda: Ledger(world.table).having(State.DRAINING))
    configure(world, SHADOW)
    world.run(300)

    (machine,) = world.ec2.live()
    assert not world.cluster.store["nodes"][machine.name]["spec"]["taints"]
