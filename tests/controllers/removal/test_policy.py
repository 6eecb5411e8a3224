"""Drains follow their row of the removal policy, with the real handlers in the sandbox."""

from dataclasses import replace
from enum import StrEnum

import pytest

from dunnage.controllers.removal.eviction import Evictor
from dunnage.ledger.status import read_status
from dunnage.model import removal_policy
from dunnage.model.claims import Claim, Departure, Reason, State
from dunnage.model.labels import CAPACITY_TYPE, DO_NOT_DISRUPT, ZONE
from dunnage_sandbox import manifests as m
from dunnage_sandbox.joining import Boot
from tests.controllers.removal.stages import (
    HOUR,
    MINUTE,
    amend,
    ask_to_drain,
    cancel_drain,
    claim_of,
    drift,
    has_ended,
    is_in_load_balancers,
    is_tainted,
    is_untouched,
    least_serving,
    one_node,
    pause_removals,
    pool,
    protect,
    reasons,
    serving,
    settled,
)
from tests.controllers.worlds import ZONE_A, configure, told, world_of

GRACE = {"terminationGracePeriod": "5m"}
SPOT = {CAPACITY_TYPE: ["spot"]}


class AddedReason(StrEnum):
    RETIRED = "Retired"


def forced(world):
    return [eviction.forced for eviction in world.cluster.evictions]


def rebalancing(**spec):
    """Returns a sandbox in which a spot node's replacement has just been launched."""
    world, machine = one_node(node_pool=pool(allowed=SPOT, **spec))
    world.recommend_rebalance(machine.id)
    assert world.run_until(lambda: len(world.ec2.machines) == 2)
    return world, machine


def test_a_reason_that_is_added_as_a_row_works_from_plan_to_ledger(monkeypatch):
    row = replace(
        removal_policy.policy_for(Reason.DRIFTED),
        reason=AddedReason.RETIRED,
        condition=lambda node: "example.com/retire" in node.labels,
        message="it is labelled for retirement",
        pods=removal_policy.Protection.DELAY,
        deadline=removal_policy.Deadline.SHORT,
    )
    monkeypatch.setattr(removal_policy, "POLICIES", (*removal_policy.POLICIES, row))
    world, machine = one_node(m.pod_budget("web", maxUnavailable=0))
    labels = {"example.com/retire": "true"}
    world.cluster.store.patch(world.cluster.nodes[0], {"metadata": {"labels": labels}})
    assert world.run_until(has_ended(machine), within=20 * MINUTE)
    world.run(2 * MINUTE)
    assert told(world, "Removing")[machine.name] == "Retired: it is labelled for retirement"
    assert reasons(world)[machine.id] is AddedReason.RETIRED
    assert (forced(world), serving(world), len(world.ec2.machines)) == ([True], 1, 2)


@pytest.mark.parametrize("has_stored_deadline", [False, True])
def test_a_grace_period_does_not_let_consolidation_delete_pods_past_their_pdb(has_stored_deadline):
    pdb = m.pod_budget("web", maxUnavailable=1)
    world, machine = one_node(pdb, node_pool=pool("m5.4xlarge", node=GRACE), replicas=2, cpu="100m")
    world.cluster.lifecycle.start_seconds = 9 * HOUR  # the first pod to move never gets ready
    least = least_serving(world)
    configure(world, pool(node=GRACE))
    assert world.run_until(lambda: world.cluster.evictions, within=HOUR)
    if has_stored_deadline:  # as an earlier release stored one
        world.run(1)
        leaving = claim_of(world, machine).leaving
        amend(world, machine, leaving=replace(leaving, deadline=world.clock.now()))
    world.run(25 * MINUTE)
    assert (forced(world), least, machine.state) == ([False], [1], "running")


def test_at_the_cap_a_grace_period_lets_a_node_expire_past_its_pdb():
    capped = pool(node=GRACE | {"expireAfter": "15m"}, limits={"nodes": 1})
    world, machine = one_node(m.pod_budget("web", maxUnavailable=0), node_pool=capped)
    assert world.run_until(has_ended(machine), within=25 * MINUTE)
    assert world.run_until(lambda: serving(world) == 1, within=3 * MINUTE)
    assert reasons(world) == {machine.id: Reason.EXPIRED}


@pytest.mark.parametrize(
    "stop",
    [
        pause_removals,
        lambda world: protect(world, world.cluster.nodes[0]),
        lambda world: protect(world, world.cluster.pods[0]),
        lambda world: world.cluster.apply(
            m.pod("bare", cpu="100m", nodeName=world.ec2.live()[0].name)
        ),
        lambda world: world.ec2.end(world.ec2.live()[1].id),
    ],
    ids=["pause", "node annotation", "pod annotation", "bare pod", "lost replacement"],
)
def test_a_rebalance_is_called_off_as_drift_is_even_with_a_grace_period(stop):
    world, machine = rebalancing(node=GRACE)
    stop(world)
    world.run(9 * MINUTE)
    assert is_untouched(world, machine)
    assert machine.name in told(world, "DrainCalledOff")


