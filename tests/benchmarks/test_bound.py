from random import Random

import pytest

from benchmarks.bound import lower_bound
from benchmarks.first_fit.scheduler import first_fit
from dunnage.model.labels import HOSTNAME
from tests.builders import affinity, catalog, instance_type, pod, pods, situation

DISK = 20 * 0.08 / 730
TWO_TYPES = catalog(
    {instance_type("m5.large", 2, 8): 0.1, instance_type("m5.xlarge", 4, 16): 0.5},
)


def bound_of(waiting):
    return lower_bound(situation(waiting, catalog=TWO_TYPES))


def test_the_bound_buys_fractions_of_the_best_type():
    assert bound_of(pods(10)) == pytest.approx(10 / 1.93 * (0.1 + DISK))


def test_a_pod_is_never_poured_into_a_type_too_small_for_it():
    assert bound_of(pods(1, cpu=3)) == pytest.approx(3 / 3.92 * (0.5 + DISK))


def test_pods_that_shun_each_other_cost_a_node_each():
    loners = pods(5, cpu="100m", anti_affinities=(affinity(HOSTNAME, "web"),))
    assert bound_of(loners) == pytest.approx(5 * (0.1 + DISK))


def test_scratch_space_is_paid_for():
    whole_node = pods(1, cpu="1930m", storage="899Gi")
    assert bound_of(whole_node) == pytest.approx(0.1 + 1000 * 0.08 / 730)


def test_a_pod_that_fits_no_type_has_no_bound():
    with pytest.raises(ValueError, match="fits no type"):
        bound_of([pod(), pod("huge", cpu=64)])


@pytest.mark.parametrize("seed", range(10))
def test_no_packing_costs_less(seed):
    random = Random(seed)
    waiting = [
        pod(f"p{n}", random.randint(1, 8), f"{random.randint(1, 30)}Gi", storage=f"{n}Gi")
        for n in range(30)
    ]
    assert lower_bound(situation(waiting)) <= first_fit(situation(waiting)).hourly_cost
