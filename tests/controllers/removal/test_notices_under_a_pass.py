"""A notice that arrives between a pass's reading of a row and its writing of that row."""

from dunnage.controllers.interruption import give_notice
from dunnage.ledger.nodes import Nodes
from dunnage.model.claims import Notice, Reason, State
from dunnage.model.taints import DISRUPTED
from tests.controllers.removal.stages import (
    claim_of,
    drift,
    is_tainted,
    one_node,
    pause_removals,
)
from tests.controllers.worlds import told


def just_before(world, is_it, act):
    """Does something once, just before the first such call of the reconciler."""
    done = []

    def gate(call, send):
        if not done and call.function == "reconciler" and is_it(call):
            done.append(act())
        return send()

    world.gates.append(gate)
    return done


def warn(world, machine):
    return give_notice(Nodes(world.table), machine.id, Notice.SPOT, world.clock.now())


def writes_state(state):
    return lambda call: not call.is_read and f"'state': {{'S': '{state}'}}" in str(call.arguments)


def restarts(world):
    lines = (line for invocation in world.lambdas.invocations for line in invocation.lines)
    return sum("Reading the ledger again" in line for line in lines)


def test_the_taint_of_a_spot_warning_is_not_lifted_by_a_pass_that_read_the_row_before_it():
    world, machine = one_node()
    tainted = []

    def warn_and_taint():
        warn(world, machine)
        taints = [{"key": DISRUPTED.key, "effect": DISRUPTED.effect}]
        nodes = world.cluster.store["nodes"]
        world.cluster.store.patch(nodes[machine.name], {"spec": {"taints": taints}})
        world.cluster.store.listeners.append(
            lambda _: machine.name in nodes and tainted.append(is_tainted(world, machine))
        )

    just_before(world, lambda call: call.arguments.get("path") == "/api/v1/nodes", warn_and_taint)
    assert world.run_until(lambda: world.cluster.evictions)
    assert (set(tainted), restarts(world)) == ({True}, 0)


def test_no_voluntary_drain_starts_over_a_spot_warning():
    world, machine = one_node()
    warned = just_before(world, writes_state("draining"), lambda: warn(world, machine))
    drift(world)
    assert world.run_until(lambda: warned and claim_of(world, machine).leaving)
    assert (claim_of(world, machine).leaving.reason, restarts(world)) == (Reason.INTERRUPTED, 0)
    world.run(10)
    assert len(world.ec2.machines) == 2


def test_no_drain_is_called_off_over_a_spot_warning():
    world, machine = one_node()
    world.kubelets.never_join.add("*")
    drift(world)
    assert world.run_until(lambda: is_tainted(world, machine))
    warned = just_before(world, writes_state("ready"), lambda: warn(world, machine))
    pause_removals(world)
    assert world.run_until(lambda: warned)
    world.run(2)
    assert (claim_of(world, machine).state, restarts(world)) == (State.DRAINING, 0)
    assert world.cluster.evictions
    assert not told(world, "DrainCalledOff")
