"""Finds the resources that nodes will advertise beyond those that their instance type has.

An overlay states them, or they are learned from the nodes that a pool runs.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from datetime import timedelta

from dunnage.model import labels
from dunnage.model.caps import MEASURES
from dunnage.model.claims import Claim, State
from dunnage.model.nodes import Node
from dunnage.model.pricing import OF_THE_TYPE, Overlay, by_precedence
from dunnage.model.requirements import Requirements, ValueSet
from dunnage.model.resources import ACCELERATORS, HUGE_PAGES, MEMORY, Resources
from dunnage.model.situation import Situation
from dunnage.model.supply import Build
from dunnage.planning.provisioning.offerings.bitsets import Bits, grouped
from dunnage.planning.provisioning.offerings.enumerate import NodeType

# Until it has been ready for this long, a node that lacks a resource may be waiting for its plugin.
PLUGIN_START = timedelta(minutes=5)
# What is learned yields to every overlay, and what one type shows comes before the pool's least.
_WEIGHT_OF_POOL, _WEIGHT_OF_TYPE = -2, -1


def extra_resources(
    situation: Situation,
    requested: Collection[str],
    offerings: Bits,
    matching: Callable[[Requirements], Bits],
) -> dict[Resources, Bits]:
    """Partitions the offerings by their extra resources.

    A resource is learned only if it is `requested`, or if a pool limits it.
    """
    pools = situation.config.pools.values()
    limited = (name for pool in pools for name in pool.limits.amounts if name not in MEASURES)
    learned = _learned(situation, dict.fromkeys([*requested, *limited]))
    overlays = [*situation.config.overlays.values(), *learned]
    parts: list[tuple[dict[str, int], Bits]] = [({}, offerings)]
    for overlay in by_precedence(overlays):
        if overlay.capacity:
            matched = matching(overlay.requirements)
            split = grouped(
                (tuple(sorted(amounts.items())), part)
                for known, bits in parts
                for amounts, part in (
                    ({**overlay.capacity, **known}, bits & matched),
                    (known, bits & ~matched),
                )
                if part
            )
            parts = [(dict(amounts), bits) for amounts, bits in split.items()]
    return grouped((Resources(amounts), bits) for amounts, bits in parts)


def added_allocatable(situation: Situation, node_type: NodeType, extra: Resources) -> Resources:
    """Returns what extra resources add to a node's allocatable. Huge pages come out of memory."""
    build = Build(node_type.node_class.digest, node_type.instance_type.name, node_type.image)
    if not extra or build in situation.supply.observed:  # observed memory lacks them already
        return extra
    huge_pages = sum(amount for name, amount in extra.items() if name.startswith(HUGE_PAGES))
    return extra - Resources({MEMORY: huge_pages}) if huge_pages else extra


def _learned(situation: Situation, requested: Collection[str]) -> Iterator[Overlay]:
    """Yields, as overlays, the resources that the nodes of each pool are seen to advertise."""
    names = [name for name in requested if name not in OF_THE_TYPE]
    for pool, running in _ready_by_pool(situation).items() if names else ():
        for name in names:
            seen: dict[str, int] = {}  # the least that a node of each type has
            for claim, node in running:
                is_settled = situation.now - (claim.ready_at or claim.created_at) >= PLUGIN_START
                if (amount := node.allocatable[name]) or is_settled:
                    seen[claim.instance_type] = min(amount, seen.get(claim.instance_type, amount))
            yield from _as_overlays(situation, pool, name, seen)


def _as_overlays(
    situation: Situation, pool: str, resource: str, by_type: dict[str, int]
) -> Iterator[Overlay]:
    """Yields an overlay for the types that were seen and, if they all have it, one for the rest.

    A resource that was seen only beside accelerators, such as a slice of a GPU, may need them.
    """
    in_pool = Requirements.from_labels({labels.POOL: pool})
    for amount in set(by_type.values()) - {0}:
        types = ValueSet.of("In", (name for name in by_type if by_type[name] == amount))
        of_types = in_pool & Requirements.of([(labels.INSTANCE_TYPE, types)])
        yield Overlay("", of_types, _WEIGHT_OF_TYPE, capacity={resource: amount})
    kinds = (situation.catalog.types.get(name) for name in by_type)
    is_general = any(kind and kind.extended.keys().isdisjoint(ACCELERATORS) for kind in kinds)
    if is_general and (least := min(by_type.values())):
        yield Overlay("", in_pool, _WEIGHT_OF_POOL, capacity={resource: least})


def _ready_by_pool(situation: Situation) -> dict[str, list[tuple[Claim, Node]]]:
    """Returns each pool's ready nodes. A draining one shows what its replacement will have."""
    running = defaultdict(list)
    for claim in situation.claims:
        node = situation.cluster.node_of_instance.get(claim.instance_id or "")
        if node and node.ready and claim.state in (State.READY, State.DRAINING):
            running[claim.pool].append((claim, node))
    return running
