"""The offers, indexed. A set of offers is a bitset, and its lowest bit is the cheapest offer."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from operator import add, sub

from dunnage.model import labels
from dunnage.model.pods import Pod, PodShape
from dunnage.model.requirements import Requirements, ValueSet
from dunnage.model.situation import Situation
from dunnage.model.supply import Stock
from dunnage.model.taints import Toleration, untolerated
from dunnage.planning.provisioning.offerings.bitsets import (
    Bits,
    Ladder,
    grouped,
    lowest,
    members,
    union,
)
from dunnage.planning.provisioning.offerings.enumerate import (
    LaunchTarget,
    NodeType,
    enumerate_offerings,
)
from dunnage.planning.provisioning.offerings.min_values import is_type_label, varied_enough
from dunnage.planning.provisioning.offerings.suspects import SuspectIndex
from dunnage.planning.provisioning.treatment import tolerates_soft_taints
from dunnage.planning.provisioning.vectors import CPU_AXIS, MEMORY_AXIS, STORAGE_AXIS, Axes, Vector

Images = Mapping[object, int]


def images_of(shape: PodShape, sizes: Mapping[str, int]) -> Images:
    """The bytes of a pod's images, by a name that pods with the same images share."""
    if shape.image_bytes:
        return {shape.images: shape.image_bytes}
    return {image: sizes[image] for image in shape.images if image in sizes}


