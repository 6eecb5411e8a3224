"""Machines that never work are ended, and none is forgotten."""

from dunnage.ledger.ledger import Ledger
from dunnage.ledger.status import read_status
from dunnage.model.claims import State
from dunnage.model.labels import ZONE
from dunnage_sandbox import manifests as m
from dunnage_sandbox.dynamodb.client import refusal
from dunnage_sandbox.joining import Boot
from tests.controllers.worlds import ZONE_A, before, meddle, peak, runs_all, slots, told, world_of

BAD_KEY = "Client.InternalError: Client error on launch"


def with_one_node(*documents):
    world = world_of(*documents)
    world.cluster.apply(m.deployment("web", 1, alone=True))
    assert runs_all(world)
    world.run(120)
    (machine,) = world.ec2.live()
    return world, machine


def test_instances_that_die_at_start_are_tried_seldom_until_one_works():
    world = world_of()

    def die(machine):
        if machine.state == "pending":
            world.clock.after(8, lambda: world.ec2.end(machine.id, BAD_KEY))

    world.ec2.listeners.append(die)
    world.cluster.apply(m.pod("web"))
    world.run(3600)
    assert len(world.ec2.machines) <= 7
    assert slots(world) == 0
    assert BAD_KEY in told(world, "DeliveryFailed")["web"]
    assert any(BAD_KEY in note for note in read_status(world.table).notes)

    world.ec2.listeners.remove(die)
    assert runs_all(world, within=1800)
    world.run(120)
    assert read_status(world.table).open_breakers == 0


def test_instances_that_never_join_hold_their_slots_until_the_deadline_ends_them():
    world = world_of(m.node_pool(limits={"nodes": 100}))
    most = peak(world)
    duds = []

    def boot(machine):
        if len(duds) < 10:
            duds.append(machine)
        return Boot(joins_after=None) if machine in duds else Boot()

    world.kubelets.boot = boot
    world.cluster.apply(m.deployment("web", 100, alone=True))
    world.run(14 * 60)
    assert (len(world.ec2.machines), len(world.cluster.pending)) == (100, 10)
    assert runs_all(world)
    assert {machine.state for machine in duds} == {"terminated"}
    assert (most[0], slots(world)) == (100, 100)


def test_a_new_instance_under_an_old_node_s_name_is_not_lost():
    world, first = with_one_node(m.node_pool(limits={"nodes": 1}, allowed={ZONE: [ZONE_A]}))
    world.account.network.reuse_addresses = True
    world.ec2.end(first.id)
    world.run(1800)
    (second,) = world.ec2.live()
    assert (second.name, len(world.ec2.machines)) == (first.name, 2)
    (claim,) = Ledger(world.table).claims.values()
    assert (claim.instance_id, claim.state) == (second.id, State.READY)
    assert not world.cluster.pending


def test_a_stopped_instance_keeps_its_slot_until_it_has_been_terminated():
    world, machine = with_one_node(m.node_pool(limits={"nodes": 1}))
    most = peak(world)
    world.lambdas.delays = lambda function, event: [] if function == "interruption" else [0]
    world.ec2.stop(machine.id)
    world.run(600)
    assert (machine.state, most[0], len(world.ec2.live())) == ("terminated", 1, 1)
    assert len(world.cluster.nodes) == 1


def test_an_orphan_is_counted_and_ended_while_a_stranger_is_left_alone():
    world, machine = with_one_node()
    world.kubelets.boot = lambda _: Boot(joins_after=None)
    tags = {**machine.tags, "dunnage:launch": "forgotten", "dunnage:disk-gib": "many"}
    orphan = world.ec2.launch("m5.large", machine.subnet, machine.template, tags)
    stranger = world.ec2.launch("m5.large", machine.subnet, machine.template, {"Name": "theirs"})
    world.run(120)
    assert slots(world) == 2
    world.run(1200)
    assert (orphan.state, stranger.state, slots(world)) == ("terminated", "running", 1)


def test_an_instance_that_ec2_forgets_is_freed_only_after_two_listings():
    world, machine = with_one_node()
    world.run(300)
    world.cluster.scale("default/web", 0)
    world.lambdas.delays = lambda function, event: [] if function == "interruption" else [0]
    world.ec2.linger_seconds = world.ec2.shutdown_seconds = 0
    world.ec2.end(machine.id)
    world.run(290)
    assert slots(world) == 1
    world.run(900)
    assert (slots(world), len(world.cluster.nodes)) == (0, 0)


def test_a_listing_that_fails_frees_nothing_and_is_reported():
    world, machine = with_one_node()
    failure = refusal("describe_instances", "InternalError", "Sorry", status=500)
    meddle(world, "describe_instances", before(failure), times=999)
    world.cluster.scale("default/web", 0)
    world.run(1800)
    assert (machine.state, slots(world)) == ("running", 1)
    assert "cannot list instances" in read_status(world.table).problems[0]


def test_deleting_a_node_ends_its_instance():
    world, machine = with_one_node()
    world.cluster.delete("Node", machine.name)
    world.run(240)
    assert machine.state == "running"
    world.run(300)
    assert machine.state == "terminated"
    assert runs_all(world)


def test_when_all_nodes_vanish_at_once_no_instance_is_ended():
    world = world_of(m.node_pool(limits={"nodes": 5}))
    world.cluster.apply(m.deployment("web", 5, alone=True))
    assert runs_all(world)
    world.run(120)
    for machine in world.ec2.live():
        world.cluster.delete("Node", machine.name)
    world.run(1800)
    assert [machine.state for machine in world.ec2.machines.values()] == ["running"] * 5
    assert "looks like an outage" in read_status(world.table).problems[0]


def test_templates_that_no_launch_uses_are_removed():
    world, _ = with_one_node()
    assert world.account.templates.data
    world.run(4200)
    assert not world.account.templates.data
    world.cluster.scale("default/web", 2)
    assert runs_all(world)


def test_an_instance_that_has_lost_its_tag_keeps_its_slot_while_it_runs():
    world, machine = with_one_node(m.node_pool(limits={"nodes": 1}))
    (group,) = world.account.backend.client("ec2").describe_instances()["Reservations"]
    group["Instances"][0]["Tags"].clear()
    world.cluster.scale("default/web", 2)
    world.run(1200)
    assert world.ec2.live() == [machine]
    assert "dunnage:cluster" in read_status(world.table).problems[0]
    world.ec2.end(machine.id)
    world.run(120)
    assert [one.state for one in world.ec2.machines.values()] == ["terminated", "running"]


def test_an_orphan_whose_pool_tag_has_been_edited_is_counted_like_any_other():
    world, machine = with_one_node()
    world.kubelets.boot = lambda _: Boot(joins_after=None)
    tags = {**machine.tags, "dunnage:launch": "forgotten", "dunnage:pool": "team a: old"}
    world.ec2.launch("m5.large", machine.subnet, machine.template, tags)
    world.run(120)
    assert slots(world) == 2
