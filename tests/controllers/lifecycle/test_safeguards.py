"""Rare cases in which a missing check would cost a node, a pod or a slot."""

from dataclasses import replace

import pytest
from botocore.exceptions import ReadTimeoutError

from dunnage.ledger.control import Control
from dunnage.ledger.ledger import Ledger
from dunnage.ledger.nodes import Nodes
from dunnage.ledger.status import read_status
from dunnage.model.claims import Departure, Reason, State
from dunnage.model.configuration import Pauses
from dunnage.model.labels import NODE_CLASS, ZONE
from dunnage.model.taints import DISRUPTED
from dunnage_sandbox import manifests as m
from dunnage_sandbox.account.machines import Impairment
from dunnage_sandbox.cluster.reading import node_of, taints_of
from dunnage_sandbox.dynamodb.client import refusal
from dunnage_sandbox.joining import Boot
from tests.controllers.worlds import ZONE_A, before, meddle, runs_all, slots, told, world_of

MINUTE = 60
TIMEOUT = ReadTimeoutError(endpoint_url="ec2")


def with_one_node():
    world = world_of(m.node_pool(allowed={ZONE: [ZONE_A]}))
    world.cluster.apply(m.deployment("web", 1))
    assert runs_all(world)
    (machine,) = world.ec2.live()
    return world, machine


def with_a_launch_in_doubt():
    """Returns a world whose first request to Fleet has been lost on its way."""
    world = world_of()
    meddle(world, "create_fleet", before(TIMEOUT))
    world.cluster.apply(m.pod("web"))
    assert world.run_until(lambda: any(o.last_error for o in Ledger(world.table).orders.values()))
    return world


def test_a_launch_in_doubt_is_not_replayed_during_a_pause():
    world = with_a_launch_in_doubt()
    Control(world.table).set_pauses(Pauses(launches=frozenset({"default"})))
    world.run(3 * MINUTE)
    assert not world.account.fleet.requests


def test_a_launch_in_doubt_is_not_replayed_once_ec2_may_have_forgotten_its_token():
    world = with_a_launch_in_doubt()
    (order,) = Ledger(world.table).orders.values()
    meddle(world, "describe_instances", before(TIMEOUT), times=10**6)  # so it stays in doubt
    world.outages.begin("dynamodb", seconds=11 * MINUTE)
    world.lambdas.tolerate = lambda _: True
    world.run(14 * MINUTE)
    assert order.token not in world.account.fleet.tokens


def test_a_refused_replay_does_not_free_the_slot_that_the_first_request_may_yet_fill():
    world = with_a_launch_in_doubt()
    (claim,) = Ledger(world.table).claims
    world.account.market.limit(left=0)
    assert world.run_until(lambda: world.account.fleet.requests)
    world.run(2 * MINUTE)
    assert claim in Ledger(world.table).claims


def test_a_class_whose_breaker_has_opened_gets_one_node_at_its_next_try():
    world = world_of(m.node_pool(allowed={ZONE: [ZONE_A]}), types=("m5.large",))
    meddle(
        world,
        "create_fleet",
        before(refusal("create_fleet", "InvalidParameterValue", "No")),
        times=99,
    )
    world.cluster.apply(m.deployment("web", 3, alone=True))
    assert world.run_until(lambda: read_status(world.table).open_breakers)
    world.gates.pop()
    assert world.run_until(world.ec2.live, within=15 * MINUTE)
    world.run(20)
    assert len(world.ec2.machines) == 1


def test_an_instance_that_ends_while_its_launch_is_open_is_not_bound_to_a_second_claim():
    world = world_of(m.node_pool(allowed={ZONE: [ZONE_A]}), types=("m5.large",))
    world.account.market.limit(left=1)
    meddle(world, "create_fleet", before(TIMEOUT))
    world.cluster.apply(m.deployment("web", 2, alone=True))
    assert world.run_until(world.ec2.live)
    (machine,) = world.ec2.live()
    world.ec2.end(machine.id)
    world.run(8 * MINUTE)
    assert [claim.instance_id for claim in Nodes(world.table).gone()].count(machine.id) == 1


@pytest.mark.parametrize(
    ("labels", "ready", "is_kept"),
    [
        ({}, "False", True),
        ({NODE_CLASS: "default"}, "True", True),
        ({NODE_CLASS: "default"}, "False", False),
    ],
    ids=["another's", "ours and Ready", "ours and dead"],
)
def test_a_node_that_ec2_does_not_list_is_deleted_only_if_it_is_ours_and_dead(
    labels, ready, is_kept
):
    world = world_of()
    node = {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": "unlisted", "labels": labels},
        "spec": {"providerID": f"aws:///{ZONE_A}/i-0123456789abcdef0"},
        "status": {"conditions": [{"type": "Ready", "status": ready}]},
    }
    world.cluster.apply(node)
    world.run(13 * MINUTE)
    assert bool(world.cluster.nodes) == is_kept


def test_an_instance_with_no_row_is_counted_even_in_a_zone_that_the_list_leaves_out():
    world, machine = with_one_node()
    world.run(6 * MINUTE)
    world.ec2.impaired[ZONE_A] = Impairment(by_tag="omit")
    world.kubelets.boot = lambda _: Boot(joins_after=None)
    tags = {**machine.tags, "dunnage:launch": "forgotten"}
    world.ec2.launch("m5.large", machine.subnet, machine.template, tags)
    world.run(2 * MINUTE)
    assert slots(world) == 2


def test_a_node_that_fails_its_own_pod_stays_for_another_that_it_runs():
    world = world_of()
    world.kubelets.boot = lambda _: Boot(taints=["agent=starting:NoSchedule"])
    world.cluster.apply(m.pod("web"))
    assert world.run_until(lambda: world.cluster.nodes)
    world.run(MINUTE)
    (machine,) = world.ec2.live()
    world.cluster.apply(
        m.pod("tolerant", cpu="100m", tolerations=[{"key": "agent", "operator": "Exists"}])
    )
    assert world.run_until(lambda: told(world, "DeliveryFailed"))
    world.run(30)
    assert node_of(world.cluster.store["pods"]["default/tolerant"]) == machine.name
    assert not told(world, "Removing")


def test_the_taint_of_a_drain_that_began_after_the_row_was_read_is_not_lifted():
    world, machine = with_one_node()
    world.run(2 * MINUTE)
    leaving = Departure(Reason.INTERRUPTED, "", world.clock.now())
    had_the_taint = []

    def begin_drain(send):
        Nodes(world.table).amend(
            machine.id, lambda claim: replace(claim, state=State.DRAINING, leaving=leaving)
        )
        store, taint = world.cluster.store, {"key": DISRUPTED.key, "effect": DISRUPTED.effect}
        store.patch(store["nodes"][machine.name], {"spec": {"taints": [taint]}})
        store.listeners.append(
            lambda _: had_the_taint.append(taint in taints_of(store["nodes"][machine.name]))
        )
        return send()

    meddle(world, "describe_instances", begin_drain)
    assert world.run_until(lambda: world.cluster.evictions)
    assert set(had_the_taint) == {True}
