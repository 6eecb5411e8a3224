"""The interruption function starts the drain for a spot warning, and the reconciler ends it."""

import pytest
from botocore.exceptions import ClientError

from dunnage.kube.transport import KubeError
from dunnage.model.claims import Reason
from dunnage.model.labels import CAPACITY_TYPE, DO_NOT_DISRUPT
from dunnage_sandbox import manifests as m
from dunnage_sandbox.delays import Delays
from dunnage_sandbox.gates import KUBERNETES
from tests.controllers.removal.stages import (
    MINUTE,
    amend,
    is_in_load_balancers,
    is_tainted,
    is_untouched,
    one_node,
    pool,
    reasons,
    serving,
    settled,
)
from tests.controllers.worlds import configure
from tests.ledger.rows import edit

SPOT = pool("m5.xlarge", allowed={CAPACITY_TYPE: ["spot"]})


def spot_node(*more, **pods):
    return one_node(*more, node_pool=SPOT, replicas=3, cpu="200m", **pods)


def without_the_reconciler(world):
    """Drops every event for the reconciler, and returns the interruption function's calls."""
    world.run(65 - world.clock.elapsed % 60)
    world.lambdas.delays = lambda function, _: [] if function == "reconciler" else [0.1]
    calls = []

    def record(call, send):
        if call.function == "interruption":
            calls.append(call)
        return send()

    world.gates.append(record)
    return calls


def evicted_apps(world):
    return sorted(eviction.pod["metadata"]["labels"]["app"] for eviction in world.cluster.evictions)


def log_of(world):
    (invocation,) = (run for run in world.lambdas.invocations if run.function == "interruption")
    assert invocation.outcome == "done"
    return " ".join(invocation.lines)


def test_it_marks_and_wakes_first_and_then_drains_with_no_other_write_and_no_list_of_all_pods():
    world, machine = spot_node()
    calls = without_the_reconciler(world)
    world.reclaim(machine.id)
    world.run(1)
    writes = [call.operation for call in calls if not call.is_read]
    assert writes == ["put_item", "invoke", "PATCH", "POST", "POST", "POST"]
    (listing,) = (call for call in calls if call.arguments.get("path") == "/api/v1/pods")
    assert f"spec.nodeName={machine.name}" in listing.arguments["query"]["fieldSelector"]
    assert is_tainted(world, machine)
    assert not is_in_load_balancers(world, machine)


def test_it_heeds_budgets_and_annotations_and_leaves_critical_pods_for_later():
    guarded = m.deployment("guarded", 1, cpu="100m")
    guarded["spec"]["template"]["metadata"]["annotations"] = {DO_NOT_DISRUPT: "true"}
    critical = m.deployment("dns", 1, cpu="100m", priority=2_000_000_000)
    world, machine = spot_node(guarded, critical, m.pod_budget("web", minAvailable=2))
    without_the_reconciler(world)
    world.reclaim(machine.id)
    world.run(1)
    assert evicted_apps(world) == ["web"]


@pytest.mark.parametrize(
    "prepare",
    [
        lambda world, _: configure(world, SPOT, m.settings(mode="Shadow")),
        lambda world, machine: amend(world, machine, node=None),
        lambda world, machine: world.cluster.store.patch(
            world.cluster.store["nodes"][machine.name],
            {"spec": {"providerID": "aws:///us-east-1a/i-0123456789abcdef0"}},
        ),
        lambda world, _: edit(world.table, "node", world.table.rows("node")[0]["id"], state="odd"),
    ],
    ids=["in Shadow", "no name on its row", "a namesake", "a damaged row"],
)
def test_a_node_that_is_not_surely_its_to_drain_is_left_alone(prepare):
    world, machine = spot_node()
    without_the_reconciler(world)
    prepare(world, machine)
    world.reclaim(machine.id)
    world.run(1)
    assert "Notice" in log_of(world)
    assert is_untouched(world, machine)


def refused(world, call, send):
    raise KubeError(403, "forbidden")


def slow(world, call, send):
    world.clock.sleep(25)
    return send()


def ineffective(world, call, send):
    return {} if call.operation == "POST" else send()


@pytest.mark.parametrize("fault", [None, refused, slow, ineffective])
def test_whatever_becomes_of_its_calls_each_pod_is_evicted_once_and_one_node_is_bought(fault):
    world, machine = spot_node()

    def gate(call, send):
        is_hit = fault and (call.function, call.service) == ("interruption", KUBERNETES)
        return fault(world, call, send) if is_hit else send()

    world.gates.append(gate)
    world.reclaim(machine.id)
    world.run(3)
    assert evicted_apps(world) == ["web"] * 3
    world.run(3 * MINUTE)
    assert (serving(world), len(world.ec2.machines), len(world.cluster.evictions)) == (3, 2, 3)
    assert reasons(world) == {machine.id: Reason.INTERRUPTED}
    assert {run.outcome for run in world.lambdas.invocations if run.ended} == {"done"}


def test_no_pod_is_evicted_from_a_node_that_could_not_be_tainted():
    world, machine = spot_node()
    without_the_reconciler(world)
    world.outages.begin("node writes")
    world.reclaim(machine.id)
    world.run(1)
    assert "left to the reconciler" in log_of(world)
    assert is_untouched(world, machine)


def test_a_wake_up_that_fails_is_raised_for_a_retry_once_the_pods_are_evicted():
    world, machine = spot_node()
    without_the_reconciler(world)
    raised = []
    world.lambdas.tolerate = lambda error: raised.append(error) or True

    def gate(call, send):
        if call.operation == "invoke":
            raise ClientError({"Error": {"Code": "ServiceException", "Message": ""}}, "Invoke")
        return send()

    world.gates.append(gate)
    world.reclaim(machine.id)
    world.run(1)
    assert (len(raised), evicted_apps(world)) == (1, ["web"] * 3)


def test_each_of_a_wave_of_50_warnings_has_an_eviction_within_10_s_however_slow_the_lists():
    world = settled(SPOT, m.deployment("web", 50, cpu="3"), delays=Delays())
    machines = world.ec2.live()
    assert len(machines) == 50

    def slow_list(call, send):
        selector = (call.arguments.get("query") or {}).get("fieldSelector", "")
        if call.arguments.get("path") == "/api/v1/pods" and "spec.nodeName=ip" not in selector:
            world.clock.sleep(60)
        return send()

    world.gates.append(slow_list)
    world.run(65 - world.clock.elapsed % 60)  # a pass is in the middle of such a list
    for machine in machines:
        world.reclaim(machine.id)
    world.run(10)
    drained = {eviction.pod["spec"]["nodeName"] for eviction in world.cluster.evictions}
    assert drained == {machine.name for machine in machines}
