"""Under `preferences: Ignore`, a pod's preferred rules buy no node and keep none."""

import pytest

from dunnage.model.configuration import Settings
from dunnage.model.labels import HOSTNAME, INSTANCE_TYPE, ZONE
from dunnage.model.taints import PREFER_NO_SCHEDULE, Taint
from dunnage.planning import planner
from dunnage.planning.provisioning import Provisioner
from tests.builders import affinity, claim, node, pod, pods, requires, situation, spread
from tests.planning.plans import planned, types

IGNORE = Settings(ignores_preferences=True)
APART = {"anti_affinities": (affinity(HOSTNAME, "web", weight=100),)}
LARGE = {"preferred_terms": ((1, requires((INSTANCE_TYPE, "In", "m5.8xlarge"))),)}


def test_replicas_that_prefer_separate_nodes_share_them():
    replicas = pods(60, cpu="50m", memory="64Mi", **APART)
    assert len(planned(replicas).launches) == 60
    # Their number, not their size, calls for a second node.
    assert types(planned(replicas, settings=IGNORE)) == ["c5.large", "c5.xlarge"]


def test_a_preferred_spread_and_node_affinity_buy_nothing():
    replicas = pods(
        3, cpu="100m", memory=0, spreads=(spread(ZONE, "web", required=False),), **LARGE
    )
    assert types(planned(replicas)) == ["m5.8xlarge"] * 3
    assert types(planned(replicas, settings=IGNORE)) == ["c5.large"]


def test_required_rules_still_hold():
    replicas = pods(3, anti_affinities=(affinity(HOSTNAME, "web"),))
    assert len(planned(replicas, settings=IGNORE).launches) == 3


def destinations(running, nodes, settings):
    plan = Provisioner(situation(running, nodes=nodes, settings=settings)).what_if(["old"])
    return [placement.node for placement in plan.placed]


def test_a_pod_may_be_moved_off_the_node_that_it_prefers():
    running = [pod("one", node="old", app="web", **APART, **LARGE), pod(node="other", app="web")]
    nodes = [node("old", "m5.8xlarge"), node("other")]
    assert destinations(running, nodes, Settings()) == []
    assert destinations(running, nodes, IGNORE) == ["other"]


def test_a_moved_pod_still_keeps_off_a_soft_taint():
    nodes = [node("old"), node("other", taints=(Taint("spare", PREFER_NO_SCHEDULE),))]
    assert destinations([pod(node="old")], nodes, IGNORE) == []


@pytest.mark.parametrize(("settings", "is_consolidated"), [(Settings(), False), (IGNORE, True)])
def test_consolidation_brings_together_replicas_that_prefer_to_be_apart(settings, is_consolidated):
    nodes = [node(f"node-{number}", "c5.large") for number in range(3)]
    running = [
        pod(
            f"web-{each.name}",
            "100m",
            "64Mi",
            app="web",
            node=each.name,
            created_at=each.created_at,
            **APART,
        )
        for each in nodes
    ]
    claims = list(map(claim, nodes))
    plan = planner.plan(situation(running, nodes=nodes, claims=claims, settings=settings))
    assert bool(plan.removals) == is_consolidated
    assert not plan.launches
