"""`dunnage drain`."""

import pytest

from dunnage.ledger.ledger import Ledger
from dunnage.model.claims import State
from dunnage_sandbox import manifests
from tests.cli.running import serve


def state(world, claim):
    return Ledger(world.table).claims[claim.id].state


def test_a_drained_node_is_replaced_and_followed_to_its_end(world, dunnage):
    (old,) = serve(world)
    lines = dunnage("drain", old.node, "--wait").out.splitlines()
    assert (lines[0], lines[-1]) == (
        f"{old.node} will be drained and terminated",
        f"{old.node} is gone",
    )
    assert any("its replacement" in line for line in lines)
    (new,) = world.ec2.live()
    assert [pod["spec"]["nodeName"] for pod in world.cluster.pods] == [new.name] != [old.node]


def test_one_wrong_name_drains_nothing(world, dunnage):
    (claim,) = serve(world)
    assert "other is no node" in dunnage("drain", claim.node, "other", status=2).err
    world.run(120)
    assert state(world, claim) is State.READY


def test_a_drain_that_is_held_up_can_be_called_off(world, dunnage):
    (claim,) = serve(world)
    world.cluster.apply(manifests.pod_budget("web", minAvailable=1))
    dunnage("drain", claim.instance_id)
    world.run(300)
    assert "is already leaving" in dunnage("drain", claim.node).out
    dunnage("drain", "--cancel", claim.node)
    world.run(600)
    assert state(world, claim) is State.READY
    assert not world.cluster.store["nodes"][claim.node]["spec"]["taints"]
    assert not world.cluster.evictions


def test_a_drain_asked_for_during_a_pause_waits_and_says_so(world, dunnage):
    (claim,) = serve(world)
    dunnage("pause", "removals")
    assert "removals are paused" in dunnage("drain", claim.node).err
    dunnage("drain", "--cancel", claim.node)
    dunnage("resume")
    world.run(300)
    assert state(world, claim) is State.READY


def test_what_aws_has_decided_cannot_be_called_off(world, dunnage):
    (claim,) = serve(world)
    assert "is not being drained" in dunnage("drain", "--cancel", claim.node, status=1).err
    world.schedule_retirement(claim.instance_id)
    world.run(5)
    assert "health notice" in dunnage("drain", "--cancel", claim.node, status=1).err


def test_a_dry_run_says_where_pods_would_go_and_changes_nothing(world, dunnage):
    (claim,) = serve(world)
    world.cluster.apply(manifests.pod_budget("web", minAvailable=1))
    world.cluster.apply(manifests.pod("bare", cpu="100m"))
    world.run(1)

    out = dunnage("drain", claim.node, "--dry-run").out
    world.run(300)

    said = " ".join(out.split())
    assert "gets a new on-demand m5.large in us-east-1a; PodDisruptionBudget default/web" in said
    assert "nothing would recreate it" in said
    assert "remove 1 node ($0.098 an hour) and launch 1 ($0.098)" in said
    assert max(map(len, out.splitlines())) <= 80
    assert (state(world, claim), len(world.ec2.machines)) == (State.READY, 1)


def test_a_dry_run_names_the_cap_that_leaves_a_pod_without_a_node(world, dunnage):
    (claim,) = serve(world, limits={"nodes": 1})
    assert "gets no node (CapReached)" in dunnage("drain", claim.node, "--dry-run").out


def test_all_drains_are_called_off_but_those_that_aws_has_ordered(world, dunnage):
    *asked, retired = serve(world, 3)
    assert "No node is being drained" in dunnage("drain", "--cancel", "--all").out
    world.cluster.apply(manifests.pod_budget("web", minAvailable=3))
    world.schedule_retirement(retired.instance_id)
    dunnage("drain", *(claim.node for claim in asked))
    world.run(60)
    assert dunnage("drain", "--cancel", "--all", "--dry-run").out.count("would be kept") == 2
    world.run(60)
    assert {state(world, claim) for claim in asked} == {State.DRAINING}

    out = dunnage("drain", "--cancel", "--all").out
    world.run(60)

    assert f"{retired.node} must go" in out
    assert {state(world, claim) for claim in asked} == {State.READY}
    assert state(world, retired) is State.DRAINING


@pytest.mark.parametrize(
    "arguments",
    [(), ("--cancel",), ("--all",), ("--cancel", "--all", "a"), ("a", "--dry-run", "--wait")],
    ids=" ".join,
)
def test_options_that_do_not_go_together_are_refused(dunnage, arguments):
    assert "--" in dunnage("drain", *arguments, status=2).err
