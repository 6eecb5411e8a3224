"""What a tick does before the set-up is complete, in shadow mode, and when nothing has changed."""

import json

from dunnage.kube.transport import KubeError
from dunnage.ledger.status import read_status
from dunnage.model.labels import CAPACITY_TYPE
from dunnage.model.workers import SERIAL
from dunnage.planning.provisioning import Provisioner
from dunnage_sandbox import manifests as m
from dunnage_sandbox.world import World
from tests.controllers.worlds import (
    before,
    configure,
    meddle,
    runs_all,
    slots,
    world_of,
)


def recorded(world):
    calls = []
    world.gates.append(lambda call, send: (calls.append(call), send())[1])
    return calls


def changes(calls):
    reads = ("GET", "WATCH", "describe_", "get_")
    return [c for c in calls if c.service != "dynamodb" and not c.operation.startswith(reads)]


def test_a_new_stack_changes_nothing_and_says_what_is_missing():
    world = World(watcher=False)
    calls = recorded(world)
    meddle(world, "GET", before(KubeError(403, "nodes is forbidden")), times=99)
    world.cluster.apply(m.deployment("web", 1))
    world.run(120)
    problems = "\n".join(read_status(world.table).problems)
    assert "rbac.yaml" in problems
    assert "dunnage apply" in problems
    assert changes(calls) == []


def test_the_reconciler_fetches_the_catalog_on_first_need():
    world = world_of(fetch_catalog=True)
    world.lambdas.delays = lambda function, event: [] if function == "catalog" else [0]
    world.cluster.apply(m.deployment("web", 1))
    assert runs_all(world)


def test_shadow_mode_logs_its_plan_and_changes_nothing():
    world = world_of(m.settings(mode="Shadow"))
    calls = recorded(world)
    world.cluster.apply(m.deployment("web", 2, alone=True))
    world.run(50)
    (invocation,) = world.lambdas.invocations
    logged = [json.loads(line).get("message") for line in invocation.lines]
    assert logged.count("Would launch") == 2
    assert (changes(calls), slots(world)) == ([], 0)
    configure(world)
    assert runs_all(world)


def test_an_idle_pass_does_not_list_the_running_pods():
    world = world_of()
    world.cluster.apply(m.deployment("web", 3))
    assert runs_all(world)
    world.run(300)
    calls = recorded(world)
    world.run(1800)
    selectors = [
        (call.arguments["query"] or {}).get("fieldSelector", "")
        for call in calls
        if call.arguments.get("path") == "/api/v1/pods"
    ]
    assert 5 <= sum(selector.startswith("status.phase") for selector in selectors) <= 6
    assert changes(calls) == []


def test_a_class_that_finds_no_subnet_stops_only_its_own_pool():
    lost = m.node_class("lost", subnetSelectorTerms=[{"tags": {"no": "such"}}])
    pools = m.node_pool("first", class_name="lost", weight=50), m.node_pool()
    world = world_of(*pools, lost, m.node_class())
    world.cluster.apply(m.deployment("web", 1))
    assert runs_all(world)
    assert "subnetSelectorTerms" in read_status(world.table).notes[0]


def with_a_spot_node():
    world = world_of(m.node_pool(allowed={CAPACITY_TYPE: ["spot"]}))
    world.cluster.apply(m.deployment("web", 1))
    assert runs_all(world)
    world.run(120)
    return world, world.ec2.live()[0]


def test_a_crash_in_planning_is_reported_and_stops_no_urgent_drain(monkeypatch):
    world, machine = with_a_spot_node()
    monkeypatch.setattr(Provisioner, "plan", lambda _: 1 / 0)
    world.lambdas.tolerate = lambda error: isinstance(error, ZeroDivisionError)
    world.reclaim(machine.id)
    world.run(10)
    assert len(world.cluster.evictions) == 1
    assert "ZeroDivisionError" in read_status(world.table).problems[0]
    assert world.lambdas.invocations[-1].outcome == "failed"


def test_a_long_run_of_launches_holds_up_neither_a_spot_drain_nor_the_nodes_that_join(monkeypatch):
    # One request at a time, so that the run is long.
    monkeypatch.setattr("dunnage_sandbox.lambdas.TimelineWorkers", lambda *_: SERIAL)
    world, machine = with_a_spot_node()
    meddle(world, "create_fleet", lambda send: (world.clock.sleep(8), send())[1], times=99)
    teams = [f"team-{n}" for n in range(24)]  # a label each, and so a Fleet request each
    theirs = m.node_pool("teams", allowed={"team": teams})
    configure(world, m.node_pool(allowed={CAPACITY_TYPE: ["spot"]}, weight=50), theirs)
    world.cluster.apply(*(m.pod(team, nodeSelector={"team": team}) for team in teams))
    assert world.run_until(lambda: len(world.ec2.machines) > 1)
    world.reclaim(machine.id)
    world.run(110)
    assert len(world.ec2.machines) < 20
    assert world.cluster.evictions
    assert len(world.cluster.pending) < 24
    assert runs_all(world)
    assert sum(one.tags["dunnage:pool"] == "teams" for one in world.ec2.machines.values()) == 24
