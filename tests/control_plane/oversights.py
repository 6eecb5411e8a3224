"""Ways to hide one kind of fact from the planner, each with the refusal that should follow.

Each takes a cluster's objects, and changes them in place.
"""

from copy import deepcopy

from tests.control_plane.random_clusters import OPEN_LABELS
from tests.control_plane.rig.scheduling import NOT_READY


def _mappings(value):
    """Every mapping within a value, at any depth."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for part in value if isinstance(value, list) else ():
        yield from _mappings(part)


def _without_field(name, where=lambda _: True):
    def hide(objects):
        for mapping in _mappings(objects):
            if name in mapping and where(mapping):
                del mapping[name]

    return hide


def _without_objects(kind, where=lambda _: True):
    def hide(objects):
        objects[:] = [thing for thing in objects if not (thing["kind"] == kind and where(thing))]

    return hide


def _without_items(name, unwanted):
    def hide(objects):
        for mapping in _mappings(objects):
            if name in mapping:
                mapping[name] = [item for item in mapping[name] if not unwanted(item)]

    return hide


def _unshared(objects):
    """Gives each pod its own copy of a claim whose volume is yet to be made."""
    claims = [thing for thing in objects if "storageClassName" in thing.get("spec", {})]
    by_name = {claim["metadata"]["name"]: claim for claim in claims}
    for pod in [thing for thing in objects if thing["kind"] == "Pod"]:
        for mount in _mappings(pod["spec"].get("volumes")):
            name = pod["metadata"]["name"]
            if mount.get("claimName") in by_name and name not in by_name:
                objects.append(deepcopy(by_name[mount["claimName"]]))
                objects[-1]["metadata"]["name"] = mount["claimName"] = name


def _missing_as_empty(objects):
    for mapping in _mappings(objects):
        if "topologyKey" in mapping:
            mapping.setdefault("labelSelector", {})


def _names_open_label(affinity):
    keys = {requirement["key"] for requirement in OPEN_LABELS}
    return any(mapping.get("key") in keys for mapping in _mappings(affinity["nodeAffinity"]))


def _has_empty_term(affinity):
    return {} in _mappings(affinity["nodeAffinity"])


def _is_unbound_daemon(pod):
    return "ownerReferences" in pod["metadata"] and "nodeName" not in pod["spec"]


def _as_started(objects):
    _without_items("taints", lambda taint: taint["key"] == NOT_READY)(objects)
    _without_objects("Pod", _is_unbound_daemon)(objects)


def _is_terminating(pod):
    return "deletionTimestamp" in pod["metadata"] and "nodeName" in pod["spec"]


_NO_ROOM = "Insufficient cpu"
_NODE_AFFINITY = "node affinity/selector"
_VOLUME_AFFINITY = "PersistentVolume's node affinity"
_ATTACHMENTS = "max volume count"

# By name: the change, and words of the scheduler's refusal.
OVERSIGHTS = {
    "spreads": (_without_field("topologySpreadConstraints"), "topology spread"),
    "affinities": (_without_field("affinity"), "affinity rules"),
    "init containers": (_without_field("initContainers"), _NO_ROOM),
    "DaemonSets": (_without_objects("DaemonSet"), _NO_ROOM),
    "volumes": (_without_field("volumes"), _VOLUME_AFFINITY),
    "shared volumes": (_unshared, _VOLUME_AFFINITY),
    "volumes for one pod": (
        _without_items("accessModes", "ReadWriteOncePod".__eq__),
        "ReadWriteOncePod",
    ),
    "local volumes": (_without_field("nodeAffinity", lambda s: "local" in s), _VOLUME_AFFINITY),
    "lost volumes": (_without_field("phase"), "non-existent persistentvolume"),
    "attachments of old nodes": (_without_objects("CSINode"), _ATTACHMENTS),
    "attachments of new nodes": (
        _without_items("volumes", lambda mount: "awsElasticBlockStore" in mount),
        _ATTACHMENTS,
    ),
    "missing selectors": (_missing_as_empty, "pod affinity rules"),
    "empty selectors": (
        _without_field("labelSelector", lambda term: not term["labelSelector"]),
        "anti-affinity rules",
    ),
    "empty node terms": (_without_field("nodeAffinity", _has_empty_term), _NODE_AFFINITY),
    "open labels": (_without_field("nodeAffinity", _names_open_label), _NODE_AFFINITY),
    "unbound daemons": (_without_objects("Pod", _is_unbound_daemon), _NO_ROOM),
    "daemons of starting nodes": (_as_started, _NO_ROOM),
    "terminating pods": (_without_objects("Pod", _is_terminating), _NO_ROOM),
    "deletion of pods": (
        _without_field(
            "deletionTimestamp", lambda metadata: "revision" in metadata.get("labels", ())
        ),
        "being deleted",
    ),
    "deletion of nodes": (
        _without_field("deletionTimestamp", lambda metadata: "namespace" not in metadata),
        "nodes are available",
    ),
}
