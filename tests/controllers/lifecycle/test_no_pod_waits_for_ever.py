"""A pod that could run gets a node, even when two things have gone wrong at once."""

import pytest

from dunnage.model.labels import ZONE
from dunnage_sandbox import manifests as m
from dunnage_sandbox.account.machines import Impairment
from dunnage_sandbox.cluster.reading import has_condition
from dunnage_sandbox.joining import Boot
from dunnage_sandbox.timeline import Killed
from tests.controllers.worlds import ZONE_A, ZONE_B, configure, runs_all, slots, world_of

MINUTE = 60


def first_launch(world):
    world.cluster.apply(m.deployment("web", 1))
    assert world.run_until(lambda: world.ec2.machines)
    return world.ec2.live()[0]


def test_a_dead_zone_is_blamed_although_the_class_has_changed_since_the_launch():
    world = world_of()
    world.kubelets.fail_zone(first_launch(world).zone)
    configure(world, m.node_class(userData="#!/bin/sh\necho changed\n"))
    assert runs_all(world, within=20 * MINUTE)


def test_a_node_whose_zone_dies_between_joining_and_ready_is_replaced_in_time():
    world = world_of()
    machine = first_launch(world)
    assert world.run_until(lambda: world.cluster.nodes)
    world.kubelets.fail_zone(machine.zone)
    assert runs_all(world, within=19 * MINUTE)


@pytest.mark.parametrize("by_tag", ["omit", "fail"])
def test_a_launch_in_doubt_in_a_zone_that_cannot_be_listed_keeps_its_slot_but_not_its_pod(by_tag):
    def lose_the_zone(call, send):
        if call.operation != "create_fleet":
            return send()
        if world.ec2.impaired:
            if call.arguments["ClientToken"] in world.account.fleet.tokens:
                raise Killed
            return send()
        send()
        zone = world.ec2.live()[0].zone
        world.kubelets.fail_zone(zone)
        world.ec2.impaired[zone] = Impairment(by_tag, by_id="fail", by_zone="fail")
        raise Killed

    world = world_of()
    world.gates.append(lose_the_zone)
    world.cluster.apply(m.deployment("web", 1))
    assert runs_all(world, within=25 * MINUTE)
    assert slots(world) == len(world.ec2.live()) == 2


def test_a_dead_zone_stays_avoided_when_a_zone_that_was_blamed_by_chance_works():
    world = world_of(m.node_pool(allowed={ZONE: [ZONE_A, ZONE_B]}), types=["m5.large"])
    unlucky = first_launch(world)
    dead_zone = ZONE_B if unlucky.zone == ZONE_A else ZONE_A
    world.kubelets.fail_zone(dead_zone)
    world.ec2.end(unlucky.id)
    assert runs_all(world, within=20 * MINUTE)
    world.cluster.apply(m.deployment("more", 4, alone=True))
    assert runs_all(world, within=5 * MINUTE)


def test_a_retry_that_works_is_kept_although_its_pool_was_changed_as_it_joined():
    world = world_of()
    world.ec2.end(first_launch(world).id)
    assert world.run_until(lambda: any(has_condition(n, "Ready") for n in world.cluster.nodes))
    configure(world, m.node_pool(limits={"nodes": 5}))
    world.run(5 * MINUTE)
    assert len(world.ec2.machines) == 2
    assert not world.cluster.pending
    assert not world.cluster.evictions


def test_ec2s_word_that_unlisted_instances_have_ended_frees_their_slots():
    world = world_of(m.node_pool(allowed={ZONE: [ZONE_A]}))
    world.ec2.linger_seconds = 30
    world.kubelets.boot = lambda _: Boot(joins_after=None)
    world.cluster.apply(m.deployment("web", 2, alone=True))
    world.run(2 * MINUTE)
    world.cluster.scale("default/web", 0)
    world.ec2.impaired[ZONE_A] = Impairment("omit", by_id="fail", by_zone="fail")
    assert world.run_until(lambda: not world.ec2.live(), within=20 * MINUTE)
    world.run(MINUTE)
    world.ec2.impaired.clear()
    assert world.run_until(lambda: slots(world) == 0, within=10 * MINUTE)


def test_a_node_that_joined_before_a_failed_launch_does_not_clear_their_family():
    def delay_the_second_launch(call, send):
        if call.operation == "create_fleet" and world.ec2.machines and world.clock.elapsed < 200:
            raise Killed
        return send()

    world = world_of(types=["c5.large", "m5.large"])
    world.gates.append(delay_the_second_launch)
    world.clock.after(150, lambda: world.kubelets.never_join.add("c5.*"))
    for name, zone in (("a", ZONE_A), ("b", ZONE_B)):
        world.cluster.apply(m.deployment(name, 1, nodeSelector={ZONE: zone}))
    assert runs_all(world, within=25 * MINUTE)
    launched = [machine.instance_type for machine in world.ec2.machines.values()]
    assert launched == ["c5.large", "c5.large", "m5.large"]


def test_a_replacement_that_the_scheduler_refuses_gives_up_its_slot_at_the_cap():
    pool = m.node_pool(limits={"nodes": 2})
    world = world_of(pool, types=["c5.large", "m5.large"])
    world.cluster.apply(m.deployment("web", 2, cpu="500m"), m.pod_budget("web", maxUnavailable=1))
    assert runs_all(world)
    world.cluster.refuse("web", on=lambda node: "c5.large" in node["metadata"]["labels"].values())
    configure(world, pool, m.node_class(userData="#!/bin/sh\necho changed\n"))
    assert world.run_until(lambda: world.cluster.pending, within=20 * MINUTE)
    assert runs_all(world, within=15 * MINUTE)
