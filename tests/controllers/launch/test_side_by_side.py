"""Launches go out side by side, most important first, on a sandbox whose calls take time."""

from collections import Counter
from datetime import timedelta
from itertools import pairwise
from random import Random

import pytest
from botocore.exceptions import ReadTimeoutError

from dunnage.ledger.launch_history import FAILURES_TO_OPEN, LaunchHistory
from dunnage.ledger.ledger import Ledger
from dunnage.model.labels import INSTANCE_PREFIX, ZONE
from dunnage_sandbox import manifests as m
from dunnage_sandbox.delays import Delays, RateLimit
from dunnage_sandbox.dynamodb.client import refusal
from dunnage_sandbox.joining import Boot
from dunnage_sandbox.lambdas import TIMEOUTS
from dunnage_sandbox.timeline import Killed
from tests.controllers.worlds import ZONE_A, after, before, meddle, slots, world_of


def world_with_batches(count, priority=lambda number: 0, **delays):
    """Returns a world with pods that need one offering, and each a Fleet request of its own."""
    pool = m.node_pool(allowed={ZONE: [ZONE_A], "team": [str(n) for n in range(count)]})
    world = world_of(pool, types=("m5.large",), delays=Delays(**delays))
    for number in range(count):
        wanted = {"team": str(number)}
        world.cluster.apply(m.pod(f"p{number}", nodeSelector=wanted, priority=priority(number)))
    return world


def fleet_calls(world):
    """Returns a list that keeps the time and the request of each Fleet call as it is made."""
    calls = []

    def note(call, send):
        if call.operation == "create_fleet":
            calls.append((world.clock.elapsed, call.arguments))
        return send()

    world.gates.insert(0, note)
    return calls


def claim_of(world, request):
    launch = request["ClientToken"].removeprefix("dunnage-")
    return next(claim for claim in Ledger(world.table).claims.values() if claim.launch == launch)


def bound(world):
    return [claim for claim in Ledger(world.table).claims.values() if claim.instance_id]


def end_of_invocation(world):
    assert world.run_until(lambda: world.lambdas.invocations)
    first = world.lambdas.invocations[0]
    assert world.run_until(lambda: first.ended, within=1000)
    return first


def test_400_varied_pods_are_launched_in_a_minute_and_an_urgent_one_does_not_wait_for_them():
    pool = m.node_pool(allowed={INSTANCE_PREFIX + "cpu": ["2", "4", "8", "16"]})
    world = world_of(pool, types=None, watcher=True, delays=Delays())
    for subnet in world.account.network.subnets.values():
        subnet.free = 60_000
    world.kubelets.boot = lambda _: Boot(joins_after=90)  # or scheduling takes most of the CPU
    world.run(20)
    calls, random, start = fleet_calls(world), Random(1), world.clock.elapsed
    shapes = [(random.randint(5, 14), random.choice((1, 2, 4, 7))) for _ in range(40)]
    for number in range(400):
        cpu, ratio = shapes[number % 40]
        disk = {"ephemeral-storage": f"{random.randint(5, 1200)}Gi"}
        memory = f"{cpu * ratio * 900 + number % 40}Mi"
        world.cluster.apply(m.pod(f"p{number}", cpu=str(cpu), memory=memory, requests=disk))
    world.run(15)
    world.cluster.apply(m.pod("urgent", cpu="15", priority=1000))
    world.run(45)

    sent, claims = len(calls), Ledger(world.table).claims.values()
    (urgent,) = (
        claim for claim in claims if claim.requests["cpu"] == 15_000 and claim.disk_gib < 30
    )
    sent_at = next(at for at, request in calls if urgent.launch in request["ClientToken"])
    assert sent_at - start - 15 <= 12
    assert len(bound(world)) > 300
    world.lambdas.invoke("reconciler")
    world.run(20)
    assert len(calls) == sent > 100
    assert not world.delay_gate.throttled


def test_requests_go_out_in_order_of_priority():
    world = world_with_batches(9, priority=lambda number: number * 4 % 9)
    calls = fleet_calls(world)
    world.run(25)
    teams = [int(claim_of(world, request).labels["team"]) for _, request in calls]
    assert [team * 4 % 9 for team in teams] == list(range(8, -1, -1))


