from collections import Counter
from dataclasses import replace

from benchmarks.first_fit.scheduler import first_fit
from dunnage.model.labels import HOSTNAME, INSTANCE_TYPE, ZONE
from dunnage.model.taints import Taint
from tests import builders
from tests.builders import (
    affinity,
    catalog,
    instance_type,
    node,
    pod,
    pods,
    pool,
    situation,
    spread,
)

SMALL = pool("default", (INSTANCE_TYPE, "In", "m5.large", "m5.xlarge"))


def types_of(plan):
    return sorted(launch.planned.instance_type.name for launch in plan.launches)


def test_a_claim_grows_without_a_look_at_the_price():
    prices = {instance_type("m5.large", 2, 8): 0.1, instance_type("m5.8xlarge", 32, 128): 1.6}
    plan = first_fit(situation(pods(2, cpu="1500m"), catalog=catalog(prices)))
    assert types_of(plan) == ["m5.8xlarge"]


def test_a_full_claim_opens_another_and_each_gets_its_cheapest_type():
    assert types_of(first_fit(situation(pods(4), pools=[SMALL]))) == ["m5.large", "m5.xlarge"]


def test_daemons_count_on_every_claim():
    plan = first_fit(situation(pods(1), pools=[SMALL], daemons=(builders.daemon(cpu="1"),)))
    assert types_of(plan) == ["m5.xlarge"]


def test_the_claim_with_fewest_pods_is_tried_first():
    plan = first_fit(situation(pods(2, "big", cpu=3) + pods(4, cpu="100m"), pools=[SMALL]))
    assert [len(launch.pods) for launch in plan.launches] == [3, 3]


def test_existing_nodes_fill_before_any_claim():
    plan = first_fit(situation(pods(4), nodes=[node()]))
    assert (len(plan.placed), types_of(plan)) == (3, ["c5.large"])


def test_booting_nodes_are_not_bought_twice():
    before = situation(pods(40))
    after = replace(before, claims=tuple(builders.claims_for(first_fit(before))))
    assert len(first_fit(after).placed) == 40


def test_pools_are_tried_by_weight_and_then_by_name_descending():
    tainted = pool("z", weight=9, taints=(Taint("gpu", "NoSchedule"),))
    pools = [pool("a", weight=5), pool("b", weight=5), pool("c"), tainted]
    assert first_fit(situation(pods(1), pools=pools)).launches[0].pool == "b"


def test_a_gpu_type_is_passed_over_even_when_it_is_cheaper():
    prices = {
        instance_type("g5.xlarge", 4, 16, gpus=1): 0.1,
        instance_type("m5.xlarge", 4, 16): 0.2,
    }
    assert types_of(first_fit(situation(pods(1), catalog=catalog(prices)))) == ["m5.xlarge"]


def test_a_zone_spread_pins_claims_to_the_emptiest_zone():
    plan = first_fit(situation(pods(7, spreads=(spread(ZONE, "web"),))))
    counts = Counter(launch.zone for launch in plan.launches for _ in launch.pods)
    assert sorted(counts.values()) == [2, 2, 3]


def test_anti_affinity_holds_in_both_directions():
    loner = pod("loner", cpu=2, app="loner", anti_affinities=(affinity(HOSTNAME, "web"),))
    plan = first_fit(situation([loner, *pods(2)]))
    assert sorted(len(launch.pods) for launch in plan.launches) == [1, 2]


def test_pods_that_want_each_others_zone_share_one():
    plan = first_fit(situation(pods(9, affinities=(affinity(ZONE, "web"),)), pools=[SMALL]))
    assert [launch.zone for launch in plan.launches] == [builders.ZONE_A] * 3


def test_a_pod_that_fits_nowhere_is_reported():
    plan = first_fit(situation([pod("huge", cpu=500), pod()]))
    assert [left.pod.name for left in plan.unplaced] == ["huge"]
