"""Reads again only the Nodes that are likely to have changed since they were all listed."""

from collections.abc import Collection, Mapping

from dunnage.kube.nodes import live_node_from
from dunnage.kube.source import Source, parse_all
from dunnage.model.labels import CAPACITY_TYPE
from dunnage.model.nodes import Node


def with_new_nodes(
    source: Source, nodes: Mapping[str, Node], names: Collection[str]
) -> dict[str, Node]:
    """Returns the nodes with the named ones as they are now, and with those that have joined.

    A Node that has joined lacks the capacity type label until it is registered.
    """
    listings = [source.listing("Node", f"metadata.name={name}") for name in sorted(names)]
    listings.append(source.listing("Node", labels=f"!{CAPACITY_TYPE}"))
    fresh = {node.name: node for node in parse_all(source.items(listings), live_node_from)}
    kept = {name: node for name, node in nodes.items() if name not in names} | fresh
    return dict(sorted(kept.items()))
