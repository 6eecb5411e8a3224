"""Compares the bill of a plan with the least possible one, found by enumeration.

The enumeration shares nothing with the planner or with its bill but the room of each type.
"""

import random
from functools import cache
from itertools import product

import pytest

from dunnage.model.labels import ON_DEMAND, SPOT
from dunnage.planning.allocatable import machine_of
from dunnage.planning.provisioning import Provisioner
from tests import builders
from tests.prices.priced import committed, reserved, savings_plan

FAMILIES = {"c5": (2, 0.0425), "m5": (4, 0.048), "r5": (8, 0.063)}  # GiB and dollars for a vCPU
SIZES = {"large": 2, "xlarge": 4, "2xlarge": 8, "4xlarge": 16}
PRICES = {
    builders.instance_type(f"{family}.{size}", vcpus, vcpus * gib): round(vcpus * price, 4)
    for family, (gib, price) in FAMILIES.items()
    for size, vcpus in SIZES.items()
}
CATALOG = builders.catalog(PRICES, zones=(builders.ZONE_A,), spot_share=0.6)
DISK = 20 * 0.08 / 730


def covers(commitment, node):
    name, capacity_type = node
    scope = commitment.name.removesuffix("-plan")
    return capacity_type == ON_DEMAND and scope in ("any", name, name.split(".")[0])


def price(node):
    return CATALOG.price(node[0], builders.ZONE_A, node[1])


def bill(nodes, commitments):
    """Commitments come in their order of use, and the narrower plan has the higher discount."""
    owed, total = [price(node) for node in nodes], DISK * len(nodes)
    for commitment in commitments:
        matching = [number for number, node in enumerate(nodes) if covers(commitment, node)]
        if commitment.count:
            total += (
                commitment.count * price((commitment.name, ON_DEMAND)) * (1 - commitment.discount)
            )
            for number in matching[: commitment.count]:
                owed[number] = 0
        else:
            total += commitment.hourly
            credit = commitment.hourly / (1 - commitment.discount)
            for number in matching:
                paid = min(credit, owed[number])
                owed[number] -= paid
                credit -= paid
    return total + sum(owed)


def least_bill(situation, shapes, counts, capacity_types):
    commitments, node_class = situation.config.settings.commitments, builders.node_class()
    rooms = {kind.name: machine_of(situation, node_class, kind).allocatable for kind in PRICES}

    @cache
    def nodes_for(mix):
        """Of the nodes that hold the mix, the cheapest under each set of commitments."""
        best = {}
        for node in sorted(product(rooms, capacity_types), key=price):
            if all(
                sum(shape[name] * count for shape, count in zip(shapes, mix, strict=True))
                <= rooms[node[0]][name]
                for name in ("cpu", "memory", "pods")
            ):
                best.setdefault(tuple(covers(one, node) for one in commitments), node)
        return list(best.values())

    @cache
    def purchases(left):
        if not any(left):
            return {()}
        first = next(size for size, count in enumerate(left) if count)
        return {
            tuple(sorted((node, *others)))
            for mix in product(*(range(count + 1) for count in left))
            if mix[first]
            for node in nodes_for(mix)
            for others in purchases(tuple(a - b for a, b in zip(left, mix, strict=True)))
        }

    return min(bill(nodes, commitments) for nodes in purchases(counts))


def bill_over_least(seed):
    draw = random.Random(seed)
    counts = tuple(draw.randint(1, 3) for _ in range(draw.randint(1, 3)))
    groups = [
        builders.pods(count, f"app{size}", f"{draw.randint(3, 70)}00m", f"{draw.randint(1, 24)}Gi")
        for size, count in enumerate(counts)
    ]
    family = draw.choice(list(FAMILIES))
    choices = [
        reserved(draw.choice(list(CATALOG.types)), draw.randint(1, 2)),
        savings_plan(family, round(draw.uniform(0.05, 0.6), 2)),
        savings_plan(None, round(draw.uniform(0.05, 0.4), 2), discount=0.2),
    ]
    commitments = [one for one in choices if draw.random() < 0.5] or [choices[1]]
    capacity_types = draw.choice([(ON_DEMAND,), (ON_DEMAND, SPOT)])
    situation = builders.situation(
        [pod for group in groups for pod in group],
        pools=[builders.pool(capacity_types=capacity_types)],
        catalog=CATALOG,
        settings=committed(*commitments, is_guided=draw.random() < 0.5),
    )
    plan = Provisioner(situation).plan()
    assert sum(len(launch.pods) for launch in plan.launches) == sum(counts)
    bought = [(one.planned.instance_type.name, one.capacity_type) for one in plan.launches]
    shapes = [group[0].shape.requests for group in groups]
    return bill(bought, commitments) / least_bill(situation, shapes, counts, capacity_types)


@pytest.mark.parametrize("seed", range(40))
def test_the_bill_of_a_small_random_case_is_within_two_percent_of_the_least(seed):
    assert 1 - 1e-6 <= bill_over_least(seed) <= 1.02