class OfferingIndex:
    def __init__(self, situation: Situation, axes: Axes, shapes: Sequence[PodShape]) -> None:
        self.situation = situation
        self.axes = axes
        self.offers = enumerate_offerings(situation, axes, shapes)
        self.all: Bits = (1 << len(self.offers)) - 1
        self.markets = grouped((offer.market, 1 << n) for n, offer in enumerate(self.offers))
        self.models = grouped((offer.model, 1 << n) for n, offer in enumerate(self.offers))
        self.by_value = cache(self._by_value)
        self.matching = cache(self._matching)
        self.tolerating = cache(self._tolerating)
        self.welcoming = cache(self._welcoming)
        self.no_smaller_than = cache(self._no_smaller_than)
        self._allowing = cache(self._allowing_once)

        self.static = self.in_markets(lambda market: market.pool.replicas is not None)
        self.picky = self.in_markets(lambda market: bool(market.pool.min_values))
        self.accelerated = self.of_models(lambda model: model.has_accelerators)
        self.metal = self.of_models(lambda model: model.instance_type.metal)
        self.reserved = self.in_markets(lambda market: market.reservation is not None)
        self._fixed_disk = self.of_models(lambda model: not model.byte_cost)
        weights = grouped((market.pool.weight, bits) for market, bits in self.markets.items())
        self.by_weight = [weights[weight] for weight in sorted(weights, reverse=True)]
        self.in_stock = self._in_stock()
        self.zones = dict(
            sorted(grouped((m.zone, bits) for m, bits in self.markets.items()).items())
        )
        self.costs = Ladder((offer.cost, 1 << n) for n, offer in enumerate(self.offers))

        self.daemons = [(pod, self.admitting(pod.shape)) for pod in situation.cluster.daemons]
        self.room: list[Vector] = [axes.zero] * len(self.offers)
        self.overhead: list[tuple[int, int]] = [(0, 0)] * len(self.offers)  # scratch, images
        rooms = list(self._rooms())
        self.ladders = [
            Ladder((room[axis], bits) for room, bits in rooms) for axis in range(len(axes.names))
        ]
        self.bootable = union(bits for room, bits in rooms if min(room) >= 0)
        self._disks = Ladder((model.most_bytes, bits) for model, bits in self.models.items())
        self.included = Ladder((model.included, bits) for model, bits in self.models.items())
        self.suspects = SuspectIndex(
            situation.supply.suspects, self.markets, self.models, self.varied
        )

    def in_markets(self, test: Callable[[LaunchTarget], bool]) -> Bits:
        return union(bits for market, bits in self.markets.items() if test(market))

    def of_models(self, test: Callable[[NodeType], bool]) -> Bits:
        return union(bits for model, bits in self.models.items() if test(model))

    def admitting(self, shape: PodShape) -> Bits:
        """The offers whose labels and taints let the pod on."""
        return (
            union(map(self.matching, shape.node_terms))
            & union(map(self.matching, shape.volume_terms))
            & self.tolerating(shape.tolerations)
        )

    def _welcoming(self, tolerations: tuple[Toleration, ...]) -> Bits:
        """The offers that have no PreferNoSchedule taint against the pod."""
        return self.in_markets(
            lambda market: tolerates_soft_taints(market.pool.taints, tolerations)
        )

    def holding(self, load: Sequence[float], image_bytes: int = 0) -> Bits:
        """The offers with room for this load beside their daemons."""
        bits = self.bootable
        for ladder, amount in zip(self.ladders, load, strict=True):
            if amount:
                bits &= ladder.at_least(amount)
        if image_bytes:
            bits &= (
                self.ladders[STORAGE_AXIS].at_least(load[STORAGE_AXIS] + image_bytes)
                | self._fixed_disk
            )
            bits &= self._disks.at_least(image_bytes)
        return bits

    def varied(self, bits: Bits) -> Bits:
        """Leaves out the markets in which these offers are too few for `minValues`."""
        if bits & self.picky:
            for market, sold in self.markets.items():
                if market.pool.min_values and not market.reservation and bits & sold:
                    types = (self.offers[n].model.instance_type for n in members(bits & sold))
                    if varied_enough(market.pool, types) is None:
                        bits &= ~sold
        return bits

    def cost(self, offer: int, scratch: float) -> float:
        """With the disk that so many bytes of requests need, before it is rounded up."""
        cost, _, _, model = self.offers[offer]
        return cost + model.byte_cost * max(0.0, scratch - model.included) if scratch else cost

    def cheapest(self, bits: Bits, scratch: float) -> int:
        """A dearer type can win by coming with enough disk, as on instance store."""
        first = lowest(bits)
        if scratch and (roomy := bits & self.included.at_least(scratch)):
            return min(first, lowest(roomy), key=lambda offer: self.cost(offer, scratch))
        return first

    def in_emptiest_zone(self, offer: int, among: Bits, nodes: Mapping[str, int]) -> int:
        """The same type for no more, in the zone that has the fewest nodes."""
        cost, _, _, model = self.offers[offer]
        alike = among & self.models[model] & ~self.costs.above(cost)
        zones = [zone for zone, bits in self.zones.items() if bits & alike]
        return lowest(alike & self.zones[min(zones, key=nodes.__getitem__)])

    def _no_smaller_than(self, offer: int) -> Bits:
        """Types of one size differ a little in what they keep for themselves."""
        cores, memory = (0.9 * amount for amount in self.room[offer][:2])
        roomy = self.ladders[CPU_AXIS].at_least(cores) & self.ladders[MEMORY_AXIS].at_least(memory)
        return roomy & self.costs.at_least(self.offers[offer].cost)

    def _by_value(self, key: str) -> dict[str | None, Bits]:
        if key in (labels.HOSTNAME, labels.NODE_NAME):
            return {"a name that is not yet known": self.all}
        if is_type_label(key):
            return grouped((model.labels.get(key), bits) for model, bits in self.models.items())
        return grouped((market.labels.get(key), bits) for market, bits in self.markets.items())

    def _allowing_once(self, key: str, allowed: ValueSet) -> Bits:
        return union(bits for value, bits in self.by_value(key).items() if allowed.allows(value))

    def _matching(self, requirements: Requirements) -> Bits:
        bits = self.all
        for key, allowed in requirements.terms:
            bits &= self._allowing(key, allowed)
        return bits

    def _tolerating(self, tolerations: tuple[Toleration, ...]) -> Bits:
        return self.in_markets(lambda market: untolerated(market.pool.taints, tolerations) is None)

    def _in_stock(self) -> Bits:
        supply, pauses = self.situation.supply, self.situation.pauses
        bits = self.in_markets(
            lambda market: (
                market.pool.node_class not in supply.blocked
                and not pauses.stops_launches(market.pool.name)
            )
        )
        if supply.shortages:
            for number, (_, _, market, model) in enumerate(self.offers):
                stock = model.instance_type.name, market.zone, market.capacity_type
                if all(
                    supply.shortage(Stock(*stock, s.id, market.pool.name)) for s in market.subnets
                ):
                    bits &= ~(1 << number)
        return bits

    def _rooms(self) -> Iterator[tuple[Vector, Bits]]:
        shortfalls = self.situation.supply.shortfalls
        for daemons, running in self._by_daemons():
            expected = self.axes.total(pod.shape for pod in daemons)
            sizes = self.situation.cluster.image_sizes
            images = {k: v for pod in daemons for k, v in images_of(pod.shape, sizes).items()}
            image_bytes = sum(images.values())
            for model, bits in self.models.items():
                if bits := bits & running:
                    taken = expected
                    if shortfalls and (shortfall := shortfalls.get(model.node_class.digest)):
                        taken = tuple(map(add, taken, self.axes.taken_by(shortfall.daemons)))
                    overhead = int(taken[STORAGE_AXIS]), image_bytes
                    room = list(map(sub, model.room, taken))
                    if model.byte_cost:
                        room[STORAGE_AXIS] -= min(overhead[1], max(0, room[STORAGE_AXIS]))
                    # A daemon that wants a device which the type lacks takes nothing from it.
                    left = tuple(r if had else 0.0 for r, had in zip(room, model.room, strict=True))
                    for number in members(bits):
                        self.room[number], self.overhead[number] = left, overhead
                    yield left, bits

    def _by_daemons(self) -> Iterable[tuple[tuple[Pod, ...], Bits]]:
        parts: list[tuple[tuple[Pod, ...], Bits]] = [((), self.all)]
        for pod, runs in self.daemons:
            parts = [
                part
                for pods, bits in parts
                for part in (((*pods, pod), bits & runs), (pods, bits & ~runs))
                if part[1]
            ]
        return parts
