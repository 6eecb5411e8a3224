"""A node that is Ready has not succeeded until it has taken its pods."""

import pytest

from dunnage.ledger.feedback import Feedback
from dunnage.ledger.ledger import Ledger
from dunnage.ledger.nodes import Nodes
from dunnage.model.claims import Reason
from dunnage.model.labels import INSTANCE_TYPE
from dunnage_sandbox import manifests as m
from dunnage_sandbox.joining import Boot
from tests.controllers.worlds import configure, runs_all, told, world_of

MINUTE, HOUR = 60, 3600
TAINT = "agent=starting:NoSchedule"


def first_failure(world):
    assert world.run_until(lambda: told(world, "DeliveryFailed"), within=10 * MINUTE)
    return next(iter(told(world, "DeliveryFailed").values()))


@pytest.mark.parametrize("watcher", [False, True])
@pytest.mark.parametrize("seconds", [45, 300])
def test_a_taint_that_is_lifted_within_five_minutes_costs_no_second_launch(seconds, watcher):
    world = world_of(watcher=watcher)
    world.kubelets.boot = lambda _: Boot(taints=[TAINT], taints_lifted_after=seconds)
    world.cluster.apply(m.pod("web"))
    assert runs_all(world)
    world.run(3 * MINUTE)
    assert len(world.ec2.machines) == len(world.ec2.live()) == 1
    assert not told(world, "DeliveryFailed")
    assert not any(claim.is_awaited for claim in Ledger(world.table).claims.values())


@pytest.mark.parametrize(
    ("boot", "named"),
    [
        (Boot(taints=[TAINT]), TAINT),
        (Boot(cordoned=True), "is cordoned"),
        (Boot(labels={"team": None}), "no label team"),
        (Boot(labels={"team": "b"}), "team=b, where a was planned"),
        (Boot(short={"cpu": "1"}), "offers 930m cpu, where 1930m was planned"),
        (Boot(static_pod={"cpu": "1"}), "daemons take 1 of the 1930m cpu"),
    ],
)
def test_a_failed_delivery_names_how_the_node_differs_from_the_plan(boot, named):
    world = world_of(m.node_pool(allowed={"team": ["a"]}))
    world.kubelets.boot = lambda _: boot
    world.cluster.apply(m.pod("web", cpu="1500m", nodeSelector={"team": "a"}))
    assert named in first_failure(world)


def test_a_node_that_failed_leaves_whatever_the_budgets_and_consolidate_after_say():
    disruption = {"consolidateAfter": "Never", "budgets": [{"nodes": "0"}]}
    world = world_of(m.node_pool(disruption=disruption))
    world.kubelets.boot = lambda _: Boot(taints=[TAINT])
    world.cluster.apply(m.pod("web"))
    world.run(12 * MINUTE)
    (gone,) = Nodes(world.table).gone()
    assert gone.leaving.reason is Reason.NEVER_JOINED
    assert TAINT in gone.leaving.message


def test_pods_that_went_away_count_neither_for_nor_against_a_node():
    world = world_of()
    world.kubelets.boot = lambda _: Boot(taints=[TAINT])
    world.cluster.apply(m.deployment("web", 1))
    world.run(3 * MINUTE)
    world.cluster.scale("default/web", 0)
    world.run(10 * MINUTE)
    assert [claim.leaving.reason for claim in Nodes(world.table).gone()] == [Reason.EMPTY]
    assert not Feedback(world.table).backoffs


def test_pods_that_a_cap_leaves_waiting_are_no_failure_of_the_nodes_that_were_bought():
    world = world_of(m.node_pool(limits={"nodes": 2}))
    world.cluster.apply(m.deployment("web", 6, alone=True))
    world.run(20 * MINUTE)
    assert (len(world.ec2.machines), len(world.cluster.pending)) == (2, 4)
    assert not told(world, "DeliveryFailed")


@pytest.mark.parametrize("boot", [Boot(short={"cpu": "2"}), Boot(static_pod={"cpu": "2"})])
def test_less_room_is_learned_for_every_type_of_the_class_from_one_node(boot):
    world = world_of(types=("m5.xlarge", "c5.xlarge", "r5.xlarge", "m5.2xlarge"))
    world.kubelets.boot = lambda _: boot
    world.cluster.apply(m.deployment("web", 1, cpu="3", alone=True))
    assert runs_all(world, within=5 * MINUTE)
    world.cluster.scale("default/web", 2)
    assert runs_all(world)
    bought = [machine.instance_type for machine in world.ec2.machines.values()]
    assert bought == ["c5.xlarge", "m5.2xlarge", "m5.2xlarge"]


