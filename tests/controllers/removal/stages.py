"""Sandboxes in which the real handlers have already settled a workload."""

import json
from dataclasses import replace
from datetime import timedelta

from dunnage.controllers.interruption import give_notice
from dunnage.ledger.nodes import Nodes
from dunnage.model.claims import Notice
from dunnage.model.labels import DO_NOT_DISRUPT, INSTANCE_TYPE
from dunnage.model.taints import DISRUPTED
from dunnage_sandbox import manifests as m
from dunnage_sandbox.cluster.reading import has_condition, is_terminating, taints_of
from tests.controllers.worlds import configure, runs_all, world_of

MINUTE, HOUR = 60, 3600


def pool(*types, **spec):
    allowed = ({INSTANCE_TYPE: types} if types else {}) | spec.pop("allowed", {})
    return m.node_pool(allowed=allowed, **spec)


def settled(node_pool, *workloads, **options):
    world = world_of(node_pool, **options)
    world.cluster.apply(*workloads)
    assert runs_all(world)
    world.run(90)
    return world


def drift(world, *types, **spec):
    """Changes the pool's template, so that every node is due for replacement."""
    changed = pool(*types, **spec)
    changed["spec"]["template"]["metadata"] = {"labels": {"release": "2"}}
    configure(world, changed)


def kinds(world):
    return sorted(machine.instance_type for machine in world.ec2.live())


def has_ended(machine):
    return lambda: machine.state == "terminated"


def is_tainted(world, machine):
    node = world.cluster.store["nodes"][machine.name]
    return any(taint["key"] == DISRUPTED.key for taint in taints_of(node))


def serving(world, app="web"):
    return sum(
        pod["metadata"]["labels"]["app"] == app
        and has_condition(pod, "Ready")
        and not is_terminating(pod)
        for pod in world.cluster.pods
    )


def least_serving(world, app="web"):
    """A list that keeps the fewest ready pods that the cluster has had from now on."""
    least = [serving(world, app)]
    world.cluster.store.listeners.append(
        lambda _: least.append(min(least.pop(), serving(world, app)))
    )
    return least


def reasons(world):
    """Why each instance that has gone went, as the ledger remembers it."""
    return {claim.instance_id: claim.leaving.reason for claim in Nodes(world.table).gone()}


def protect(world, thing):
    world.cluster.store.patch(thing, {"metadata": {"annotations": {DO_NOT_DISRUPT: "true"}}})


def ask_to_drain(world, machine):
    give_notice(Nodes(world.table), machine.id, Notice.OPERATOR, world.clock.now())


def cancel_drain(world, machine):
    until = world.clock.now() + timedelta(hours=1)
    Nodes(world.table).amend(machine.id, lambda claim: replace(claim, spared_until=until))


def metric(world, name):
    """As the last pass of the reconciler that has finished reported it."""
    passes = [one for one in world.lambdas.invocations if one.function == "reconciler"]
    lines = (json.loads(line) for one in reversed(passes) for line in reversed(one.lines))
    return next(line[name] for line in lines if name in line)