def test_only_a_few_requests_find_out_that_an_offering_has_run_out_and_it_counts_once():
    world = world_with_batches(12)
    world.account.market.limit(left=0)
    end_of_invocation(world)
    assert (len(world.account.fleet.requests), slots(world)) == (3, 0)
    (shortage,) = LaunchHistory(world.table).shortages(world.clock.now()).values()
    assert shortage.until - world.clock.now() <= timedelta(minutes=3)


def test_a_class_that_ec2_rejects_opens_its_breaker_and_then_gets_one_trial_at_a_time():
    world = world_with_batches(12)
    calls = fleet_calls(world)
    meddle(world, "create_fleet", before(refusal("create_fleet", "InvalidParameter", "no")), 999)
    end_of_invocation(world)
    before_trials = len(calls)
    assert before_trials <= 3 * FAILURES_TO_OPEN
    world.run(20 * 60)
    trials = [at for at, _ in calls[before_trials:]]
    assert trials
    assert all(later - earlier > 30 for earlier, later in pairwise(trials))


@pytest.mark.parametrize(
    ("limit", "throttled"),
    [("mutations", "create_launch_template"), ("launched_instances", "create_fleet")],
)
def test_an_account_that_allows_fewer_calls_gets_all_its_nodes_and_blames_nothing(limit, throttled):
    world = world_with_batches(20, **{limit: RateLimit(4, 1)})
    assert world.run_until(lambda: len(world.ec2.machines) == 20, within=90)
    assert 0 < world.delay_gate.throttled[throttled] <= 20
    history = LaunchHistory(world.table)
    assert not history.shortages(world.clock.now())
    assert not history.breakers


def test_one_slow_request_holds_up_no_other():
    world = world_with_batches(10)
    meddle(world, "create_fleet", lambda send: (world.clock.sleep(50), send())[1])
    world.run(30)
    assert len(bound(world)) == 9
    world.run(40)
    assert len(bound(world)) == len(world.ec2.machines) == 10


@pytest.mark.parametrize("failing_write", [3, 4], ids=["a reservation", "a binding"])
def test_a_ledger_failure_loses_no_other_reply(failing_write):
    world = world_with_batches(3)
    world.ec2.lag = lambda _: 280  # so that only a reply can tell of an instance
    writes = []

    def fail(call, send):
        if call.operation == "transact_write_items" and "launch" in str(call.arguments):
            writes.append(call)
            if len(writes) == failing_write:
                raise refusal(call.operation, "AccessDeniedException", "no")
        return send()

    world.gates.append(fail)
    world.run(30)
    tokens = Counter(request["ClientToken"] for request in world.account.fleet.requests)
    assert len(writes) > failing_write
    assert sorted(tokens.values()) == [1, 1, 1 if failing_write == 3 else 2]
    assert len(bound(world)) == len(world.ec2.machines) == 3


@pytest.mark.parametrize(
    "mishap",
    [after(Killed), after(ReadTimeoutError(endpoint_url="ec2")), lambda send: {"FleetId": "f"}],
    ids=["killed", "reply lost", "empty reply"],
)
def test_a_mishap_among_requests_under_way_buys_nothing_twice(mishap):
    world = world_with_batches(8)
    meddle(world, "create_fleet", mishap)
    world.run(240)
    assert (len(world.ec2.machines), slots(world), len(world.cluster.pending)) == (8, 8, 0)


def test_under_a_long_timeout_a_launch_in_doubt_is_still_replayed(monkeypatch):
    monkeypatch.setitem(TIMEOUTS, "reconciler", 900)
    world = world_with_batches(1)
    meddle(world, "create_fleet", before(Killed))
    end_of_invocation(world)
    (order,) = Ledger(world.table).orders.values()
    assert order.senders_until - order.first_sent_at == timedelta(minutes=5)
    assert world.run_until(world.ec2.live, within=150)
    assert world.account.fleet.requests[0]["ClientToken"] == order.token


def test_a_request_whose_time_has_passed_before_a_worker_takes_it_is_not_sent(monkeypatch):
    monkeypatch.setitem(TIMEOUTS, "reconciler", 900)
    world = world_with_batches(1)
    stalled = []

    def stall_after_reserving(call, send):
        reply = send()
        if "Put" in str(call.arguments) and "dunnage:launch" in str(call.arguments) and not stalled:
            stalled.append(call.invocation)
            world.clock.sleep(700)
        assert not (call.operation == "create_fleet" and call.invocation in stalled)
        return reply

    world.gates.append(stall_after_reserving)
    world.run(800)
    assert stalled[0].ended
    assert len(world.ec2.machines) == 1
