"""Builds sandboxes in which the real handlers already run a workload, and observes them."""

from dataclasses import replace
from datetime import timedelta

from dunnage.controllers.interruption import give_notice
from dunnage.ledger.control import Control
from dunnage.ledger.nodes import Nodes
from dunnage.model.claims import Notice
from dunnage.model.configuration import Pauses
from dunnage.model.labels import DO_NOT_DISRUPT, EXCLUDE_FROM_LOAD_BALANCERS, INSTANCE_TYPE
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


def one_node(*more, node_pool=None, replicas=1, **pods):
    """Returns a sandbox with one node that runs the pods of `web`, and that node's instance."""
    world = settled(node_pool or pool(), m.deployment("web", replicas, **pods), *more)
    (machine,) = world.ec2.live()
    return world, machine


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


def is_in_load_balancers(world, machine):
    labels = world.cluster.store["nodes"][machine.name]["metadata"]["labels"]
    return EXCLUDE_FROM_LOAD_BALANCERS not in labels


def is_untouched(world, machine):
    """Returns whether the node is in service, and no pod has been evicted."""
    is_in_service = machine.state == "running" and not is_tainted(world, machine)
    return is_in_service and is_in_load_balancers(world, machine) and not world.cluster.evictions


def claim_of(world, machine):
    return next(claim for claim in Nodes(world.table).live() if claim.instance_id == machine.id)


def amend(world, machine, **fields):
    """Changes fields of the instance's claim in the ledger."""
    Nodes(world.table).amend(machine.id, lambda claim: replace(claim, **fields))


def pause_removals(world, is_paused=True):
    Control(world.table).set_pauses(Pauses(removals=frozenset("*" if is_paused else "")))


def serving(world, app="web"):
    return sum(
        pod["metadata"]["labels"]["app"] == app
        and has_condition(pod, "Ready")
        and not is_terminating(pod)
        for pod in world.cluster.pods
    )


def least_serving(world, app="web"):
    """Returns a list that keeps the fewest ready pods that the cluster has had from now on."""
    least = [serving(world, app)]
    world.cluster.store.listeners.append(
        lambda _: least.append(min(least.pop(), serving(world, app)))
    )
    return least


def reasons(world):
    """Returns why each instance that has gone went, as the ledger remembers it."""
    return {claim.instance_id: claim.leaving.reason for claim in Nodes(world.table).gone()}


def protect(world, pod_or_node):
    world.cluster.store.patch(pod_or_node, {"metadata": {"annotations": {DO_NOT_DISRUPT: "true"}}})


def ask_to_drain(world, machine):
    give_notice(Nodes(world.table), machine.id, Notice.OPERATOR, world.clock.now())


def cancel_drain(world, machine):
    amend(world, machine, spared_until=world.clock.now() + timedelta(hours=1))
