"""Asks the real kube-scheduler whether each pod may run on the node that was chosen for it.

A pod is held to its node by a resource that only that node has. A node selector would not do:
it narrows the domains that a spread counts, and so would excuse the pod from its spread.
"""

from collections.abc import Mapping
from copy import deepcopy
from random import Random

from tests.control_plane.rig.api import Api, Json, collection_of, wait_for
from tests.control_plane.rig.scheduling import add_nodes, refusal, unbound

_SELECTED_NODE = "volume.kubernetes.io/selected-node"


def key_of(thing: Json) -> str:
    return f"{thing['metadata']['namespace']}/{thing['metadata']['name']}"


def refusals(
    api: Api, objects: list[Json], new_nodes: list[Json], placements: Mapping[str, str], orders: int
) -> dict[str, str]:
    """The scheduler's reason for each placement that it refuses. `placements` gives nodes by pod.

    Whether a spread or an affinity admits a pod depends on who came before it, and a plan names
    no order. So after a refusal all start again in another order, the refused pods' kind first.
    """
    nodes = [thing for thing in objects if thing["kind"] == "Node"] + new_nodes
    pods = [thing for thing in objects if thing["kind"] == "Pod"]
    others = [thing for thing in objects if thing["kind"] not in ("Node", "Pod")]
    queue = [_pinned(pod, placements[key_of(pod)]) for pod in pods if key_of(pod) in placements]
    daemons = [
        _daemon_pod(thing, node["metadata"]["name"])
        for thing in others
        if thing["kind"] == "DaemonSet"
        for node in new_nodes
    ]
    first = queue
    for attempt in range(orders):
        api.create(others)
        api.create(pod for pod in pods if "nodeName" in pod["spec"])
        add_nodes(api, map(_with_pin, nodes))
        _offer(api, daemons)  # those refused are the ones that do not belong on the node
        refused = _offer_in_turn(api, first, [pod for pod in queue if pod not in first])
        _clear(api, [*objects, *nodes, *daemons])
        if not refused:
            break
        queue.sort(key=lambda pod: Random(f"{attempt} {pod['metadata']['labels']}").random())
        kinds = [pod["metadata"]["labels"] for pod in queue if key_of(pod) in refused]
        first = [pod for pod in queue if pod["metadata"]["labels"] in kinds]
    return refused


def _clear(api: Api, things: list[Json]) -> None:
    """The scheduler counts a pod that awaits a volume until it next looks, deleted or not."""
    awaiting = {pod["metadata"]["uid"] for pod in unbound(api)}
    for collection in {collection_of(thing) for thing in things}:
        api.send("DELETE", collection, {"gracePeriodSeconds": 0})

    def all_given_up() -> bool:
        events = api.items("/api/v1/events", "reason=FailedScheduling")
        return awaiting <= {e["involvedObject"]["uid"] for e in events if "PreBind" in e["message"]}

    if awaiting:
        wait_for(all_given_up, "the scheduler to give up on deleted pods", 60)


def _pin(node: str) -> dict[str, str]:
    return {f"pin.example.com/{node}": "1"}


def _with_pin(node: Json) -> Json:
    node = deepcopy(node)
    for part in ("capacity", "allocatable"):
        node["status"][part] |= dict.fromkeys(_pin(node["metadata"]["name"]), "1000")
    return node


def _pinned(pod: Json, node: str) -> Json:
    pod = deepcopy(pod)
    pod["spec"]["containers"][0]["resources"].setdefault("limits", {}).update(_pin(node))
    return pod


def _daemon_pod(daemon_set: Json, node: str) -> Json:
    template, owner = daemon_set["spec"]["template"], daemon_set["metadata"]
    metadata = template["metadata"] | owner | {"name": f"{owner['name']}-{node}"}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}
    return _pinned(pod, node)


def _offer_in_turn(api: Api, first: list[Json], rest: list[Json]) -> dict[str, str]:
    """While some pod is held back the rest come one by one, as any of them may let it in."""
    refused = _offer_until_stuck(api, first)
    waiting = first
    while rest:
        count = 1 if refused else len(rest)
        waiting = rest[:count] + [pod for pod in waiting if key_of(pod) in refused]
        refused, rest = _offer_until_stuck(api, waiting), rest[count:]
    return refused


def _offer_until_stuck(api: Api, queue: list[Json]) -> dict[str, str]:
    """Offering a pod anew is what the scheduler's own retry does, without its back-off."""
    refused = _offer(api, queue)
    while 0 < len(refused) < len(queue):
        queue = [pod for pod in queue if key_of(pod) in refused]
        refused = _offer(api, queue)
    return refused


def _offer(api: Api, pods: list[Json]) -> dict[str, str]:
    """Nothing here makes volumes, so a pod that awaits one is accepted once its node is chosen."""
    left: list[Json] = []

    def all_tried() -> bool:
        claims = api.items("/api/v1/persistentvolumeclaims")
        chosen = {
            key_of(c) for c in claims if _SELECTED_NODE in c["metadata"].get("annotations", ())
        }
        left[:] = [pod for pod in unbound(api) if key_of(pod) not in chosen]
        return all(map(refusal, left))

    api.create(pods)
    wait_for(all_tried, "a verdict on every pod", 60)
    for pod in left:
        api.delete_pod(pod)
    return {key_of(pod): refusal(pod) for pod in left}
