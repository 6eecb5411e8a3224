"""Events from AWS, through the real handlers in the sandbox."""

from itertools import permutations

import pytest

from dunnage.model.claims import Reason
from dunnage.model.labels import CAPACITY_TYPE
from dunnage_sandbox import manifests as m
from tests.controllers.removal.stages import MINUTE, has_ended, pool, reasons, serving, settled
from tests.controllers.worlds import slots

SPOT = {"allowed": {CAPACITY_TYPE: ["spot"]}}


def one_spot_node(*more, disruption=None, **pods):
    spot = pool(disruption=disruption or {}, **SPOT)
    world = settled(spot, m.deployment("web", 2, cpu="500m", **pods), *more)
    world.run(65 - world.clock.elapsed % 60)  # just after a scheduled pass
    (machine,) = world.ec2.live()
    return world, machine


def test_a_spot_warning_starts_replacement_and_drain_at_once_whatever_the_budget():
    world, machine = one_spot_node(disruption={"budgets": [{"nodes": "0"}]})
    world.reclaim(machine.id)
    world.run(3)
    _, replacement = world.ec2.machines.values()
    assert len(world.cluster.evictions) == 2
    assert (replacement.instance_type, replacement.zone) != (machine.instance_type, machine.zone)
    world.run(2 * MINUTE)
    assert (serving(world), reasons(world)) == (2, {machine.id: Reason.INTERRUPTED})


def test_a_spot_warning_does_not_break_a_pod_disruption_budget():
    world, machine = one_spot_node(m.pod_budget("web", minAvailable=2))
    world.reclaim(machine.id)
    world.run(5 * MINUTE)
    assert (world.cluster.evictions, serving(world), slots(world)) == ([], 2, 1)
    assert len(world.ec2.machines) == 2


@pytest.mark.parametrize("event", ["recommend_rebalance", "schedule_retirement"])
def test_with_more_notice_the_replacement_is_ready_before_any_eviction(event):
    world, machine = one_spot_node()
    getattr(world, event)(machine.id)
    world.run(3)
    assert len(world.ec2.machines) == 2
    assert world.run_until(lambda: world.cluster.evictions)
    world.run(5)
    assert serving(world) == 2
    assert world.run_until(has_ended(machine))


@pytest.mark.parametrize(
    "order", list(permutations(["recommend_rebalance", "schedule_retirement", "reclaim"]))
)
def test_events_in_any_order_and_repeated_late_come_to_one_replacement(order):
    world, machine = one_spot_node()
    world.lambdas.delays = lambda function, _: (
        [0.1, 7, 400] if function == "interruption" else [0.1]
    )
    for event in order:
        getattr(world, event)(machine.id)
        world.run(2)
    world.run(12 * MINUTE)
    assert (len(world.ec2.machines), slots(world), serving(world)) == (2, 1, 2)
    assert len(world.cluster.evictions) == 2


def test_an_instance_that_ends_with_every_event_lost_is_replaced_all_the_same():
    world, machine = one_spot_node()
    world.lambdas.delays = lambda function, _: [] if function == "interruption" else [0.1]
    world.reclaim(machine.id)
    world.run(6 * MINUTE)
    assert (len(world.ec2.machines), slots(world), serving(world)) == (2, 1, 2)


def test_an_event_for_another_instance_costs_one_read():
    world, _ = one_spot_node()
    calls = []
    world.gates.append(lambda call, send: (calls.append(call.operation), send())[1])
    world.recommend_rebalance("i-0123456789abcdef0")
    world.run(5)
    assert calls == ["get_item"]
