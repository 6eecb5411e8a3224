"""`dunnage explain`."""

from datetime import timedelta

import pytest

from dunnage.ledger.ledger import Ledger
from dunnage.model.claims import Claim, State
from dunnage.model.pods import EPOCH
from dunnage.model.pools import Pool
from dunnage.model.removal_policy import POLICIES
from dunnage_cli.explain.removal_rules import removal_rules
from dunnage_sandbox import manifests
from tests.cli.running import configure, cut_off_kubernetes, serve


def verdict(dunnage, *arguments):
    return dunnage("explain", *arguments, "-o", "json").json["verdict"]


def test_a_pod_is_followed_from_pending_to_scheduled(world, dunnage):
    configure(world)
    world.run(1)
    world.cluster.apply(manifests.pod("web"))
    verdicts = []
    for seconds in (1, 70, 120):
        world.run(seconds)
        verdicts.append(verdict(dunnage, "web"))
    assert verdicts == ["Launch", "Arriving", "Scheduled"]


@pytest.mark.parametrize(
    ("pod", "said"),
    [
        ({}, "(CapReached): pool default holds 0 of 0 nodes"),
        ({"cpu": "64"}, "(TooLarge)"),
        ({"nodeSelector": {"team": "a"}}, "(NoMatchingPool)"),
        ({"schedulingGates": [{"name": "quota"}]}, "is gated"),
    ],
)
def test_a_pod_that_gets_no_node_is_told_why(world, dunnage, pod, said):
    configure(world, limits={"nodes": "0"})
    world.cluster.apply(manifests.pod("web", **pod))
    world.run(5)
    assert said in dunnage("explain", "default/web").out


def test_a_name_in_two_namespaces_must_be_narrowed(world, dunnage):
    configure(world)
    elsewhere = manifests.pod("web")
    elsewhere["metadata"]["namespace"] = "shop"
    world.cluster.apply(manifests.pod("web"), elsewhere)
    assert "default/web, shop/web" in dunnage("explain", "web", status=2).err
    assert dunnage("explain", "pod/web", "-n", "shop").out.startswith("Pod shop/web ")
    assert "no node or unfinished pod api" in dunnage("explain", "api", status=2).err


def test_a_node_says_why_it_came_stays_and_went(world, dunnage):
    (claim,) = serve(world)
    world.cluster.apply(manifests.pod("job", cpu="100m", protected=True))
    world.run(60)
    shown = dunnage("explain", claim.node).out
    assert "stays: pod default/job is annotated karpenter.sh/do-not-disrupt" in shown
    assert claim.why in shown
    world.cluster.finish("default/job")
    world.cluster.scale("default/web", 0)
    world.run(900)
    assert "is gone (Empty)" in dunnage("explain", claim.instance_id).out


def test_a_drain_says_what_holds_it_up_even_without_kubernetes(world, services, dunnage):
    (claim,) = serve(world)
    world.cluster.apply(manifests.pod_budget("web", minAvailable=1))
    dunnage("drain", claim.node)
    world.run(300)
    cut_off_kubernetes(services)
    shown = dunnage("explain", f"node/{claim.node}").out
    assert "disruption budget" in shown
    assert "no route to the cluster" in shown


def test_a_node_of_someone_elses_is_said_to_be(world, dunnage):
    configure(world)
    world.cluster.apply({"kind": "Node", "metadata": {"name": "theirs", "labels": {}}})
    assert verdict(dunnage, "theirs") == "Foreign"


def test_explaining_changes_nothing(world, services, dunnage):
    (claim,) = serve(world)
    world.cluster.apply(manifests.pod("new", cpu="1500m"))
    world.run(1)
    table = services["dynamodb"]
    services["dynamodb"] = type("ReadOnly", (), {"get_item": table.get_item, "query": table.query})
    assert (verdict(dunnage, "new"), verdict(dunnage, claim.node)) == ("Launch", "Stays")
    assert len(world.ec2.live()) == 1


def held_up(world, **pool):
    """Returns the claim of a node whose one pod a PodDisruptionBudget will not let go."""
    (claim,) = serve(world, **pool)
    world.cluster.apply(manifests.pod_budget("web", minAvailable=1))
    return claim


def rules(dunnage, claim):
    return dunnage("explain", claim.instance_id, "-o", "json").json["removal"]


def test_a_requested_drain_is_only_delayed_and_has_the_pools_deadline(world, dunnage):
    claim = held_up(world, node={"terminationGracePeriod": "30m"})
    dunnage("pause", "removals")
    dunnage("drain", claim.node)
    assert "Deadline  30m after evictions start" in dunnage("explain", claim.node).out
    dunnage("resume")
    world.run(300)

    shown = dunnage("explain", claim.node).out

    deadline = Ledger(world.table).claims[claim.id].leaving.deadline
    assert f"Deadline  {deadline:%H:%M} UTC" in shown
    assert "Kept by   nothing" in shown
    assert "Slowed by a PodDisruptionBudget" in shown
    assert "Call off  by `dunnage drain --cancel`" in shown


def test_a_health_drain_is_said_to_be_beyond_calling_off(world, dunnage):
    claim = held_up(world)
    world.schedule_retirement(claim.instance_id)
    world.run(300)

    assert rules(dunnage, claim)["canBeCancelled"] is False
    shown = dunnage("explain", claim.node).out
    assert "Deadline  none" in shown
    assert "Call off  not possible" in shown


def test_a_node_that_is_due_to_go_has_the_rules_of_its_reason(world, dunnage):
    (claim,) = serve(world)
    world.lambdas.delays = lambda *_: ()
    world.configure([manifests.node_pool(), manifests.node_class(userData="#!/bin/sh")])

    assert verdict(dunnage, claim.node) == "Due"
    assert rules(dunnage, claim)["reason"] == "Drifted"
    assert "a PodDisruptionBudget" in rules(dunnage, claim)["blockedBy"]


@pytest.mark.parametrize("grace", [None, timedelta(hours=1)])
def test_the_rules_follow_the_table_in_which_a_grace_period_turns_a_veto_into_a_delay(grace):
    claim = Claim("c", "default", "default", State.READY, EPOCH, "", "", "", "")
    pool = Pool("default", "default", termination_grace=grace)
    vetoed = set()
    for policy in POLICIES:
        described = removal_rules(claim, policy, pool)
        assert len(described["calledOffBy"]) == len(policy.called_off_by)
        is_veto = "a PodDisruptionBudget" in described["blockedBy"]
        assert is_veto != ("a PodDisruptionBudget" in described["delayedBy"])
        vetoed |= {policy.notice or policy.reason} if is_veto else set()
    always = {"Empty", "Underutilized", "GrowAtCap", "rebalance"}
    assert vetoed == (always if grace else always | {"Drifted", "Expired"})


def test_in_shadow_mode_a_pod_of_karpenters_gets_the_answer_that_is_logged(world, dunnage):
    configure(world, manifests.settings(mode="Shadow"))
    world.cluster.apply(manifests.node_pool(), manifests.node_class(), manifests.pod("web"))
    world.run(70)

    assert "would launch 1 nodes" in dunnage("status").out
    assert verdict(dunnage, "web") == "Launch"
