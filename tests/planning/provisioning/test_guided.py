"""A guided plan is as tight as can be found, and its pods can be bound in any order."""

from collections import Counter
from dataclasses import replace
from random import Random

import pytest

from dunnage.model.backoff import workload_of
from dunnage.model.claims import State
from dunnage.model.configuration import Settings
from dunnage.model.labels import ZONE
from dunnage.planning.provisioning import Provisioner
from dunnage.planning.provisioning.packing import search
from tests.builders import (
    ZONE_A,
    ZONE_B,
    ZONE_C,
    affinity,
    catalog,
    claim,
    instance_type,
    node,
    pod,
    pods,
    requires,
    situation,
    spread,
)
from tests.planning.plans import planned, pods_by, types

GUIDED = Settings(is_guided=True)
# The worked example of docs/optimiser.md.
JOBS = [
    *pods(10, "build", "3", "2Gi", owner_kind="Job"),
    *pods(6, "index", "500m", "10Gi", owner_kind="Job"),
]
FOUR_TYPES = catalog(
    {
        instance_type("c5.xlarge", 4, 8): 0.17,
        instance_type("m5.xlarge", 4, 16): 0.192,
        instance_type("r5.xlarge", 4, 32): 0.252,
        instance_type("m5.4xlarge", 16, 64): 0.768,
    }
)


def test_guided_pods_get_the_tightest_packing_without_a_simulation(monkeypatch):
    cautious = planned(JOBS, catalog=FOUR_TYPES)
    monkeypatch.delattr(search, "stranded")
    guided = planned(JOBS, catalog=FOUR_TYPES, settings=GUIDED)
    assert types(guided) == ["m5.4xlarge", "m5.4xlarge", "m5.xlarge"]
    assert cautious.guidance_saving == pytest.approx(cautious.hourly_cost - guided.hourly_cost)
    assert cautious.guidance_saving > 0.1
    assert guided.guidance_saving == 0


def test_small_pods_are_kept_to_fill_the_nodes_of_large_ones():
    sizes = [(25, "1100m"), (34, "900m"), (24, "2300m"), (25, "800m")]
    waiting = [one for count, cpu in sizes for one in pods(count, f"job-{cpu}", cpu, "100Mi")]
    one_type = catalog({instance_type("c5.xlarge", 4, 8): 0.17})
    plan = planned(waiting, catalog=one_type, settings=GUIDED)
    # Greedy patterns alone take 39 nodes.
    assert len(plan.launches) <= 37


def test_pods_that_are_moved_keep_the_cautious_packing():
    running = [replace(job, node="old", pending=False) for job in JOBS]
    fields = {"nodes": [node("old")], "catalog": FOUR_TYPES}
    guided, unguided = (
        Provisioner(situation(running, settings=settings, **fields)).what_if(["old"])
        for settings in (GUIDED, Settings())
    )
    assert types(guided) == types(unguided) != ["m5.4xlarge", "m5.4xlarge", "m5.xlarge"]


def test_a_burst_shares_no_node_with_the_pods_of_a_draining_node():
    old = node("old")
    plan = planned(
        [*pods(20, cpu="300m"), pod("moved", "100m", "10Mi", node="old")],
        nodes=[old],
        claims=[claim(old, State.DRAINING)],
        settings=GUIDED,
    )
    kinds = [{one.pending for one in launch.pods} for launch in plan.launches]
    assert {False} in kinds
    assert {True, False} not in kinds


def awaited(name, bought_for, kind="m5.xlarge"):
    return claim(
        node(name, kind),
        State.LAUNCHED,
        id=f"default-{name}",
        bought_for=Counter(one.shape.digest for one in bought_for),
        demand=Counter(map(workload_of, bought_for)),
    )


def placements(plan):
    return {placement.pod.name: placement.node for placement in plan.placed}


def test_a_reserved_pod_is_seated_on_its_own_claim_before_older_pods():
    oldest, second, third = pods(3, cpu="3")
    plan = planned(
        [oldest, replace(second, reserved_node="b"), replace(third, reserved_node="a")],
        claims=[awaited("a", [third]), awaited("b", [second])],
        settings=GUIDED,
    )
    assert placements(plan) == {"web-1": "default-b", "web-2": "default-a"}
    assert [launch.pods for launch in plan.launches] == [(oldest,)]


