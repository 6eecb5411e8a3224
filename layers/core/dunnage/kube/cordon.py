"""Cordons a node for good, as `kubectl cordon` does."""

from dunnage.kube.transport import Transport
from dunnage.model.nodes import Node


def cordon(transport: Transport, node: Node) -> None:
    """Closes a node to all pods but those of DaemonSets. It fails if the name has been reused."""
    patch = {"metadata": {"uid": node.uid}, "spec": {"unschedulable": True}}
    transport.request("PATCH", f"/api/v1/nodes/{node.name}", body=patch)
