"""Lists what a pool can buy, and the room that each leaves for pods, without using the planner."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from dunnage.model.labels import ON_DEMAND, SPOT
from dunnage.model.plan import Option
from dunnage.model.pods import Pod, PodShape
from dunnage.model.pools import Pool, node_labels
from dunnage.model.resources import STORAGE, Resources
from dunnage.model.situation import Situation
from dunnage.model.supply import Subnet
from dunnage.model.taints import Taint, untolerated
from dunnage.planning.allocatable import make_option
from dunnage.planning.disks import largest_disk, largest_request


@dataclass(frozen=True, slots=True)
class Offering:
    """One instance type in one subnet and capacity type, with its room after daemons."""

    pool: Pool
    subnet: Subnet
    capacity_type: str
    labels: Mapping[str, str]
    option: Option  # with the largest disk that the class allows
    daemons: Resources
    room: Resources

    def holds(self, shape: PodShape) -> bool:
        return shape.requests.fits(self.room) and admits(self.labels, self.pool.taints, shape)


def admits(labels: Mapping[str, str], taints: Iterable[Taint], shape: PodShape) -> bool:
    """Returns whether a node with these labels and taints lets such a pod on."""
    return (
        any(term.matches(labels) for term in shape.node_terms)
        and any(term.matches(labels) for term in shape.volume_terms)
        and untolerated(taints, shape.tolerations) is None
    )


def daemons_on(
    situation: Situation, labels: Mapping[str, str], taints: tuple[Taint, ...]
) -> list[Pod]:
    return [pod for pod in situation.cluster.daemons if admits(labels, taints, pod.shape)]


def requests_of(pods: Iterable[Pod]) -> Resources:
    return Resources.total(pod.shape.requests for pod in pods)


def offerings_of(situation: Situation, pool: Pool) -> Iterator[Offering]:
    """Yields every offering that the pool allows."""
    catalog = situation.catalog
    node_class = situation.config.classes[pool.node_class]
    targets = [
        (subnet, capacity_type)
        for subnet in situation.supply.classes[pool.node_class].subnets
        for capacity_type in (SPOT, ON_DEMAND)
    ]
    for instance_type in catalog.types.values():
        for subnet, capacity_type in targets:
            if catalog.price(instance_type.name, subnet.zone, capacity_type) is None:
                continue
            labels = node_labels(pool, catalog, instance_type, subnet.zone, capacity_type)
            if not pool.requirements.matches(labels):
                continue
            disk = largest_disk(node_class, instance_type)
            if option := make_option(situation, pool, instance_type, subnet, capacity_type, disk):
                daemons = requests_of(daemons_on(situation, labels, pool.taints))
                most = {**option.allocatable, STORAGE: largest_request(node_class, instance_type)}
                room = Resources(most) - daemons
                yield Offering(pool, subnet, capacity_type, labels, option, daemons, room)
