"""Reads the NodePools that a Karpenter in the same cluster still launches nodes for."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from dunnage.kube.metadata import CONDITIONS, METADATA, condition
from dunnage.kube.placement import TAINTS
from dunnage.kube.requests import AMOUNTS, rounded
from dunnage.kube.rules import LABELS, TEXTS, fields, integer, list_of, text, then, timestamp
from dunnage.kube.selectors import expression_term, node_labelled, on_nodes
from dunnage.kube.transport import Json
from dunnage.model.cluster import Rival
from dunnage.model.labels import ALIASES, KARPENTER_NODE_CLASS, POOL
from dunnage.model.pods import EPOCH
from dunnage.model.requirements import Requirements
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
_STATUS = fields({"resources": AMOUNTS, "conditions": CONDITIONS})
_POOL = fields(
    {"metadata": METADATA, "spec": _SPEC, "status": _STATUS}, required=["metadata", "spec"]
)


def pools_with_nodes_coming(node_claims: Iterable[Json]) -> set[str]:
    """Returns the names of Karpenter's pools that have a NodeClaim not yet initialised."""
    return {pool for pool, _, _ in _starting(node_claims)}


def with_starting_claims(rivals: Iterable[Rival], node_claims: Sequence[Json]) -> tuple[Rival, ...]:
    """Returns the pools, each with its NodeClaims that are not yet initialised."""
    by_pool: dict[str, dict[str, datetime]] = {}
    for pool, name, made_at in _starting(node_claims):
        by_pool.setdefault(pool, {})[name] = made_at
    return tuple(replace(rival, starting_claims=by_pool.get(rival.name, {})) for rival in rivals)


def _starting(node_claims: Iterable[Json]) -> Iterator[tuple[str, str, datetime]]:
    """Yields the pool, name and creation time of each NodeClaim that is not yet initialised."""
    for claim in node_claims:
        metadata = claim["metadata"]
        is_initialised = condition(claim.get("status") or {}, "Initialized").get("status") == "True"
        if not (is_initialised or metadata.get("deletionTimestamp")):
            pool = (metadata.get("labels") or {}).get(POOL, "")
            yield pool, metadata["name"], timestamp(metadata.get("creationTimestamp") or EPOCH)


def rival_from(raw: Json, nodes_coming: set[str]) -> Rival | None:
    """Reads one of Karpenter's NodePools.

    Returns None once the pool can launch nothing, and all that it has launched has arrived.
    """
    pool = _POOL(raw)
    metadata, spec, status = pool["metadata"], pool["spec"], pool.get("status", {})
    name, template = metadata["name"], spec["template"]
    stopped = (
        "deletionTimestamp" in metadata
        or "replicas" in spec  # a static pool never launches for pods
        or 0 in map(spec.get("limits", {}).get, _ON_EVERY_NODE)
        or condition(status, "Ready").get("status") == "False"  # as when its class is broken
    )
    if stopped and name not in nodes_coming:
        return None
    node = template["spec"]
    labels = template.get("metadata", {}).get("labels", {}) | {POOL: name}
    if node.get("nodeClassRef", {}).get("kind") == "EC2NodeClass":
        labels[KARPENTER_NODE_CLASS] = node["nodeClassRef"]["name"]
    terms = (on_nodes(node.get("requirements", ())) & node_labelled(labels)).terms
    requirements = Requirements.of((ALIASES.get(key, key), allowed) for key, allowed in terms)
    limits = spec.get("limits", {})
    spare = rounded(limits) - rounded(status.get("resources", {}))
    return Rival(
        name,
        requirements,
        node.get("taints", ()),
        is_stopped=stopped,
        spare={resource: spare[resource] for resource in limits},
    )
