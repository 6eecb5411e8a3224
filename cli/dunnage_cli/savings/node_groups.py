"""Groups the nodes that belong to no pool, and assumes a pool that could take each group over."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from dunnage.config.schema.node_labels import WELL_KNOWN
from dunnage.model import labels
from dunnage.model.caps import CLUSTER_NODES, summed
from dunnage.model.claims import Claim, State
from dunnage.model.node_classes import NodeClass, SelectorTerm
from dunnage.model.nodes import Node
from dunnage.model.pods import PodShape
from dunnage.model.pools import Pool
from dunnage.model.requirements import Requirements, ValueSet
from dunnage.model.situation import Situation
from dunnage.model.taints import DISRUPTED, Taint
from dunnage_cli.offline import assumed_supply, capacity_type_of, inferred_claim
from dunnage_cli.savings.comparable_types import comparable_types, with_types

_GROUP_LABELS = (
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "kops.k8s.io/instancegroup",
)
_UNNAMED = "self-managed"
_ASSUMED_CLASS = NodeClass("(assumed)", image_terms=(SelectorTerm(alias="al2023@latest"),))
# Keeps a group's pods from the pools that are assumed for another architecture or capacity type.
_KIND = "dunnage/group-kind"
_OWN_TO_A_NODE = {*WELL_KNOWN, *labels.ALIASES, labels.HOSTNAME, labels.POOL, labels.NODE_CLASS}
_PASSING_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", DISRUPTED.key)


@dataclass(frozen=True, slots=True)
class NodeGroup:
    """Like nodes that no pool of the configuration has, and the pool that is assumed for them."""

    pool: Pool
    claims: tuple[Claim, ...]  # with a cost of 0 where there is no price
    is_node_pool: bool  # the nodes name a NodePool, which is not in the input


def node_groups(situation: Situation) -> list[NodeGroup]:
    """Returns the groups of the nodes that have no claim, Fargate's aside."""
    claimed = {claim.instance_id for claim in situation.claims if claim.instance_id}
    by_name: dict[str, dict[object, list[Node]]] = defaultdict(lambda: defaultdict(list))
    for node in sorted(situation.cluster.nodes, key=lambda node: node.name):
        if node.instance_id not in claimed and not node.is_fargate:
            name = _group_name(node)
            taints = _lasting_taints(node) if name == _UNNAMED else ()
            by_name[name][_kind(situation, node), taints].append(node)
    groups = []
    for name, parts in sorted(by_name.items()):
        first = 2 if name in situation.config.pools else 1
        for number, nodes in enumerate(sorted(parts.values(), key=len, reverse=True), first):
            groups.append(_group(situation, name if number == 1 else f"{name} ({number})", nodes))
    return groups


def handed_over(situation: Situation, groups: Sequence[NodeGroup], *, assume: bool) -> Situation:
    """Returns the situation in which the groups' nodes may be removed like any others.

    With `assume`, each group's assumed pool may launch nodes, if no pool of the configuration does.
    """
    claims = [claim for group in groups for claim in group.claims]
    charges = summed(claim.charges for claim in claims) | {CLUSTER_NODES: 0}
    situation = replace(
        situation, claims=(*situation.claims, *claims), used=summed([situation.used, charges])
    )
    if not assume:
        return situation
    pools = {group.pool.name: group.pool for group in groups}
    situation = _with_class(situation)
    config = replace(situation.config, pools={**situation.config.pools, **pools})
    return _kept_to_their_kind(replace(situation, config=config), groups)


def _with_class(situation: Situation) -> Situation:
    config, supply, name = situation.config, situation.supply, _ASSUMED_CLASS.name
    found = assumed_supply(_ASSUMED_CLASS, situation.catalog)
    return replace(
        situation,
        config=replace(config, classes={**config.classes, name: _ASSUMED_CLASS}),
        supply=replace(supply, classes={**supply.classes, name: found}),
    )


def _kept_to_their_kind(situation: Situation, groups: Sequence[NodeGroup]) -> Situation:
    """Returns the situation in which no pod changes its architecture or its capacity type."""
    kind_of = {claim.node: group.pool.labels[_KIND] for group in groups for claim in group.claims}
    kinds, cluster = set(kind_of.values()), situation.cluster
    if len(kinds) < 2:
        return situation

    @cache
    def kept_to(shape: PodShape, kind: str) -> PodShape:
        no_other = Requirements.of([(_KIND, ValueSet.of("NotIn", kinds - {kind}))])
        return replace(shape, node_terms=tuple(term & no_other for term in shape.node_terms))

    nodes = (
        replace(node, labels={**node.labels, _KIND: kind_of[node.name]})
        if node.name in kind_of
        else node
        for node in cluster.nodes
    )
    pods = (
        replace(pod, shape=kept_to(pod.shape, kind_of[pod.node])) if pod.node in kind_of else pod
        for pod in cluster.pods
    )
    return replace(situation, cluster=replace(cluster, nodes=tuple(nodes), pods=tuple(pods)))


def _group_name(node: Node) -> str:
    named = (f"nodegroup/{node.labels[key]}" for key in _GROUP_LABELS if key in node.labels)
    return node.labels.get(labels.POOL) or next(named, _UNNAMED)


def _architecture(situation: Situation, node: Node) -> str:
    instance_type = situation.catalog.types.get(node.labels.get(labels.INSTANCE_TYPE, ""))
    return instance_type.arch if instance_type else node.labels.get(labels.ARCH, "amd64")


def _kind(situation: Situation, node: Node) -> str:
    return f"{_architecture(situation, node)}.{capacity_type_of(node)}"


def _lasting_taints(node: Node) -> frozenset[Taint]:
    return frozenset(taint for taint in node.taints if not taint.key.startswith(_PASSING_TAINTS))


def _group(situation: Situation, name: str, nodes: Sequence[Node]) -> NodeGroup:
    pool, with_class = _assumed_pool(situation, name, nodes), _with_class(situation)
    claims = tuple(
        # A node group's nodes do not expire, and are taken as they are.
        replace(
            inferred_claim(with_class, node, pool),
            state=State.READY,
            created_at=situation.now,
            leaving=None,
        )
        for node in nodes
    )
    return NodeGroup(pool, claims, is_node_pool=labels.POOL in nodes[0].labels)


def _assumed_pool(situation: Situation, name: str, nodes: Sequence[Node]) -> Pool:
    """Returns a pool with the nodes' labels, taints, zones and capacity type, and like types."""
    catalog, first = situation.catalog, nodes[0]
    places = {
        labels.CAPACITY_TYPE: [capacity_type_of(first)],
        labels.ZONE: [node.labels.get(labels.ZONE, "") for node in nodes],
    }
    pool = Pool(
        name,
        _ASSUMED_CLASS.name,
        requirements=Requirements.of((key, ValueSet.of("In", at)) for key, at in places.items()),
        labels={**dict(_shared_labels(nodes)), _KIND: _kind(situation, first)},
        taints=tuple(sorted(frozenset.intersection(*map(_lasting_taints, nodes)))),
        weight=-1,
        node_cost=situation.config.settings.node_cost,
    )
    in_use = {node.labels.get(labels.INSTANCE_TYPE, "") for node in nodes}
    known = [catalog.types[name] for name in in_use if name in catalog.types]
    comparable = comparable_types(known, catalog, [_architecture(situation, first)])
    return with_types(pool, in_use | comparable)


def _shared_labels(nodes: Collection[Node]) -> Iterator[tuple[str, str]]:
    shared = set.intersection(*(set(node.labels.items()) for node in nodes))
    return (label for label in sorted(shared) if label[0] not in _OWN_TO_A_NODE)
