"""Nodes that are adopted after a restore of the table are as safe as any other."""

from dunnage.ledger.ledger import Ledger
from dunnage.ledger.table import Write
from dunnage_sandbox import manifests as m
from tests.controllers.worlds import configure, runs_all, world_of

MINUTE = 60
CHANGED = m.node_class(userData="#!/bin/sh\necho changed\n")


def with_nodes(count):
    world = world_of()
    world.cluster.apply(m.deployment("web", count, alone=True))
    assert runs_all(world)
    world.run(2 * MINUTE)
    return world, world.ec2.live()


def lose_the_rows(world):
    for kind in ("node", "instance", "counter"):
        for row in world.table.rows(kind):
            world.table.write(Write("Delete", kind, row["id"]))


def test_an_adopted_node_stays_until_its_class_changes_and_then_drifts():
    world, (machine,) = with_nodes(1)
    lose_the_rows(world)
    world.run(20 * MINUTE)
    assert world.ec2.live() == [machine]
    assert list(Ledger(world.table).claims) == [f"adopted-{machine.id}"]
    configure(world, CHANGED)
    world.run(10 * MINUTE)
    assert machine.state == "terminated"


def test_an_adopted_node_drifts_for_a_change_that_was_made_after_its_launch():
    world, (machine,) = with_nodes(1)
    configure(world, CHANGED)
    lose_the_rows(world)
    world.run(10 * MINUTE)
    assert machine.state == "terminated"


def test_adopted_nodes_that_are_not_ready_are_under_the_guard_against_outages():
    world, machines = with_nodes(6)
    for machine in machines:
        world.kubelets.set_ready(machine.name, False)
    lose_the_rows(world)
    world.run(60 * MINUTE)
    assert {machine.state for machine in machines} == {"running"}
