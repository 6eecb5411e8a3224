"""`dunnage uninstall`."""

import re
import shlex

import pytest

from dunnage.ledger.control import Control
from dunnage.model.holds import HOLD_DEADLINE, HOLD_LABEL
from dunnage.model.taints import AWAITING_PODS
from dunnage_sandbox import manifests
from tests.aws.builders import stranger
from tests.cli.running import typing


@pytest.fixture(autouse=True)
def _three_nodes(world):
    world.configure([manifests.node_pool(), manifests.node_class()])
    world.cluster.apply(manifests.deployment("web", 3, alone=True))
    assert world.run_until(lambda: world.cluster.pods and not world.cluster.pending)
    world.run(60)


def test_draining_ends_our_instances_and_buys_none_in_their_place(world, dunnage):
    theirs = stranger(world.account)
    dunnage("pause")

    result = dunnage("uninstall", "--nodes", "drain", "--yes", "-o", "json")

    assert (world.ec2.live(), len(world.ec2.machines)) == ([theirs], 4)
    assert [eviction.forced for eviction in world.cluster.evictions] == [False] * 3
    assert (world.cluster.nodes, world.account.templates.data) == ([], {})
    assert [remnant["kind"] for remnant in result.json["remains"]][:3] == ["stack", "table", "RBAC"]
    assert "Waiting for 3 nodes" in result.err


def test_nodes_that_are_left_are_usable_and_listed(world, dunnage):
    world.cluster.scale("default/web", 4)
    assert world.run_until(lambda: len(world.ec2.live()) == 4)

    out = dunnage("uninstall", "--nodes", "leave", "--yes").out

    assert [node["spec"]["taints"] for node in world.cluster.nodes] == [[]] * 4
    assert all(machine.id in out for machine in world.ec2.live())
    world.cluster.scale("default/web", 0)
    world.run(900)
    assert (len(world.ec2.live()), world.cluster.evictions) == (4, [])


def test_leaving_lifts_the_taint_of_a_drain_that_was_held_up(world, dunnage):
    world.cluster.apply(manifests.pod_budget("web", minAvailable=3))
    dunnage("drain", world.ec2.live()[0].id)
    world.run(300)

    dunnage("uninstall", "--nodes", "leave", "--yes")

    assert not any(node["spec"]["taints"] for node in world.cluster.nodes)


def test_a_drain_that_a_budget_holds_up_is_named(world, dunnage):
    world.cluster.apply(manifests.pod_budget("web", minAvailable=2))

    err = dunnage("uninstall", "--nodes", "drain", "--yes", "--timeout", "10", status=1).err

    assert "still waiting for 2 nodes" in err
    assert "budget" in err.lower()
    assert len(world.ec2.live()) == 2


def test_nothing_changes_without_the_clusters_name(world, dunnage, monkeypatch):
    err = dunnage("uninstall", "--nodes", "drain", status=2).err
    assert "drains and terminates 3 nodes in cluster demo; give --yes" in err
    typing(monkeypatch, "y\n")
    dunnage("uninstall", "--nodes", "drain", status=1)
    assert not Control(world.table).switches().pauses.launches

    typing(monkeypatch, "demo\n")
    dunnage("uninstall", "--nodes", "leave")
    assert Control(world.table).switches().pauses.stops_launches("default")


def test_in_shadow_mode_a_drain_would_never_end_and_is_refused(world, dunnage):
    shadow = manifests.settings(mode="Shadow")
    world.configure([manifests.node_pool(), manifests.node_class(), shadow])

    assert "mode: Active" in dunnage("uninstall", "--nodes", "drain", "--yes", status=1).err


@pytest.mark.parametrize("seconds", [0.5, 10, 120])
def test_leaving_does_not_call_off_a_health_drain(world, dunnage, seconds):
    retired, *others = world.ec2.live()
    world.schedule_retirement(retired.id)
    world.run(seconds)

    dunnage("uninstall", "--nodes", "leave", "--yes")

    assert retired not in world.ec2.live()
    assert all(machine in world.ec2.live() for machine in others)
    assert (len(world.ec2.live()), world.cluster.pending) == (3, [])
    assert not any(node["spec"]["taints"] for node in world.cluster.nodes)
    pauses = Control(world.table).switches().pauses
    assert (pauses.launches, pauses.removals) == ({"*"}, {"*"})


def test_a_health_drain_that_is_held_up_goes_on_and_no_other_node_goes(world, dunnage):
    retired = world.ec2.live()[0]
    world.cluster.apply(manifests.pod_budget("web", minAvailable=3))
    world.schedule_retirement(retired.id)
    world.run(300)

    err = dunnage("uninstall", "--nodes", "leave", "--yes", "--timeout", "10", status=1).err

    assert f"{retired.name} is draining" in err
    assert "--cancel" not in err
    assert len(world.ec2.live()) == 4  # its replacement is empty, and is spared
    assert Control(world.table).switches().pauses.stops_launches("default")


def test_the_advice_for_calling_it_off_runs_as_printed(world, dunnage):
    world.cluster.apply(manifests.pod_budget("web", minAvailable=3))
    arguments = ("--nodes", "drain", "--yes", "--timeout", "3", "--profile", "my team")
    err = dunnage("uninstall", *arguments, status=1).err

    commands = [shlex.split(text) for text in re.findall(r"`dunnage (.*?)`", err)]
    for command in commands:
        assert command[-4:] == ["--region", "us-east-1", "--profile", "my team"]
        dunnage(*command)

    world.run(300)
    assert [node["spec"]["taints"] for node in world.cluster.nodes] == [[]] * 3
    assert not Control(world.table).switches().pauses.launches


def test_the_commands_that_delete_what_remains_keep_the_region_and_profile(dunnage):
    report = dunnage("uninstall", "--nodes", "leave", "--yes", "--profile", "prod", "-o", "json")

    commands = {row["kind"]: row["removal"] for row in report.json["remains"]}
    for kind in ("stack", "instance", "table"):
        assert commands[kind].endswith(" --region us-east-1 --profile prod")
    assert commands["RBAC"] == "in cluster demo, kubectl delete -f rbac.yaml"


def test_nodes_that_are_left_keep_no_hold_and_no_steering_taint(world, dunnage):
    store, (first, *_) = world.cluster.store, world.cluster.nodes
    marks = {
        "labels": {HOLD_LABEL: "cordon"},
        "annotations": {HOLD_DEADLINE: "2036-01-01T00:00:00Z"},
    }
    steering = {"key": AWAITING_PODS.key, "effect": AWAITING_PODS.effect}
    store.patch(first, {"metadata": marks, "spec": {"unschedulable": True, "taints": [steering]}})
    world.lambdas.delays = lambda *_: ()  # so that only the command can lift them

    out = dunnage("uninstall", "--nodes", "leave", "--yes").out

    node = store.current(first)
    assert (node["spec"].get("unschedulable") or False, node["spec"]["taints"]) == (False, [])
    assert HOLD_LABEL not in node["metadata"]["labels"]
    assert all(len(line) <= 80 or " --region " in line for line in out.splitlines())
