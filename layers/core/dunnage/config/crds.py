"""Builds CustomResourceDefinitions from the schema, for a cluster that never had Karpenter.

They describe the fields and refuse little. The reconciler checks the rest, and says what is wrong
on the object, so unknown fields are kept for it to see.
"""

from typing import Any

from dunnage.config.documents import API_VERSIONS, CLUSTER_KINDS, NAMESPACED_KINDS, plural_of
from dunnage.config.json_schema import json_schema

Schema = dict[str, Any]

_ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}
_READY = '.status.conditions[?(@.type=="Ready")]'
# By kind, the name, type and path of each column of `kubectl get` that comes before Ready.
_COLUMNS = {
    "NodePool": (
        ("NodeClass", "string", ".spec.template.spec.nodeClassRef.name"),
        ("Nodes", "integer", ".status.nodes"),
        ("CPU", "string", ".status.resources.cpu"),
        ("Memory", "string", ".status.resources.memory"),
    ),
}
_LAST_COLUMNS = (
    ("Ready", "string", f"{_READY}.status"),
    ("Age", "date", ".metadata.creationTimestamp"),
    ("Message", "string", f"{_READY}.message"),
)
_SHORT_NAMES = {"EC2NodeClass": ["ec2nc"], "CapacityBuffer": ["cb"]}
_STATUS = {
    "type": "object",
    "description": "Whether the object is in force. Dunnage writes it.",
    # Flux takes an object for healthy unless its status says that it is yet to be seen.
    "default": {"observedGeneration": -1},
    "properties": {"observedGeneration": {"type": "integer"}, "nodes": {"type": "integer"}},
    **_ANYTHING,
}


def crds() -> list[Schema]:
    """Returns a CustomResourceDefinition for each kind that `source: Cluster` reads."""
    definitions = json_schema()["$defs"]
    return [_crd(kind, definitions) for kind in CLUSTER_KINDS]


def _crd(kind: str, definitions: dict[str, Schema]) -> Schema:
    group, _, version = API_VERSIONS[kind].partition("/")
    model = definitions[kind]
    schema = {
        "type": "object",
        "description": model["description"],
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": _structural(model["properties"]["spec"], definitions),
            "status": _STATUS,
        },
    }
    subresources: Schema = {"status": {}}
    if kind == "NodePool":
        paths = {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.nodes"}
        subresources["scale"] = paths
    columns = [
        {"name": name, "type": json_type, "jsonPath": path}
        for name, json_type, path in (*_COLUMNS.get(kind, ()), *_LAST_COLUMNS)
    ]
    names: Schema = {"kind": kind, "plural": plural_of(kind), "singular": kind.lower()}
    names |= {"shortNames": _SHORT_NAMES[kind]} if kind in _SHORT_NAMES else {}
    served = {"name": version, "served": True, "storage": True, "subresources": subresources}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural_of(kind)}.{group}"},
        "spec": {
            "group": group,
            "names": names,
            "scope": "Namespaced" if kind in NAMESPACED_KINDS else "Cluster",
            "versions": [
                served
                | {"additionalPrinterColumns": columns, "schema": {"openAPIV3Schema": schema}}
            ],
        },
    }


def _structural(schema: Schema, definitions: dict[str, Schema]) -> Schema:
    """Returns a JSON Schema in the form that the API server takes: no references, one type."""
    described = {"description": schema["description"]} if "description" in schema else {}
    if reference := schema.get("$ref"):
        return _structural(definitions[reference.rpartition("/")[2]], definitions) | described
    if alternatives := schema.get("anyOf"):
        kept = [alternative for alternative in alternatives if alternative.get("type") != "null"]
        return (_structural(kept[0], definitions) if len(kept) == 1 else _ANYTHING) | described
    json_type = schema.get("type")
    if json_type == "object":
        fields = schema.get("properties", {})
        properties = {name: _structural(field, definitions) for name, field in fields.items()}
        listed = {"properties": properties} if properties else {}
        return {"type": "object", **described, **listed, **_ANYTHING}
    if json_type == "array":
        items = _structural(schema.get("items", {}), definitions)
        return {"type": "array", **described, "items": items}
    if json_type == "string":
        choices = {"enum": schema["enum"]} if "enum" in schema else {}
        return {"type": "string", **described, **choices}
    # The schema takes a number or a flag quoted or bare, which no single type allows.
    return _ANYTHING | described
