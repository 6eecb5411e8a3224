"""The ledger says in plain attributes what a node is for, what is configured, and who did what."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from dunnage.controllers.interruption import give_notice
from dunnage.ledger.control import Control
from dunnage.ledger.launch_history import Breaker, LaunchHistory
from dunnage.ledger.ledger import Ledger
from dunnage.ledger.nodes import Nodes
from dunnage.ledger.table import Write
from dunnage.model.claims import Notice
from dunnage.model.owners import pods_by_owner
from dunnage.model.pods import Pod, PodShape
from dunnage.model.resources import NOTHING
from dunnage_sandbox import manifests as m
from dunnage_sandbox.dynamodb.client import refusal
from dunnage_sandbox.lambdas import TABLE
from tests.controllers.worlds import configure, runs_all, world_of

ALICE, BOB = (f"arn:aws:sts::123456789012:assumed-role/ops/{name}" for name in ("alice", "bob"))
NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)


@pytest.fixture
def world():
    return world_of(m.node_pool("default"), m.node_pool("jobs"))


def sign_in(services, arn):
    services["sts"] = SimpleNamespace(get_caller_identity=lambda: {"Arn": arn})


def one_node(world):
    world.cluster.apply(m.deployment("web", 1, protected=True))
    assert runs_all(world)
    world.run(120)
    (claim,) = Nodes(world.table).live()
    return claim


def test_a_node_row_names_its_workloads_and_keeps_them_once_it_has_gone(world):
    web = m.deployment("web-5d8f7c", 3, cpu="100m")  # the sandbox names its ReplicaSet so too
    web["spec"]["template"]["metadata"]["labels"]["pod-template-hash"] = "5d8f7c"
    for workload in (web, m.stateful_set("db", 1, cpu="100m"), m.pod("shell", cpu="100m")):
        world.cluster.apply(workload)
    assert runs_all(world)
    named = {"default/Deployment/web": 3, "default/StatefulSet/db": 1, "default/Pod/shell": 1}
    (row,) = world.table.rows("node")
    assert row["workloads"] == named
    world.ec2.end(row["instance_id"])
    assert world.run_until(lambda: world.table.rows("gone"))
    assert world.table.rows("gone")[0]["workloads"] == named


def test_a_row_names_ten_workloads_and_counts_the_rest():
    pods = [Pod("shop", f"pod-{number}", PodShape(NOTHING)) for number in range(14)]
    pods += [replace(pod, owner_kind="ReplicaSet", owner_name="plain") for pod in pods[:2]]
    counts = pods_by_owner(pods)
    assert (len(counts), counts["shop/ReplicaSet/plain"], counts["others"]) == (11, 2, 5)


def test_no_write_holds_a_time_of_1970_whether_launches_work_or_fail(world):
    written = []

    def note(call, send):
        if call.service == "dynamodb" and not call.is_read:
            written.append(str(call.arguments))
        return send()

    world.gates.append(note)
    one_node(world)
    world.kubelets.never_join.add("*")
    world.cluster.apply(m.deployment("more", 1, cpu="7"))
    assert world.run_until(lambda: world.table.rows("backoff"), within=2400)
    assert world.table.rows("breaker")
    assert [write for write in written if "1970-" in write] == []


@pytest.mark.parametrize(
    "breaker", [Breaker("d").worked(NOON), Breaker("d").failed(NOON, "it died", NOON)]
)
def test_a_breaker_keeps_the_times_that_the_first_release_requires(world, breaker):
    LaunchHistory(world.table).set_breaker("default", breaker)
    row = world.table.get("breaker", "default")
    times = {datetime.fromisoformat(row[name]) for name in ("failed_at", "open_until", "proven_at")}
    assert times == {NOON}
    assert LaunchHistory(world.table).breakers == {"default": breaker}


def test_the_status_keeps_the_time_that_the_first_release_requires(world):
    world.outages.begin("kubernetes")
    world.run(1)
    row = world.table.get("control", "status")
    assert (row["review_at"], row["unset"]) == (row["passed_at"], ["review_at"])


def test_a_released_lease_is_free_for_a_clock_that_runs_behind(world):
    world.run(1)
    expires_at = datetime.fromisoformat(world.table.get("control", "lease")["expires_at"])
    assert timedelta(minutes=5) < world.clock.now() - expires_at < timedelta(hours=1)


def test_a_configuration_has_a_summary_of_bounded_size(world):
    limits = {"nodes": 6, "memory": "64Gi"}
    configure(world, m.node_pool("web", limits=limits), m.settings(limits={"nodes": 9}))
    assert world.table.rows("config")[-1]["summary"] == [
        "Mode Active; limits: nodes 9",
        "NodePool web: class default; limits: nodes 6, memory 64Gi",
        "EC2NodeClasses: default",
    ]
    configure(world, *(m.node_pool(f"pool-{number}") for number in range(30)))
    summary = world.table.rows("config")[-1]["summary"]
    assert (len(summary), summary[-2]) == (23, "NodePools not listed: 10")


def test_each_pause_keeps_who_set_it_and_when_until_it_is_lifted(world, services, dunnage):
    sign_in(services, ALICE)
    dunnage("pause", "removals")
    first = world.clock.now()
    world.run(120)
    sign_in(services, BOB)
    dunnage("pause", "launches", "--pool", "jobs")
    dunnage("pause", "removals")
    configure(world, m.node_pool("default"), m.node_pool("jobs"))
    assert dunnage("status", "-o", "json").json["pausedBy"] == [
        {"activity": "launches", "pool": "jobs", "by": BOB, "at": world.clock.now().isoformat()},
        {"activity": "removals", "pool": "*", "by": ALICE, "at": first.isoformat()},
    ]
    out = dunnage("status").out
    assert f"Paused removals for every pool at {first:%H:%M} UTC: {ALICE}" in out
    assert max(map(len, out.splitlines())) <= 80
    dunnage("resume", "removals")
    assert list(world.table.get("control", "settings")["paused_by"]) == ["launches: jobs"]
    dunnage("resume")
    assert "paused_by" not in world.table.get("control", "settings")


@pytest.mark.parametrize("damage", ["alice", {"launches: *": "x"}, {"launches: *": {"at": "noon"}}])
def test_a_damaged_signature_changes_no_pause(world, dunnage, damage):
    dunnage("pause", "launches")
    world.table.write(Write("Update", "control", "settings", {"paused_by": damage}))
    report = dunnage("status", "-o", "json").json
    assert (report["paused"], report["pausedBy"]) == ({"launches": ["*"], "removals": []}, [])


def test_a_pause_is_made_although_sts_cannot_say_who_made_it(world, services, dunnage):
    def refuse():
        raise refusal("get_caller_identity", "ServiceUnavailable", "down")

    services["sts"] = SimpleNamespace(get_caller_identity=refuse)
    dunnage("pause", "launches")
    assert Control(world.table).switches().pauses.launches == {"*"}
    assert world.table.get("control", "settings")["paused_by"]["launches: *"]["by"] == "unknown"


def test_a_drain_keeps_who_asked_for_it_unless_it_is_called_off(world, services, dunnage):
    claim = one_node(world)
    sign_in(services, ALICE)
    dunnage("drain", claim.node)
    asked_at = world.clock.now()
    assert dunnage("status", "-o", "json").json["drainedBy"] == [
        {"node": claim.node, "by": ALICE, "at": asked_at.isoformat()}
    ]
    assert f"Asked to drain {claim.node} at {asked_at:%H:%M} UTC: {ALICE}" in dunnage("status").out
    dunnage("drain", "--cancel", claim.node)
    assert "drain_requested_by" not in world.table.get("node", claim.id)

    sign_in(services, BOB)
    dunnage("drain", claim.node)
    world.reclaim(claim.instance_id)
    assert world.run_until(lambda: world.table.rows("gone"))
    assert world.table.get("gone", claim.id)["drain_requested_by"] == BOB


def test_a_request_for_a_drain_survives_the_write_of_a_pass_that_had_not_read_it(world):
    claim = one_node(world)
    ledger = Ledger(world.table)
    give_notice(Nodes(world.table), claim.instance_id, Notice.OPERATOR, NOON, ALICE)
    ledger.save(replace(claim, why="changed"))
    (stored,) = Nodes(world.table).live()
    assert (stored.why, stored.drain_requested_by) == ("changed", ALICE)


def test_a_rebuild_dates_a_version_that_lost_its_time_by_its_neighbour(world, dunnage):
    world.run(60)
    configure(world, m.node_pool("web"))
    world.table.write(Write("Update", "config", "000002", {"applied_at": None}))
    dunnage("ledger", "rebuild", "--yes")
    first, second = world.table.rows("config")
    assert second["applied_at"] == first["applied_at"]
    assert "1970-" not in str(world.lambdas.dynamodb.items(TABLE))
