"""Packings are valid, repeatable and cheap, and allow for how kube-scheduler fills nodes."""

from collections import Counter
from random import Random

import pytest

from dunnage.model.backoff import Backoff, Cause, workload_of
from dunnage.model.blame import Suspect, Trait
from dunnage.model.caps import summed
from dunnage.model.labels import HOSTNAME, ZONE
from dunnage.model.pools import Limits
from dunnage.model.resources import Resources
from tests import builders as b
from tests.planning.plans import planned, supply, types


def mixed(seed):
    random, pods = Random(seed), []
    for number in range(random.randint(1, 6)):
        name = f"app{number}"
        rules = [
            {},
            {"spreads": (b.spread(random.choice([ZONE, HOSTNAME]), name),)},
            {"anti_affinities": (b.affinity(HOSTNAME, f"app{random.randint(0, number)}"),)},
            {"affinities": (b.affinity(ZONE, name),)},
            {"node_selector": {ZONE: random.choice(b.ZONES)}},
            {"storage": f"{random.randint(1, 300)}Gi"},
            {"priority": 5},
        ]
        size = f"{random.randint(50, 6000)}m", f"{random.randint(64, 12000)}Mi"
        pods += b.pods(random.randint(1, 12), name, *size, **random.choice(rules))
    amounts = random.choice([{}, {}, {"nodes": 4}, {"cpu": 40_000}, {"hourlyCost": 2_000_000}])
    return pods, {"pools": [b.pool(limits=Limits(amounts))], "daemons": (b.daemon(),)}


@pytest.mark.parametrize("seed", range(30))
def test_a_plan_is_sound(seed):
    pods, fields = mixed(seed)
    plan = planned(pods, **fields)

    for launch in plan.launches:
        requests = Resources.total(pod.shape.requests for pod in launch.pods + fields["daemons"])
        assert all(requests.fits(option.allocatable) for option in launch.options)
    limits = fields["pools"][0].limits.amounts
    for cap, amount in summed(launch.charges for launch in plan.launches).items():
        assert amount <= limits.get(cap.measure, amount)
    assert limits or not plan.unplaced
    assert 0 < plan.lower_bound <= plan.hourly_cost

    assert planned(pods[::-1], **fields) == plan
    while_booting = planned(pods, claims=b.claims_for(plan), **fields)
    assert len(while_booting.unplaced) <= len(plan.unplaced)
    assert limits or not while_booting.launches


@pytest.mark.parametrize("seed", range(15))
def test_suspects_leave_no_pod_out_and_a_back_off_allows_exactly_one_launch(seed):
    (pods, _), random = mixed(seed), Random(seed)
    values = [(Trait.ZONE, zone) for zone in b.ZONES]
    values += [(Trait.INSTANCE_TYPE, name) for name in b.CATALOG.types]
    suspects = tuple(Suspect(*value, "failed") for value in random.sample(values, 8))
    assert not planned(pods, supply=supply(suspects=suspects)).unplaced

    workload = workload_of(random.choice(pods))
    backoffs = {workload: Backoff(Cause.TAINT, "a taint", "declare it", "a pod", rounds=2)}
    feedback = supply(suspects=suspects, backoffs=backoffs, trials={workload: b.NOW})
    plan = planned(pods, supply=feedback)
    held = [{workload_of(pod) for pod in launch.pods} for launch in plan.launches]
    assert [workloads for workloads in held if workload in workloads] == [{workload}]
    assert {workload_of(unplaced.pod) for unplaced in plan.unplaced} <= {workload}


