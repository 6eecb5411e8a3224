"""A DaemonSet that comes after the nodes are full is named, and new nodes keep room for it."""

import pytest

from dunnage.ledger.status import read_status
from dunnage.model.labels import ZONE
from dunnage_sandbox import manifests
from dunnage_sandbox.cluster.workloads import Workloads
from dunnage_sandbox.world import World
from tests.builders import ZONE_B, claim, daemon, node, pod
from tests.planning.plans import planned, types

NODES = [node("node-1"), node("node-2"), node("roomy")]
FULL = [pod(f"on-{name}", "3500m", node=name) for name in ("node-1", "node-2")]


def plan_with(agent, pods=()):
    return planned([*FULL, *pods], nodes=NODES, claims=list(map(claim, NODES)), daemons=(agent,))


def test_the_plan_names_the_daemon_set_and_the_full_nodes_and_buys_nothing_for_it():
    plan = plan_with(daemon(cpu="1"))
    (note,) = plan.notes
    assert note.startswith("DaemonSet default/agent has no room on node node-1 and 1 more.")
    assert not plan.launches


def test_a_new_node_keeps_room_for_it():
    waiting = [pod("new", "3500m", node_selector={ZONE: ZONE_B})]
    assert types(plan_with(daemon(cpu="100m"), waiting)) == ["c5.xlarge"]
    assert types(plan_with(daemon(cpu="1"), waiting)) == ["m5.2xlarge"]


@pytest.mark.parametrize(
    "fields", [{"cpu": "100m"}, {"priority": 1000}, {"node_selector": {ZONE: ZONE_B}}, {"gpus": 1}]
)
def test_nothing_is_said_of_a_daemon_that_fits_or_preempts_or_is_for_other_nodes(fields):
    assert plan_with(daemon(**{"cpu": "1"} | fields)).notes == ()


@pytest.mark.parametrize(("name", "app"), [("agent-x7k2p", None), ("by-hand", "agent")])
def test_a_node_on_which_it_runs_is_not_named(name, app):
    running = daemon(name, "300m", node="node-1", app=app)
    (note,) = plan_with(daemon(cpu="1", app="agent"), [running]).notes
    assert "on node node-2." in note


def test_the_status_has_the_note(monkeypatch):
    # The sandbox would bind the daemon's pod without asking whether it fits.
    monkeypatch.setattr(Workloads, "_cover_nodes", lambda *_: None)
    world = World(watcher=False)
    pool = manifests.node_pool(allowed={"node.kubernetes.io/instance-type": ["m5.xlarge"]})
    world.configure([pool, manifests.node_class()])
    world.cluster.apply(manifests.deployment("web", 1, cpu="3500m"))
    world.run(120)
    world.cluster.apply(manifests.daemon_set("agent", cpu="1"))
    world.run(360)
    assert any("agent has no room on node" in note for note in read_status(world.table).notes)