def test_a_rebalance_deletes_no_protected_pod_that_lands_after_evictions_began():
    world, machine = rebalancing(node=GRACE)
    world.cluster.lifecycle.stop_seconds = 25
    assert world.run_until(lambda: world.cluster.evictions)
    world.cluster.apply(m.deployment("precious", 1, protected=True, nodeName=machine.name))
    world.run(10 * MINUTE)
    assert (forced(world), machine.state, serving(world, "precious")) == ([False], "running", 1)


@pytest.mark.parametrize(
    ("types", "allowed", "final_type", "most_launches"),
    [
        (("m5.large", "m5.xlarge"), SPOT, "m5.xlarge", 3),
        (("m5.large",), SPOT, "m5.large", 2),
        (("m5.large",), SPOT | {ZONE: [ZONE_A]}, "m5.large", 1),
    ],
    ids=["another type", "other zones", "nothing else"],
)
def test_a_spot_type_that_is_always_rebalanced_is_left_or_put_up_with(
    types, allowed, final_type, most_launches
):
    world, noticed = world_of(pool(*types, allowed=allowed)), set()

    def give_notice_soon(machine):
        if machine.instance_type == "m5.large" and machine.id not in noticed:
            noticed.add(machine.id)
            world.clock.after(2 * MINUTE, lambda: world.recommend_rebalance(machine.id))

    world.ec2.listeners.append(give_notice_soon)
    world.cluster.apply(m.deployment("web", 1))
    world.run(HOUR)
    (machine,) = world.ec2.live()
    assert (machine.instance_type, serving(world)) == (final_type, 1)
    assert len(world.cluster.evictions) < len(world.ec2.machines) <= most_launches


@pytest.mark.parametrize("began_as_drift", [False, True])
def test_an_operator_cannot_call_off_the_drain_for_a_health_event(began_as_drift):
    world, machine = one_node()
    if began_as_drift:
        drift(world)
        assert world.run_until(lambda: is_tainted(world, machine))
    world.schedule_retirement(machine.id)
    world.run(3)
    assert claim_of(world, machine).state is State.DRAINING
    cancel_drain(world, machine)
    world.run(5 * MINUTE)
    assert (reasons(world), told(world, "DrainCalledOff")) == ({machine.id: Reason.INTERRUPTED}, {})


@pytest.mark.parametrize("event", ["recommend_rebalance", "schedule_retirement", "reclaim"])
def test_a_drain_whose_row_does_not_name_its_notice_carries_on(event):
    """The rows of the first release are like that."""
    world, machine = one_node(node_pool=pool(allowed=SPOT))
    getattr(world, event)(machine.id)
    world.run(2)
    amend(world, machine, leaving=replace(claim_of(world, machine).leaving, notice=None))
    world.run(5 * MINUTE)
    assert reasons(world) == {machine.id: Reason.INTERRUPTED}
    assert (len(world.ec2.machines), forced(world), serving(world)) == (2, [False], 1)


def test_a_spot_warning_that_takes_over_a_rebalance_is_answered_once():
    world, machine = rebalancing()
    world.reclaim(machine.id)
    world.run(4 * MINUTE)
    lines = (line for run in world.lambdas.invocations for line in run.lines)
    assert (
        sum("taking the spot instance back" in line and "Removing" in line for line in lines) == 1
    )


def test_a_node_stays_in_load_balancers_until_its_evictions_start():
    world, machine = one_node()
    world.kubelets.boot = lambda _: Boot(joins_after=5 * MINUTE)
    drift(world)
    assert world.run_until(lambda: is_tainted(world, machine))
    world.run(4 * MINUTE)
    assert is_in_load_balancers(world, machine)
    assert world.run_until(lambda: world.cluster.evictions)
    assert not is_in_load_balancers(world, machine)


def test_a_drain_waits_for_a_replacement_that_is_ready_but_still_awaited(monkeypatch):
    world, machine = one_node()
    drift(world)
    with monkeypatch.context() as patch:
        patch.setattr(Claim, "is_awaited", property(lambda claim: claim.instance_id != machine.id))
        world.run(4 * MINUTE)
        assert claim_of(world, world.ec2.live()[1]).state is State.READY
        assert "is not ready yet" in claim_of(world, machine).leaving.blocker
    assert world.run_until(has_ended(machine))


@pytest.mark.parametrize("moment", ["before evictions", "before termination"])
def test_a_drain_is_called_off_when_the_scheduler_is_putting_a_pod_on_its_node(moment):
    world, machine = one_node()
    world.cluster.lifecycle.stop_seconds = 25
    drift(world)
    assert world.run_until(lambda: is_tainted(world, machine))
    assert moment == "before evictions" or world.run_until(lambda: world.cluster.evictions)
    evictions = len(world.cluster.evictions)
    world.cluster.refuse("vip")
    world.cluster.apply(m.pod("vip", cpu="100m"))
    world.cluster.nominate("default/vip", machine.name)
    world.run(5 * MINUTE)
    assert "putting pod default/vip on it" in told(world, "DrainCalledOff")[machine.name]
    assert (machine.state, len(world.cluster.evictions)) == ("running", evictions)