def test_a_shortfall_is_forgotten_once_a_node_has_its_full_room():
    world = world_of()
    world.kubelets.boot = lambda _: Boot(short={"cpu": "2"})
    world.cluster.apply(m.deployment("web", 1, cpu="3", alone=True))
    assert runs_all(world)
    world.run(MINUTE)
    assert Feedback(world.table).shortfalls
    world.kubelets.boot = lambda _: Boot()
    world.cluster.scale("default/web", 2)
    world.run(4 * MINUTE)
    assert not Feedback(world.table).shortfalls


def test_bottlerocket_s_reserved_cpus_cost_no_wasted_launch():
    user_data = '[settings.kubernetes]\nreserved-cpus = "0-1"\n'
    images = [{"alias": "bottlerocket@latest"}]
    world = world_of(m.node_class(amiSelectorTerms=images, userData=user_data))
    world.cluster.apply(m.pod("web", cpu="3"))
    assert runs_all(world)
    assert [machine.instance_type for machine in world.ec2.machines.values()] == ["m5.2xlarge"]


@pytest.mark.parametrize("where", ["beside", "instead"])
def test_registration_lifts_karpenter_s_unregistered_taint_and_adds_the_pool_s(where):
    taint = {"key": "team", "value": "a", "effect": "NoSchedule"}
    world = world_of(m.node_pool(node={"taints": [taint]}))
    world.kubelets.boot = lambda _: Boot(karpenter_taint=where)

    def forget_the_pool_s_taint(change):
        if change.resource == "nodes" and change.new and not change.old:
            change.new["spec"]["taints"].remove(taint)

    world.cluster.store.listeners.append(forget_the_pool_s_taint)
    world.cluster.apply(m.pod("web", tolerations=[{"key": "team", "operator": "Exists"}]))
    assert runs_all(world)
    (node,) = world.cluster.nodes
    assert (node["spec"]["taints"], len(world.ec2.machines)) == ([taint], 1)


def test_no_pod_is_evicted_for_a_replacement_that_is_ready_and_useless():
    world = world_of()
    world.cluster.apply(m.deployment("web", 3, alone=True))
    assert runs_all(world)
    world.run(2 * MINUTE)
    world.kubelets.boot = lambda _: Boot(taints=[TAINT])
    configure(world, m.node_class(userData="#!/bin/sh\necho changed\n"))
    world.run(2 * HOUR)
    assert not world.cluster.evictions
    assert 4 <= len(world.ec2.machines) <= 6


def with_a_ready_node_that_the_scheduler_refuses():
    world = world_of(m.node_pool(allowed={INSTANCE_TYPE: ["m5.2xlarge"]}))
    world.cluster.apply(m.deployment("old", 1))
    assert runs_all(world)
    world.run(2 * MINUTE)
    (node,) = world.cluster.nodes
    return world, node["metadata"]["name"]


def test_a_pod_that_the_scheduler_keeps_off_a_node_that_seems_to_fit_gets_one_new_node():
    world, name = with_a_ready_node_that_the_scheduler_refuses()
    world.cluster.refuse("web", on=lambda node: node["metadata"]["name"] == name)
    world.cluster.apply(m.deployment("web", 3))
    world.run(5 * MINUTE)
    assert len(world.ec2.machines) == 1
    assert runs_all(world, within=5 * MINUTE)
    assert len(world.ec2.machines) == 2
    assert len(told(world, "RefusedByScheduler")) == 3


def test_a_pod_that_the_scheduler_refuses_everywhere_gets_only_trial_nodes():
    world, _ = with_a_ready_node_that_the_scheduler_refuses()
    world.cluster.refuse("web", on=lambda _: True)
    world.cluster.apply(m.deployment("web", 3))
    world.run(HOUR)
    assert 2 <= len(world.ec2.machines) - 1 <= 5
    assert "kube-scheduler refuses" in next(iter(told(world, "BackingOff").values()))
