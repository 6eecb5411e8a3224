"""Reads Namespaces, whose labels pod affinity may select by."""

from dunnage.kube.metadata import METADATA
from dunnage.kube.rules import fields
from dunnage.kube.transport import Json

_NAMESPACE = fields({"metadata": METADATA}, required=["metadata"])


def name_label(name: str) -> dict[str, str]:
    """Returns the label that the API server puts on every namespace."""
    return {"kubernetes.io/metadata.name": name}


def namespace_from(raw: Json) -> tuple[str, dict[str, str]]:
    """Returns a raw Namespace's name and labels."""
    metadata = _NAMESPACE(raw)["metadata"]
    return metadata["name"], metadata.get("labels", {}) | name_label(metadata["name"])
