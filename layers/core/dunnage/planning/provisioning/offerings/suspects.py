"""Steers launches away from the types, zones and other values that failed launches had."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from dunnage.model.blame import BROAD_TRAITS, Suspect, Trait, Traits, type_traits
from dunnage.planning.provisioning.offerings.bitsets import Bits
from dunnage.planning.provisioning.offerings.columns import Partition
from dunnage.planning.provisioning.offerings.enumerate import LaunchTarget, NodeType

_Value = tuple[str, Trait, str]  # a class, or "" for every class; a trait; its value
_Holder = LaunchTarget | NodeType


class SuspectIndex:
    """The offerings that each suspect covers. It is falsy when no suspect covers any.

    Suspects are avoided greedily, the most suspected first. One that cannot be avoided without
    leaving no offering is passed over, so none is ever a hard exclusion.
    """

    def __init__(
        self,
        suspects: Sequence[Suspect],
        targets: Partition[LaunchTarget],
        node_types: Partition[NodeType],
        meeting_min_values: Callable[[Bits], Bits],
    ) -> None:
        self._meeting_min_values = meeting_min_values
        self._subnet_suspicion: dict[tuple[str, str], int] = {}
        for position, suspect in enumerate(suspects):
            if suspect.trait is Trait.SUBNET:
                key = suspect.node_class, suspect.value
                self._subnet_suspicion.setdefault(key, len(suspects) - position)
        holders: dict[_Value, set[_Holder]] = defaultdict(set)
        for value, holder in self._values(targets, node_types) if suspects else ():
            holders[value].add(holder)
        narrow: list[Bits] = []
        broad: list[Bits] = []
        for suspect in suspects:
            if having := holders.get((suspect.node_class, suspect.trait, suspect.value)):
                covered = targets.where(having.__contains__) | node_types.where(having.__contains__)
                (broad if suspect.trait in BROAD_TRAITS else narrow).append(covered)
        self._covers_any = bool(narrow or broad)
        self.avoid_narrow = cache(lambda offerings: self._avoid(narrow, offerings))
        self.avoid_broad = cache(lambda offerings: self._avoid(broad, offerings))

    def __bool__(self) -> bool:
        return self._covers_any

    @property
    def has_subnets(self) -> bool:
        """Whether any subnet is suspected."""
        return bool(self._subnet_suspicion)

    def subnet_suspicion(self, node_class: str, subnet: str) -> int:
        """Returns 0 for a subnet that the class need not avoid, and more the more it should."""
        suspicion = self._subnet_suspicion
        return max(suspicion.get((node_class, subnet), 0), suspicion.get(("", subnet), 0))

    def _avoid(self, suspected: Sequence[Bits], offerings: Bits) -> tuple[Bits, int]:
        """Returns the offerings that are left, and a suspicion score that is lower when better.

        The score has a bit for each suspect that was not avoided, the most suspected highest.
        """
        suspicion = 0
        for covered in suspected:
            suspicion <<= 1
            if offerings & covered:
                others = self._meeting_min_values(offerings & ~covered)
                suspicion |= not others
                offerings = others or offerings
        return offerings, suspicion

    def _values(
        self, targets: Iterable[LaunchTarget], node_types: Iterable[NodeType]
    ) -> Iterator[tuple[_Value, _Holder]]:
        for node_type in node_types:
            traits = {**type_traits(node_type.instance_type.name), Trait.IMAGE: node_type.image}
            yield from _keyed(node_type.node_class.name, traits, node_type)
        for target in targets:
            node_class = target.pool.node_class
            # A launch can take any of the zone's subnets, so the least suspected one counts.
            _, subnet = min(
                (self.subnet_suspicion(node_class, subnet.id), subnet.id)
                for subnet in target.subnets
            )
            traits = {
                Trait.SUBNET: subnet,
                Trait.ZONE: target.zone,
                Trait.CAPACITY_TYPE: target.capacity_type,
                Trait.POOL: target.pool.name,
            }
            yield from _keyed(node_class, traits, target)


def _keyed(node_class: str, traits: Traits, holder: _Holder) -> Iterator[tuple[_Value, _Holder]]:
    for trait, value in traits.items():
        yield (node_class, trait, value), holder
        yield ("", trait, value), holder
