"""`dunnage status`."""

from dataclasses import replace
from datetime import timedelta

import pytest

from dunnage.ledger.status import read_status, write_status
from dunnage_cli.commands import status
from dunnage_sandbox import manifests
from tests.cli.running import configure, cut_off_kubernetes, serve


def test_status_shows_cost_utilisation_and_caps(world, dunnage):
    serve(world, 3, limits={"nodes": "2", "cpu": "100"})
    report = dunnage("status", "-o", "json").json
    assert report["hourlyCost"] == pytest.approx(2 * (0.096 + 20 * 0.08 / 730), abs=1e-5)
    assert report["pools"][0]["utilisation"]["cpu"] == pytest.approx(1000 / 1930, abs=1e-3)
    assert report["caps"] == [
        {"name": "pool default: cpu", "used": 4, "limit": 100},
        {"name": "pool default: nodes", "used": 2, "limit": 2},
    ]
    assert (report["pendingPods"], report["cappedPods"], report["problems"]) == (1, 1, [])
    shown = dunnage("status").out
    assert "2 nodes at $0.20 an hour ($143 a month), 1 pod pending" in shown
    assert all(machine.name in shown for machine in world.ec2.live())


def test_status_works_from_the_ledger_alone(world, services, dunnage):
    (claim,) = serve(world)
    cut_off_kubernetes(services)
    shown = dunnage("status").out
    assert claim.node in shown
    assert "no route to the cluster" in shown


def test_a_new_stack_says_what_it_lacks(world, dunnage):
    assert "has finished no pass yet" in dunnage("status").out
    world.run(5)
    assert "dunnage apply" in dunnage("status").out


def test_pauses_shortages_and_held_up_drains_are_shown(world, dunnage):
    (claim,) = serve(world)
    world.account.market.limit(left=0)
    dunnage("drain", claim.node)
    world.run(100)
    dunnage("pause", "launches")
    shown = dunnage("status").out
    assert "Launches are paused for every pool." in shown
    assert "InsufficientInstanceCapacity" in shown
    assert f"{claim.node} is leaving (Requested)" in shown


def test_an_open_breaker_is_shown_with_its_cause(world, dunnage):
    configure(world)
    world.ec2.listeners.append(
        lambda machine: (
            machine.state == "running" and world.ec2.end(machine.id, "Client.InternalError: KMS")
        )
    )
    world.cluster.apply(manifests.deployment("web", 3, alone=True))
    world.run(200)
    (breaker,) = dunnage("status", "-o", "json").json["breakers"]
    assert "KMS" in breaker["why"]


def test_watch_shows_changes_until_it_is_interrupted(world, dunnage):
    def interrupt():
        raise KeyboardInterrupt

    configure(world)
    world.cluster.apply(manifests.deployment("web", 1))
    world.clock.after(6.5 * status.WATCH_SECONDS, interrupt)
    headlines = [
        line for line in dunnage("status", "-w", status=130).out.splitlines() if "$" in line
    ]
    assert "0 nodes" in headlines[0]
    assert any("1 node at" in line for line in headlines)


def test_a_slot_held_for_a_replacement_is_not_counted_as_a_node(world, dunnage):
    (claim,) = serve(world, limits={"nodes": "1"})
    dunnage("drain", claim.node)
    world.run(10)
    shown = dunnage("status").out
    assert " held " in shown
    assert "1 node at $0.10 an hour" in shown


def test_nodes_that_are_not_ready_are_named_in_their_rows_and_among_the_problems(world, dunnage):
    first, second = serve(world, 2)
    world.kubelets.fail_zone(first.zone)
    world.run(50)
    down = {claim.node for claim in (first, second) if claim.zone == first.zone}

    report = dunnage("status", "-o", "json").json

    assert {node["name"] for node in report["nodes"] if node["ready"] is False} == down
    assert any(f"{len(down)} of 2 nodes" in problem for problem in report["problems"])
    rows = [line.split() for line in dunnage("status").out.splitlines()]
    assert {row[0] for row in rows if row[1:2] == ["NotReady"]} == down


def test_the_last_review_is_shown_only_for_a_large_cluster(world, dunnage):
    serve(world)
    assert dunnage("status", "-o", "json").json["lastReview"] is None
    began_at = world.clock.now() - timedelta(minutes=4)
    large = replace(read_status(world.table), is_large=True, reviewed_at=began_at)
    write_status(world.table, replace(large, review_error="it ran out of time"))

    shown = dunnage("status").out

    assert "The last began 4m ago, and a later one failed: it ran out of time" in shown
