"""Represents requests and room as plain vectors, over the resources that pods ask for."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from dunnage.model.pods import Pod, PodShape
from dunnage.model.resources import CPU, MEMORY, PODS, STORAGE, Resources

Vector = tuple[float, ...]
CPU_AXIS, MEMORY_AXIS, STORAGE_AXIS, PODS_AXIS = range(4)
EBS_DRIVER = "ebs.csi.aws.com"


class Axes:
    """The dimensions of every vector: resources first, then each CSI driver's attachments."""

    def __init__(self, shapes: Iterable[PodShape]) -> None:
        usual = (CPU, MEMORY, STORAGE, PODS)
        names: set[str] = set()
        drivers: set[str] = set()
        for shape in shapes:
            names.update(shape.requests)
            drivers.update(driver for driver, _ in shape.attachments)
        self.resources = (*usual, *sorted(names.difference(usual)))
        self.drivers = tuple(sorted(drivers))
        self.names = (*self.resources, *(f"{driver} volumes" for driver in self.drivers))
        self.zero: Vector = (0.0,) * len(self.names)
        self._needs: dict[PodShape, Vector] = {}

    def need(self, shape: PodShape) -> Vector:
        """Returns what one pod of this shape takes on each axis."""
        need = self._needs.get(shape)
        if need is None:
            volumes = dict(shape.attachments)
            need = self._needs[shape] = (
                *(float(shape.requests[name]) for name in self.resources),
                *(float(volumes.get(driver, 0)) for driver in self.drivers),
            )
        return need

    def total(self, shapes: Iterable[PodShape]) -> Vector:
        """Returns what pods of these shapes take together."""
        return tuple(map(sum, zip(self.zero, *map(self.need, shapes), strict=True)))

    def axis_of(self, driver: str) -> int:
        """Returns the axis of a CSI driver's attachments."""
        return len(self.resources) + self.drivers.index(driver)

    def load(self, pods: Sequence[Pod]) -> Vector:
        """Returns what pods take on one node, where a claim that they share is attached once."""
        total = self.total(pod.shape for pod in pods)
        if not self.drivers:
            return total
        load = list(total)
        mounts = Counter(claim for pod in pods for claim in pod.volume_claims)
        for (driver, _), count in mounts.items():
            load[self.axis_of(driver)] -= count - 1
        return tuple(load)

    def taken_by(self, requests: Resources) -> Vector:
        """Returns the room that these requests take. Resources that have no axis are left out."""
        return self.room(requests, dict.fromkeys(self.drivers, 0))

    def room(self, allocatable: Resources, attachments: Mapping[str, int]) -> Vector:
        """Returns what a node offers on each axis. A driver that states no limit is unlimited."""
        return (
            *(float(allocatable[name]) for name in self.resources),
            *(float(attachments.get(driver, math.inf)) for driver in self.drivers),
        )


def times_within(need: Vector, load: Iterable[float], room: Vector, most: int) -> int:
    """Returns how many times `need` fits in `room` beside `load`, up to `most`."""
    for amount, used, limit in zip(need, load, room, strict=True):
        if amount and amount * most > limit - used:
            most = int((limit - used) // amount)
            if most <= 0:
                return 0
    return most