def give_up_on(world, machine):
    """Sends a node off as NeverJoined, as registration and the check of deliveries do."""
    leaving = Departure(Reason.NEVER_JOINED, "it is of no use", world.clock.now())
    amend(world, machine, state=State.DRAINING, leaving=leaving, deliver_by=None)


def remove_annotation(world, machine):
    node = world.cluster.store["nodes"][machine.name]
    world.cluster.store.patch(node, {"metadata": {"annotations": {DO_NOT_DISRUPT: None}}})


def never_ready(**boot):
    """Returns a sandbox with a node that has joined and is not ready, and is being given up on."""
    world = world_of()
    world.kubelets.boot = lambda _: Boot(**{"ready_after": 9 * HOUR} | boot)
    world.cluster.apply(m.deployment("web", 1))
    assert world.run_until(lambda: world.cluster.nodes)
    (machine,) = world.ec2.live()
    world.kubelets.boot = lambda _: Boot()
    return world, machine


def test_the_drain_of_a_node_that_never_joined_ends_within_ten_minutes():
    world, machine = never_ready()
    world.cluster.apply(m.pod("precious", protected=True, cpu="100m", nodeName=machine.name))
    world.run(MINUTE)
    give_up_on(world, machine)
    world.run(8 * MINUTE)
    assert machine.state == "running"
    assert world.run_until(has_ended(machine), within=5 * MINUTE)


@pytest.mark.parametrize("release", [remove_annotation, ask_to_drain])
def test_an_annotated_node_that_never_joined_is_kept_and_its_pods_get_another(release):
    world, machine = never_ready()
    protect(world, world.cluster.nodes[0])
    give_up_on(world, machine)
    world.run(25 * MINUTE)
    assert (machine.state, serving(world)) == ("running", 1)
    assert DO_NOT_DISRUPT in told(world, "DrainStuck")[machine.name]
    release(world, machine)
    assert world.run_until(has_ended(machine), within=3 * MINUTE)


@pytest.mark.parametrize("was_registered", [False, True])
def test_a_node_that_turns_ready_as_it_is_given_up_on_stays(was_registered):
    world, machine = never_ready()
    if was_registered:
        assert world.run_until(lambda: claim_of(world, machine).state is State.REGISTERED)
    give_up_on(world, machine)
    world.kubelets.set_ready(machine.name, True)
    world.run(3 * MINUTE)
    assert told(world, "DrainCalledOff")[machine.name] == "the node has recovered"
    assert claim_of(world, machine).node == machine.name
    assert (world.ec2.live(), serving(world)) == ([machine], 1)


@pytest.mark.parametrize("lands", [False, True])
def test_a_ready_node_that_failed_its_pods_goes_whatever_the_budget_unless_one_lands(lands):
    frozen = {"budgets": [{"nodes": "0"}], "consolidateAfter": "Never"}
    world, machine = one_node(m.daemon_set("agent"), node_pool=pool(disruption=frozen))
    world.cluster.scale("default/web", 0)
    world.run(MINUTE)
    give_up_on(world, machine)
    assert world.run_until(lambda: is_tainted(world, machine))
    if lands:
        world.cluster.apply(m.deployment("late", 1, nodeName=machine.name))
    world.run(3 * MINUTE)
    assert reasons(world) == ({} if lands else {machine.id: Reason.NEVER_JOINED})
    assert not lands or claim_of(world, machine).state is State.READY


def test_an_annotation_stops_a_repair_that_has_begun():
    world = settled(pool(), m.deployment("web", 3, alone=True))
    machine = world.ec2.live()[0]
    world.kubelets.set_ready(machine.name, False)
    assert world.run_until(lambda: is_tainted(world, machine), within=40 * MINUTE)
    world.run(10)
    protect(world, world.cluster.store["nodes"][machine.name])
    world.run(15 * MINUTE)
    assert machine.state == "running"
    assert DO_NOT_DISRUPT in told(world, "DrainCalledOff")[machine.name]


def test_an_unforeseen_error_in_one_drain_is_named_and_holds_up_no_other(monkeypatch):
    world = settled(pool(), m.deployment("web", 2, alone=True))
    faulty, sound = sorted(world.ec2.live(), key=lambda machine: claim_of(world, machine).id)
    make_round = Evictor.make_round

    def fail_for_one(evictor, node, *arguments, **options):
        if node.name == faulty.name:
            raise OverflowError("date value out of range")
        return make_round(evictor, node, *arguments, **options)

    monkeypatch.setattr(Evictor, "make_round", fail_for_one)
    world.lambdas.tolerate = lambda error: isinstance(error, OverflowError)
    for machine in (faulty, sound):
        ask_to_drain(world, machine)
    assert world.run_until(has_ended(sound))
    problems = " ".join(read_status(world.table).problems)
    assert f"cannot drain node {faulty.name}: OverflowError" in problems


def test_a_pod_with_the_longest_grace_period_is_evicted_like_any_other():
    world, machine = one_node(terminationGracePeriodSeconds=999_999_999_999)
    ask_to_drain(world, machine)
    assert world.run_until(has_ended(machine))
    assert forced(world) == [False]
