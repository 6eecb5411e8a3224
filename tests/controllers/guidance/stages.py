"""Worlds with guided placement, and ways to look at its marks."""

from collections import Counter
from itertools import count

from dunnage.ledger.status import read_status
from dunnage_sandbox import manifests as m
from dunnage_sandbox.joining import Boot
from tests.controllers.worlds import world_of

KEY, LABEL, DEADLINE = "dunnage/held-for", "dunnage/hold", "dunnage/hold-until"
GUIDED = m.settings(placement="Guided")
# Each m5.xlarge takes one large pod and one small. Left alone, the small ones fill the first node.
MIXED = (m.deployment("small", 3, cpu="1"), m.deployment("large", 3, cpu="2500m"))


def guided_world(*documents, seconds_apart=8, boot=None, **options):
    """Its nodes join one by one."""
    has_settings = any(document["kind"] == "Settings" for document in documents)
    documents += () if has_settings else (GUIDED,)
    world = world_of(*documents, **{"types": ("m5.xlarge",), "watcher": True} | options)
    order = count()
    world.kubelets.boot = lambda _: Boot(
        **{"joins_after": 30 + seconds_apart * next(order)} | (boot or {})
    )
    return world


def marks_on(node):
    metadata, spec = node["metadata"], node["spec"]
    taints = [taint["key"] for taint in spec.get("taints") or ()]
    keys = {*metadata.get("labels", ()), *metadata.get("annotations", ()), *taints}
    return keys & {KEY, LABEL, DEADLINE} | ({"cordon"} if spec.get("unschedulable") else set())


def marked(world):
    return [node for node in world.cluster.nodes if marks_on(node)]


def at_stage(world, stage):
    return [node for node in world.cluster.nodes if node["metadata"]["labels"].get(LABEL) == stage]


def reach(world, stage):
    """Runs until a node is at this stage of its hold, and returns the node."""
    assert world.run_until(lambda: at_stage(world, stage), within=200)
    return at_stage(world, stage)[0]


def history(world):
    """A list that keeps each node's name with each stage that it enters. None is for the end."""
    entered = []

    def note(change):
        if change.resource == "nodes" and change.old and change.new:
            old, new = (node["metadata"]["labels"].get(LABEL) for node in change[1:])
            if old != new:
                entered.append((change.new["metadata"]["name"], new))

    world.cluster.store.listeners.append(note)
    return entered


def tolerated(pod):
    return [rule["value"] for rule in pod["spec"].get("tolerations", ()) if rule.get("key") == KEY]


def apps_by_node(world):
    apps = {}
    for pod in world.cluster.pods:
        apps.setdefault(pod["spec"].get("nodeName"), Counter())[
            pod["metadata"]["labels"]["app"]
        ] += 1
    return apps


def on_pod_patches(world, gate):
    """Passes every patch of a pod through `gate(call, send)`, and returns a list of those calls."""
    calls = []

    def only_pod_patches(call, send):
        if call.operation != "PATCH" or "/pods/" not in call.arguments["path"]:
            return send()
        calls.append(call)
        return gate(call, send)

    world.gates.append(only_pod_patches)
    return calls


def note(world):
    return read_status(world.table).guidance_note(world.clock.now())
