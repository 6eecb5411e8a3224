"""Measures settled cost: all that is bought until the real kube-scheduler has placed every pod."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from benchmarks.offerings import daemons_on, requests_of
from benchmarks.workloads import NAMESPACE
from dunnage.kube.transport import Json
from dunnage.model.labels import HOSTNAME
from dunnage.model.nodes import Node
from dunnage.model.plan import Plan
from dunnage.model.pods import Pod
from dunnage.model.resources import PODS, Resources
from dunnage.model.situation import Situation
from tests.control_plane.rig.api import Api
from tests.control_plane.rig.plane import ControlPlane
from tests.control_plane.rig.scheduling import add_nodes, node_manifest, refused

Planner = Callable[[Situation], Plan]

# A planner that sees room which the scheduler never uses would otherwise be asked for ever.
FRUITLESS_ROUNDS = 3


@dataclass(frozen=True, slots=True)
class Settled:
    """What one planner had bought by the time no more pods could be placed."""

    cost: float
    nodes: int
    rounds: int  # in which something was bought
    stranded: int  # pods that never got a node


def settle(
    plane: ControlPlane, planner: Planner, start: Situation, plan: Plan, manifests: list[Json]
) -> Settled:
    """Buys nodes in rounds until every pod is placed, or three rounds have placed none.

    In each round the plan's nodes all join, and then the waiting pods arrive in their given order.
    """
    plane.reset()
    plane.api.create(_replica_sets(manifests))
    waiting = {pod.name for pod in start.cluster.pending}
    nodes: list[Node] = []
    cost, rounds, fruitless = 0.0, 0, 0
    with plane.scheduler():
        while True:
            bought = [
                _named(launch.node, f"node-{len(nodes) + number}")
                for number, launch in enumerate(plan.launches)
            ]
            _join(plane.api, start, bought)
            nodes += bought
            cost += plan.hourly_cost
            rounds += bool(bought)
            unscheduled = _schedule(
                plane.api,
                [manifest for manifest in manifests if manifest["metadata"]["name"] in waiting],
            )
            fruitless = fruitless + 1 if unscheduled == waiting else 0
            waiting = unscheduled
            if not waiting or fruitless == FRUITLESS_ROUNDS:
                return Settled(cost, len(nodes), rounds, len(waiting))
            plan = planner(_as_it_stands(plane.api, start, nodes))


def _named(node: Node, name: str) -> Node:
    return replace(node, name=name, labels={**node.labels, HOSTNAME: name})


def _replica_sets(manifests: list[Json]) -> list[Json]:
    """Returns the pods' owners, without which kube-scheduler does not spread them by default."""
    owners = {}
    for pod in manifests:
        for owner in pod["metadata"].get("ownerReferences", ()):
            labels = pod["metadata"]["labels"]
            owners[owner["name"]] = {
                "apiVersion": owner["apiVersion"],
                "kind": owner["kind"],
                "metadata": {"name": owner["name"], "namespace": NAMESPACE},
                "spec": {
                    "selector": {"matchLabels": labels},
                    "template": {"metadata": {"labels": labels}, "spec": pod["spec"]},
                },
            }
    return list(owners.values())


def _join(api: Api, situation: Situation, nodes: list[Node]) -> None:
    """Adds the nodes, each with one pod for all its daemons. Fit and scores come out the same."""
    manifests, stand_ins = [], []
    for node in nodes:
        daemons = requests_of(daemons_on(situation, node.labels, node.taints))
        slots = Resources({PODS: daemons[PODS]})
        allocatable = node.allocatable - slots + Resources({PODS: 1})
        manifests.append(node_manifest(replace(node, allocatable=allocatable)))
        resources = {"requests": (daemons - slots).quantities()}
        container = {"name": "daemons", "image": "example.com/daemons:1", "resources": resources}
        stand_ins.append(
            {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {"name": node.name, "namespace": "kube-system"},
                "spec": {"nodeName": node.name, "containers": [container]},
            }
        )
    api.create(stand_ins)
    add_nodes(api, manifests)


def _schedule(api: Api, manifests: list[Json]) -> set[str]:
    """Creates the pods, and returns the names of those that the scheduler refused.

    Those are deleted, so that they meet the next round's nodes all at once and in order, whichever
    planner bought them.
    """
    api.create(manifests)
    unscheduled = refused(api)
    for pod in unscheduled:
        api.delete_pod(pod)
    return {pod["metadata"]["name"] for pod in unscheduled}


def _as_it_stands(api: Api, start: Situation, nodes: list[Node]) -> Situation:
    listed = api.items(f"/api/v1/namespaces/{NAMESPACE}/pods")
    bound = {pod["metadata"]["name"]: pod["spec"]["nodeName"] for pod in listed}
    pods: list[Pod] = [
        replace(pod, node=bound[pod.name], pending=False) if pod.name in bound else pod
        for pod in start.cluster.pods
    ]
    pods += [
        replace(daemon, name=f"{daemon.name}-{node.name}", node=node.name)
        for node in nodes
        for daemon in daemons_on(start, node.labels, node.taints)
    ]
    return replace(start, cluster=replace(start.cluster, nodes=tuple(nodes), pods=tuple(pods)))