def test_the_worked_example_in_the_docs_comes_out_as_written():
    names = ("c5.xlarge", "m5.xlarge", "r5.xlarge", "m5.4xlarge")
    prices = {kind: price for kind, price in b.PRICES.items() if kind.name in names}
    pods = b.pods(10, "build", 3, "2Gi", owner_kind="Job")
    pods += b.pods(6, "index", "500m", "10Gi", owner_kind="Job")
    plan = planned(pods, catalog=b.catalog(prices, zones=b.ZONES[:1]))
    assert Counter(types(plan)) == {"m5.4xlarge": 1, "m5.xlarge": 2, "c5.xlarge": 4}
    assert (round(plan.hourly_cost, 3), round(plan.lower_bound, 3)) == (1.847, 1.511)


def test_pods_of_opposite_shapes_share_nodes():
    plan = planned(b.pods(30, "cpu", 3, "1Gi") + b.pods(30, "memory", "800m", "13Gi"))
    assert plan.hourly_cost < 1.12 * plan.lower_bound


def test_pods_that_all_differ_are_packed_tightly():
    random = Random(0)
    sizes = [(f"{random.randint(50, 2000)}m", f"{random.randint(64, 8000)}Mi") for _ in range(400)]
    plan = planned([b.pod(f"pod-{number}", *size) for number, size in enumerate(sizes)])
    assert not plan.unplaced
    assert plan.hourly_cost < 1.1 * plan.lower_bound


def test_small_nodes_that_the_scheduler_would_leave_empty_are_not_bought():
    """Packed tightly, each small pod has a small node, but would be scheduled on a large one."""
    prices = {b.instance_type("m5.large", 2, 8): 0.09, b.instance_type("m5.4xlarge", 16, 64): 0.8}
    pods = b.pods(8, "large", 15, owner_kind="Job") + b.pods(16, "small", "1900m", owner_kind="Job")
    assert set(types(planned(pods, catalog=b.catalog(prices)))) == {"m5.4xlarge"}


def test_zones_of_equal_price_are_balanced_with_the_nodes_that_exist():
    plan = planned(b.pods(5, cpu=30), nodes=[b.node(zone=b.ZONE_A)])
    assert Counter(launch.zone for launch in plan.launches) == {
        b.ZONE_A: 1,
        b.ZONE_B: 2,
        b.ZONE_C: 2,
    }


def test_like_nodes_share_their_options():
    plan = planned(b.pods(60, cpu=3, anti_affinities=(b.affinity(HOSTNAME, "web"),)))
    assert len({(launch.subnet, id(launch.options)) for launch in plan.launches}) == 3


def test_a_few_pods_get_the_packing_with_the_lowest_planned_cost():
    prices = {
        b.instance_type("m5.large", 2, 8): 0.096,
        b.instance_type("m5.4xlarge", 16, 64): 0.768,
    }
    plan = planned([b.pod("large", 15), b.pod("small", "1500m")], catalog=b.catalog(prices))
    assert types(plan) == ["m5.4xlarge", "m5.large"]


def test_many_pods_whose_node_count_is_set_by_anti_affinity_get_like_nodes():
    """A few large nodes would hold the other pods most cheaply, but the scheduler spreads them."""
    prices = {
        b.instance_type("m5.large", 2, 8): 0.1,
        b.instance_type("m5.xlarge", 4, 16): 0.19,
        b.instance_type("r5.xlarge", 4, 32): 0.195,
        b.instance_type("m5.8xlarge", 32, 128): 1.3,
    }
    loners = b.pods(100, "loner", 1, anti_affinities=(b.affinity(HOSTNAME, "loner"),))
    plan = planned(loners + b.pods(300, "other", "900m"), catalog=b.catalog(prices))
    assert Counter(types(plan)) == {"m5.xlarge": 100}


def test_like_nodes_are_not_bought_for_many_pods_at_any_price():
    loners = b.pods(400, "loner", "100m", anti_affinities=(b.affinity(HOSTNAME, "loner"),))
    plan = planned(loners + b.pods(10, "large", 30))
    assert (
        plan.hourly_cost
        < 1.05 * planned(loners).hourly_cost + planned(b.pods(10, cpu=30)).hourly_cost
    )
