"""Builds clusters that are already running, for plans of removals."""

from dataclasses import replace
from datetime import timedelta

from dunnage.model.claims import Departure, Reason, State
from dunnage.model.cluster import PodBudget
from dunnage.model.labels import INSTANCE_TYPE
from dunnage.model.pools import Budget
from tests import builders
from tests.builders import NOW

ALL_AT_ONCE = (Budget(100),)


def ago(**length):
    return NOW - timedelta(**length)


def pool(name="default", *terms, types=(), **fields):
    """Returns a pool with budgets that hold nothing back, unless the test gives its own."""
    terms += ((INSTANCE_TYPE, "In", *types),) if types else ()
    return builders.pool(name, *terms, **{"budgets": ALL_AT_ONCE} | fields)


def node_with(
    name, kind="m5.xlarge", pods=0, *, cpu="1", memory="1Gi", pod=None, claim=None, **node
):
    """Returns a day-old node, its claim and its pods. `pod` and `claim` are fields for those."""
    built = builders.node(name, kind, **{"created_at": ago(days=1)} | node)
    running = builders.pods(
        pods, f"on-{name}", cpu, memory, node=name, **{"app": "web"} | (pod or {})
    )
    return built, builders.claim(built, **(claim or {})), running


def full_node(name, **fields):
    """Returns a node that nothing could replace for less."""
    return node_with(name, "c5.xlarge", 3, cpu="1250m", **fields)


def draining(reason=Reason.DRIFTED, since=NOW, **fields):
    """Returns the fields for the claim of a node that is leaving."""
    return {"state": State.DRAINING, "leaving": Departure(reason, "", since, **fields)}


def running(*nodes, pods=(), others=(), supply=None, **fields):
    """Returns a situation with these nodes. `others` are not ours; `supply` has Supply's fields."""
    built = builders.situation(
        [*pods, *(pod for _, _, on_node in nodes for pod in on_node)],
        nodes=[*others, *(node for node, _, _ in nodes)],
        claims=[claim for _, claim, _ in nodes],
        **{"pools": [pool()]} | fields,
    )
    return replace(built, supply=replace(built.supply, **(supply or {})))


def pod_budget(allowed, app="web", name="web", **fields):
    return PodBudget(f"default/{name}", builders.selector(app=app), allowed, **fields)


def removed(plan):
    return {removal.node: removal.reason for removal in plan.removals}


def bought(plan):
    return sorted(launch.planned.instance_type.name for launch in plan.launches)
