"""The structures that keep many pools, workloads and sizes cheap give the plain answers."""

from collections import Counter
from random import Random

import numpy as np
import pytest

from dunnage.model.labels import HOSTNAME, INSTANCE_TYPE, ZONE
from dunnage.model.pools import Limits
from dunnage.planning.provisioning import Provisioner
from dunnage.planning.provisioning.context import PlanningContext
from dunnage.planning.provisioning.offerings.bitsets import members
from dunnage.planning.provisioning.offerings.columns import Partition, bits_of, flags_of
from dunnage.planning.provisioning.packing import strategies
from tests import builders as b


@pytest.mark.parametrize("size", [0, 1, 8, 9, 200])
def test_a_partition_agrees_with_a_visit_to_each_member(size):
    keys, positions = [5, 9, 2, 7, 4], Random(size).choices(range(4), k=size)
    key_of = [keys[position] for position in positions]

    def having(test):
        return sum(1 << member for member, key in enumerate(key_of) if test(key))

    partition = Partition(keys, np.array(positions, dtype=np.intp))

    assert list(partition.items()) == [(key, having(key.__eq__)) for key in dict.fromkeys(key_of)]
    assert partition.where(lambda key: key > 5) == having(lambda key: key > 5)
    assert partition.by(lambda key: key % 2).get(1, 0) == having(lambda key: key % 2)
    for amount in range(11):
        assert partition.thresholds(float).at_least(amount) == having(amount.__le__)
        assert partition.thresholds(float).above(amount) == having(amount.__lt__)
    assert bits_of(flags_of(having(lambda key: key > 5), size)) == having(lambda key: key > 5)


def test_each_pool_has_its_own_types_at_its_own_cost_and_the_cheapest_come_first():
    pools = [
        b.pool("small", (INSTANCE_TYPE, "In", "c5.large", "m5.large")),
        b.pool("dear", (INSTANCE_TYPE, "In", "c5.large"), (ZONE, "In", b.ZONE_B), node_cost=0.005),
    ]

    offerings = PlanningContext(b.situation(pools=pools)).index.offerings

    assert [(made.target.pool.name, made.price) for made in offerings] == [
        *[("small", 0.085)] * 3,
        ("dear", 0.085),
        *[("small", 0.096)] * 3,
    ]


def test_a_cpu_limit_rules_out_large_types_only_in_its_own_pool():
    pools = [b.pool(f"up-to-{most}", limits=Limits({"cpu": most * 1000})) for most in (2, 8)]
    context = PlanningContext(b.situation(pools=[*pools, b.pool("open")]))

    largest = Counter()
    for number in members(context.headroom.affordable()):
        _, _, target, node_type = context.index.offerings[number]
        largest |= {target.pool.name: node_type.instance_type.vcpus}

    assert largest == {"up-to-2": 2, "up-to-8": 8, "open": 32}


@pytest.fixture
def problems(monkeypatch):
    """The problem of each search for patterns."""
    seen, refined = [], strategies.refined

    def recording(problem, *arguments):
        seen.append(problem)
        return refined(problem, *arguments)

    monkeypatch.setattr(strategies, "refined", recording)
    return seen


def test_many_deployments_share_size_classes_and_still_keep_their_replicas_apart(problems):
    pods = [
        pod
        for number in range(170)
        for pod in b.pods(
            2 + number % 3,
            f"app-{number}",
            ("250m", "1")[number % 2],
            anti_affinities=(b.affinity(HOSTNAME, f"app-{number}"),),
        )
    ]

    plan = Provisioner(b.situation(pods)).plan()

    assert len(problems[0].sizes) == 2
    assert sorted(pod.key for launch in plan.launches for pod in launch.pods) == sorted(
        pod.key for pod in pods
    )
    for launch in plan.launches:
        assert len({pod.labels["app"] for pod in launch.pods}) == len(launch.pods)
    assert plan.lower_bound <= plan.hourly_cost <= 1.15 * plan.lower_bound


def test_pods_of_very_many_sizes_get_five_strategies_and_a_cost_near_the_bound(problems):
    random = Random(0)
    pods = [
        b.pod(f"odd-{number}", f"{100 + 7 * number}m", f"{random.randint(100, 6000)}Mi")
        for number in range(330)
    ]

    plan = Provisioner(b.situation(pods)).plan()

    assert problems.count(problems[0]) == 5
    assert sum(len(launch.pods) for launch in plan.launches) == len(pods)
    assert plan.hourly_cost <= 1.15 * plan.lower_bound
