"""Reads the NodePools that a Karpenter in the same cluster still launches nodes for."""

from collections.abc import Iterable

from dunnage.kube.metadata import METADATA, condition
from dunnage.kube.placement import TAINTS
from dunnage.kube.requests import AMOUNTS
from dunnage.kube.rules import LABELS, TEXTS, fields, integer, list_of, text, then
from dunnage.kube.selectors import expression_term, node_labelled, on_nodes
from dunnage.kube.transport import Json
from dunnage.model.cluster import Rival
from dunnage.model.labels import KARPENTER_NODE_CLASS, POOL
from dunnage.model.resources import CPU, MEMORY, PODS, STORAGE

# Every node has some of each, so a limit of 0 on any one stops all launches.
_ON_EVERY_NODE = (CPU, MEMORY, STORAGE, PODS, "nodes")

_REQUIREMENT = fields(
    {"key": text, "operator": text, "values": TEXTS}, required=["key", "operator"]
)
_NODE_SPEC = fields(
    {
        "requirements": list_of(then(_REQUIREMENT, expression_term)),
        "taints": TAINTS,
        "nodeClassRef": fields({"kind": text, "name": text}, required=["name"]),
    }
)
_TEMPLATE = fields({"metadata": fields({"labels": LABELS}), "spec": _NODE_SPEC}, required=["spec"])
_SPEC = fields(
    {"template": _TEMPLATE, "limits": AMOUNTS, "replicas": integer()}, required=["template"]
)
_POOL = fields({"metadata": METADATA, "spec": _SPEC}, required=["metadata", "spec"])


def pools_with_nodes_coming(node_claims: Iterable[Json]) -> set[str]:
    """Returns the names of Karpenter's pools that have a NodeClaim not yet initialised."""
    return {
        (claim["metadata"].get("labels") or {}).get(POOL, "")
        for claim in node_claims
        if not claim["metadata"].get("deletionTimestamp")
        and condition(claim.get("status") or {}, "Initialized").get("status") != "True"
    }


def rival_from(raw: Json, nodes_coming: set[str]) -> Rival | None:
    """Reads one of Karpenter's NodePools.

    Returns None once the pool can launch nothing, and all that it has launched has arrived.
    """
    pool = _POOL(raw)
    metadata, spec = pool["metadata"], pool["spec"]
    name, template = metadata["name"], spec["template"]
    stopped = (
        "deletionTimestamp" in metadata
        or "replicas" in spec  # a static pool never launches for pods
        or 0 in map(spec.get("limits", {}).get, _ON_EVERY_NODE)
    )
    if stopped and name not in nodes_coming:
        return None
    node = template["spec"]
    labels = template.get("metadata", {}).get("labels", {}) | {POOL: name}
    if node.get("nodeClassRef", {}).get("kind") == "EC2NodeClass":
        labels[KARPENTER_NODE_CLASS] = node["nodeClassRef"]["name"]
    requirements = on_nodes(node.get("requirements", ())) & node_labelled(labels)
    return Rival(name, requirements, node.get("taints", ()))
