"""Rare interleavings, staged exactly: what a seed does shifts with every call that is added."""

import pytest
from botocore.exceptions import ClientError, ReadTimeoutError

from dunnage.ledger.ledger import Ledger
from dunnage_sandbox import manifests
from dunnage_sandbox.account.account import Account, document_of
from dunnage_sandbox.cluster.reading import taints_of
from dunnage_sandbox.timeline import Killed, Timeline
from dunnage_sandbox.world import World
from tests.simulation.faults import lease_for_each


@pytest.fixture
def world():
    clock = Timeline()
    world = World(clock, Account(clock, document_of(["m6i.large"])), watcher=False)
    world.configure([manifests.node_pool(limits={"nodes": 2}), manifests.node_class()])
    world.cluster.apply(manifests.deployment("web", 1))
    return world


def is_reserving(call):
    rows = (
        action.get("Put", {}).get("Item", {}) for action in call.arguments.get("TransactItems", ())
    )
    return any(row.get("kind") == {"S": "launch"} for row in rows)


def test_a_reservation_that_arrives_after_its_timeout_does_not_buy_for_the_pod_again(world):
    delayed = []

    def gate(call, send):
        if is_reserving(call) and not delayed:
            delayed.append(send)
            raise ReadTimeoutError(endpoint_url="dynamodb")
        return send()

    world.gates.append(gate)
    world.run(10)
    assert len(world.ec2.machines) == 1
    with pytest.raises(ClientError, match="ConditionalCheckFailed"):
        delayed[0]()
    world.run(600)
    assert len(world.ec2.machines) == 1


@pytest.mark.parametrize("stalls_before", ["node", "launch"])
def test_a_launch_that_is_reserved_while_the_ledger_is_read_keeps_its_order(world, stalls_before):
    first = world.lambdas.invoke("reconciler")

    def gate(call, send):
        values = call.arguments.get("ExpressionAttributeValues", {})
        if call.invocation is first:
            if values.get(":kind") == {"S": stalls_before}:
                world.clock.sleep(125)
            if "#fence" in call.arguments.get("ConditionExpression", ""):
                return {"Attributes": {"wakeups": {"N": "0"}}}  # the lease fails to stop it
        elif call.operation == "create_fleet":
            raise Killed
        return send()

    world.gates.append(gate)
    world.run(130)
    ledger = Ledger(world.table)
    assert ledger.claims
    assert all(
        claim.instance_id or claim.launch in ledger.orders for claim in ledger.claims.values()
    )


def test_a_pod_gets_its_grace_period_however_long_its_eviction_took(world):
    def gate(call, send):
        if call.arguments.get("path", "").endswith("/eviction"):
            world.lambdas.delays = lambda *_: []  # or another invocation would take over
            world.clock.sleep(100)
            world.lambdas.delays = lambda *_: [0.1]
        if call.operation == "terminate_instances":
            pods_at_termination.extend(world.cluster.lifecycle.pods_on(old.name))
        return send()

    world.run(120)
    (old,), pods_at_termination = world.ec2.live(), []
    world.gates.append(gate)
    world.schedule_retirement(old.id)
    assert world.run_until(lambda: old.state != "running", within=900)
    assert not pods_at_termination


def test_a_pass_that_read_its_rows_before_a_drain_began_leaves_the_taint_on(world):
    def gate(call, send):
        if call.invocation is stale and call.operation == "describe_instances":
            world.schedule_retirement(old.id)
            world.clock.sleep(10)
        return send()

    world.run(130)
    (old,) = world.ec2.live()
    world.gates += [lease_for_each, gate]
    stale = world.lambdas.invoke("reconciler")
    taints = []
    world.cluster.store.listeners.append(
        lambda change: change.resource == "nodes" and taints.append(bool(taints_of(change.new)))
    )
    world.run(15)
    assert set(taints) == {True}
    assert any("Reading the ledger again" in line for line in stale.lines)
