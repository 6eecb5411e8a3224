"""Clusters that are already running, for plans of removals."""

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
    """With budgets that hold nothing back, unless the test gives its own."""
    terms += ((INSTANCE_TYPE, "In", *types),) if types else ()
    return builders.pool(name, *terms, **{"budgets": ALL_AT_ONCE} | fields)


def host(name, kind="m5.xlarge", pods=0, *, cpu="1", memory="1Gi", pod=None, claim=None, **node):
    """A day-old node, its claim and its pods. `pod` and `claim` are further fields for those."""
    made = builders.node(name, kind, **{"created_at": ago(days=1)} | node)
    running = builders.pods(
        pods, f"on-{name}", cpu, memory, node=name, **{"app": "web"} | (pod or {})
    )
    return made, builders.claim(made, **(claim or {})), running


def full(name, **fields):
    """A node that nothing could replace for less."""
    return host(name, "c5.xlarge", 3, cpu="1250m", **fields)


def draining(reason=Reason.DRIFTED, since=NOW, **fields):
    """Fields for the claim of a node that is leaving."""
    return {"state": State.DRAINING, "leaving": Departure(reason, "", since, **fields)}


def running(*hosts, pods=(), others=(), supply=None, **fields):
    """`others` are nodes that are not ours; `supply` is fields of Supply."""
    made = builders.situation(
        [*pods, *(pod for _, _, on_node in hosts for pod in on_node)],
        nodes=[*others, *(node for node, _, _ in hosts)],
        claims=[claim for _, claim, _ in hosts],
        **{"pools": [pool()]} | fields,
    )
    return replace(made, supply=replace(made.supply, **(supply or {})))


def pod_budget(allowed, app="web", name="web", **fields):
    return PodBudget(f"default/{name}", builders.selector(app=app), allowed, **fields)


def removed(plan):
    return {removal.node: removal.reason for removal in plan.removals}


def bought(plan):
    return sorted(launch.planned.instance_type.name for launch in plan.launches)
