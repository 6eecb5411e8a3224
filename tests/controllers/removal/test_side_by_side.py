"""The calls of drains and of registration overlap, and drains take a bounded part of a pass."""

from collections import Counter

from dunnage.controllers.interruption import give_notice
from dunnage.controllers.removal import drain
from dunnage.kube.transport import KubeError
from dunnage.ledger.nodes import Nodes
from dunnage.ledger.status import read_status
from dunnage.model.claims import Notice, State
from dunnage_sandbox import manifests as m
from dunnage_sandbox.gates import KUBERNETES
from tests.controllers.removal.stages import (
    MINUTE,
    ask_to_drain,
    claim_of,
    drift,
    is_tainted,
    least_serving,
    one_node,
    pool,
    settled,
)
from tests.controllers.worlds import before, meddle, world_of


def slowed(world, seconds, is_slow=lambda call: True):
    """Makes calls to Kubernetes take time, and returns each with the time at which it began."""
    calls = []

    def gate(call, send):
        if call.service == KUBERNETES and is_slow(call):
            calls.append((world.clock.elapsed, call))
            world.clock.sleep(seconds)
        return send()

    world.gates.append(gate)
    return calls


def is_eviction(call):
    return call.arguments["path"].endswith("/eviction")


def node_listed(call):
    """Returns the node whose pods a call lists, or ""."""
    selector = (call.arguments["query"] or {}).get("fieldSelector", "")
    return selector.split(",")[0].partition("spec.nodeName=")[2]


def warn(world, machine):
    """Gives a spot warning that only the reconciler acts on."""
    give_notice(Nodes(world.table), machine.id, Notice.SPOT, world.clock.now())
    world.lambdas.invoke("reconciler")


def test_the_evictions_of_a_drain_go_out_together():
    world, machine = one_node(replicas=12, cpu="100m")
    slowed(world, 1, is_eviction)
    warn(world, machine)
    world.run(1.5)
    assert len(world.cluster.evictions) == 12


def test_evictions_that_go_out_together_keep_to_their_budget():
    world, machine = one_node(m.pod_budget("web", maxUnavailable=2), replicas=8, cpu="100m")
    slowed(world, 0.2, is_eviction)
    least = least_serving(world)
    ask_to_drain(world, machine)
    assert world.run_until(lambda: machine.state != "running", within=15 * MINUTE)
    assert (least, len(world.cluster.evictions)) == ([6], 8)


def test_an_eviction_that_conflicts_with_another_is_sent_again_in_the_same_round():
    world, machine = one_node(replicas=3, cpu="100m")
    conflicts = [KubeError(409, "the budget has been modified")] * 3

    def gate(call, send):
        if call.service == KUBERNETES and is_eviction(call) and conflicts:
            raise conflicts.pop()
        return send()

    world.gates.append(gate)
    warn(world, machine)
    world.run(0.9)
    assert len(world.cluster.evictions) == 3


def test_a_drain_that_waits_for_its_replacement_makes_no_call():
    world, machine = one_node()
    world.kubelets.never_join.add("*")
    drift(world)
    assert world.run_until(lambda: is_tainted(world, machine))
    calls = slowed(world, 0)
    world.run(3 * MINUTE)
    assert "replacement" in claim_of(world, machine).leaving.blocker
    assert calls
    assert not any(node_listed(call) or machine.name in call.arguments["path"] for _, call in calls)


def test_drains_take_turns_behind_the_urgent_one(monkeypatch):
    monkeypatch.setattr(drain, "_DRAINS_AT_ONCE", 2)
    world = settled(pool("m5.large"), m.deployment("web", 6, cpu="1500m"))
    world.cluster.apply(m.pod_budget("web", maxUnavailable=0))
    *others, urgent = world.ec2.live()
    for machine in others:
        ask_to_drain(world, machine)
    assert world.run_until(lambda: claim_of(world, others[0]).leaving)
    world.run(4 * MINUTE - world.clock.elapsed % 60 + 30)
    claims = Nodes(world.table).live()
    assert sum(bool(claim.leaving and claim.leaving.evicting_since) for claim in claims) == 5

    lists = slowed(world, 2, node_listed)
    warn(world, urgent)
    assert world.run_until(lambda: read_status(world.table).next_drain, within=6)
    first, *rest = (node_listed(call) for _, call in lists[:3])
    assert (first, len(set(rest))) == (urgent.name, 2)
    world.run(15)
    turns = Counter(node_listed(call) for _, call in lists)
    assert {turns[machine.name] for machine in others} <= {1, 2}


def test_nodes_that_join_together_are_opened_together_though_one_patch_is_refused():
    world = world_of(pool("m5.large"))
    world.cluster.apply(m.deployment("web", 60, cpu="1500m"))
    world.run(5)
    world.lambdas.delays = lambda *_: []
    world.lambdas.invoke("reconciler")
    assert world.run_until(lambda: len(world.cluster.nodes) == 60)
    slowed(world, 0.3, lambda call: "/nodes/" in call.arguments["path"])
    meddle(world, "PATCH", before(KubeError(500, "broken")))
    world.lambdas.invoke("reconciler")
    world.run(1)
    states = Counter(claim.state is State.LAUNCHED for claim in Nodes(world.table).live())
    assert states == {False: 59, True: 1}