def test_a_pod_whose_claim_has_gone_is_bought_for_again():
    assert len(planned([pod(reserved_node="gone")], settings=GUIDED).launches) == 1


@pytest.mark.parametrize("first_is_bound", [False, True])
def test_a_claim_seats_no_more_of_a_shape_than_it_was_bought_for(first_is_bound):
    first, copy = pods(2, cpu="1500m", reserved_node="a")
    other = pod("other", "2", reserved_node="" if first_is_bound else "a")
    if first_is_bound:
        first, copy = replace(first, node="a", pending=False), replace(copy, reserved_node="")
    plan = planned(
        [first, copy, other],
        nodes=[node("a")],
        claims=[awaited("a", [first, other])],
        settings=GUIDED,
    )
    assert placements(plan)["other"] == "default-a"
    assert [launch.pods for launch in plan.launches] == [(copy,)]


def test_a_pod_that_is_reserved_for_spare_room_keeps_it():
    own, late = pod("own", "2", reserved_node="a"), pod("late", "1", reserved_node="a")
    plan = planned(
        [own, late, pod("newer", "1500m")], claims=[awaited("a", [own])], settings=GUIDED
    )
    assert placements(plan) == {"own": "default-a", "late": "default-a"}


def may_bind(one, zone, bound, zones):
    """kube-scheduler's filters on the zone, for pods that are selected by their `app` label."""

    def counts(rule):
        return Counter(where for other, where in bound if selects(rule, other))

    def selects(rule, other):
        return rule.selector.matches(other.namespace, other.labels, {})

    for rule in one.shape.spreads:
        seen = counts(rule)
        if seen[zone] + selects(rule, one) - min(seen[each] for each in zones) > rule.max_skew:
            return False
    return all(
        counts(rule)[zone] or (selects(rule, one) and not counts(rule))
        for rule in one.shape.affinities
    )


def left_unbound(plan, random):
    """Joins the nodes in a random order, and binds each pod to its node once the rules allow."""
    bound, waiting, zones = [], [], set()
    for launch in random.sample(plan.launches, len(plan.launches)):
        zones.add(launch.zone)
        waiting += [(one, launch.zone) for one in launch.pods]
        random.shuffle(waiting)
        while entry := next((each for each in waiting if may_bind(*each, bound, zones)), None):
            waiting.remove(entry)
            bound.append(entry)
    return waiting


SPREAD = {"spreads": (spread(ZONE, "web"),)}
TOGETHER = {"affinities": (affinity(ZONE, "web"),)}
IN_C = {"node_selector": {ZONE: ZONE_C}}
TIED_PODS = {
    "a spread": pods(10, **SPREAD),
    "a spread that counts other pods": [*pods(4, **SPREAD), *pods(9, "job", "2", app="web")],
    "a spread that counts pods of one zone": [
        *pods(7, **SPREAD),
        *pods(3, "job", "100m", app="web", **IN_C),
    ],
    "a spread over other pods": [*pods(6, "client", **SPREAD), *pods(7, cpu="300m")],
    "an affinity for other pods": [*pods(4, "client", "3", **TOGETHER), *pods(2, **IN_C)],
    "an affinity that counts other pods": [
        *pods(3, cpu="3", **TOGETHER),
        *pods(1, "job", app="web", preferred_terms=((1, requires((ZONE, "In", ZONE_B))),)),
    ],
}


@pytest.mark.parametrize("case", TIED_PODS)
def test_every_pod_is_bound_to_its_node_in_whichever_order_the_nodes_join(case):
    plan = planned(TIED_PODS[case], settings=GUIDED)
    assert not plan.unplaced
    for seed in range(30):
        assert left_unbound(plan, Random(seed)) == []


def test_pods_that_only_a_preferred_spread_counts_are_not_tied_to_zones():
    soft = pods(1, spreads=(spread(ZONE, "web", required=False),), node_selector={ZONE: ZONE_A})
    plan = planned([*soft, *pods(2, "job", "100m", app="web")], settings=GUIDED)
    assert pods_by(plan, ZONE) == {ZONE_A: 3}


def test_a_counted_pod_that_no_type_holds_is_told_so():
    plan = planned([*pods(3, **SPREAD), pod("huge", "500", app="web")], settings=GUIDED)
    assert [(entry.pod.name, entry.reason) for entry in plan.unplaced] == [("huge", "TooLarge")]
