"""Defines what AWS can deliver, as far as discovery and earlier launches tell."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from dunnage.model.backoff import Backoff
from dunnage.model.blame import Suspect
from dunnage.model.placement import PlacementGroup
from dunnage.model.pods import EPOCH
from dunnage.model.requirements import UNCONSTRAINED, Requirements
from dunnage.model.resources import NOTHING, Resources

ANY = "*"


@dataclass(frozen=True, slots=True)
class ClusterInfo:
    """What a node must be told in order to join."""

    name: str
    endpoint: str
    certificate: str  # base64
    service_cidr: str
    version: str


@dataclass(frozen=True, slots=True)
class Subnet:
    """A subnet that a node class may launch into."""

    id: str
    zone: str
    free_addresses: int | None = None  # None when not known


@dataclass(frozen=True, slots=True)
class Image:
    """An AMI that a node class may boot."""

    id: str
    requirements: Requirements = UNCONSTRAINED  # on the labels of the types that can run it
    name: str = ""


@dataclass(frozen=True, slots=True)
class Reservation:
    """An on-demand capacity reservation."""

    id: str
    instance_type: str
    zone: str
    available: int
    is_block: bool = False  # a capacity block, whose instances EC2 ends with it
    interruptible: bool = False  # its owner may take it back
    dedicated: bool = False  # its tenancy


@dataclass(frozen=True, slots=True)
class ClassSupply:
    """The subnets, images and other resources that a node class's selectors found."""

    subnets: tuple[Subnet, ...]
    images: tuple[Image, ...] = (Image(""),)  # best first: a type runs the first that it matches
    security_groups: tuple[str, ...] = ()
    addresses: tuple[str, ...] | None = None  # Elastic IP allocations; None when it uses none
    reservations: tuple[Reservation, ...] = ()
    placement_group: PlacementGroup | None = None
    ipv6: bool = False  # the cluster's address family

    def image_for(self, type_labels: Mapping[str, str]) -> Image | None:
        """Returns the best image that an instance type with these labels can run, if any."""
        suitable = (image for image in self.images if image.requirements.matches(type_labels))
        return next(suitable, None)


class Stock(NamedTuple):
    """A set of offerings that can run out together. Any field may be ANY."""

    instance_type: str
    zone: str
    capacity_type: str
    subnet: str = ANY
    pool: str = ANY


@dataclass(frozen=True, slots=True)
class Shortage:
    """EC2's refusal of some offerings, which are left out of plans until a given time."""

    code: str  # EC2's error code
    until: datetime
    strikes: int = 1  # refusals in a row, each of which lengthens the wait


class Build(NamedTuple):
    """What fixes the allocatable memory or storage of a node, so that one tells of the others."""

    class_digest: str
    instance_type: str
    image: str
    disk_gib: int = 0  # 0 for memory, which does not depend on the disk


@dataclass(frozen=True, slots=True)
class Shortfall:
    """How much less room a class's nodes have turned out to have than is estimated for them."""

    allocatable: Resources = NOTHING  # what kubelet offers less, of cpu, memory and pods
    daemons: Resources = NOTHING  # what pods that come with each node take, beyond the DaemonSets
    learned_at: datetime = EPOCH


@dataclass(frozen=True, slots=True)
class Supply:
    """What the classes can launch, and what earlier launches have taught."""

    classes: Mapping[str, ClassSupply] = field(default_factory=dict)
    # Classes that may not launch, and why: discovery failed, or the breaker is open.
    blocked: Mapping[str, str] = field(default_factory=dict)
    # Classes whose latest nodes failed to start. No working node is traded for one of theirs.
    failing: frozenset[str] = frozenset()
    shortages: Mapping[Stock, Shortage] = field(default_factory=dict)  # only those in force
    observed: Mapping[Build, int] = field(default_factory=dict)  # allocatable bytes
    suspects: tuple[Suspect, ...] = ()  # those in force, the one to avoid most first
    shortfalls: Mapping[str, Shortfall] = field(default_factory=dict)  # by the class's digest
    backoffs: Mapping[str, Backoff] = field(default_factory=dict)  # by workload, in force or not
    # When each workload whose back-off is in force gets its next trial node. One that is not here
    # has a trial under way.
    trials: Mapping[str, datetime] = field(default_factory=dict)
    # Workloads whose pods seem to fit ready nodes, and that kube-scheduler keeps refusing.
    refused: frozenset[str] = frozenset()
    # Spot offerings that lately got a rebalance recommendation.
    at_risk: frozenset[Stock] = frozenset()

    def shortage(self, stock: Stock) -> Shortage | None:
        """Returns the shortage that covers an offering, if there is one."""
        if not self.shortages:
            return None
        for covering in (
            Stock(stock.instance_type, stock.zone, stock.capacity_type),
            Stock(stock.instance_type, stock.zone, stock.capacity_type, pool=stock.pool),
            Stock(stock.instance_type, ANY, stock.capacity_type),
            Stock(ANY, ANY, stock.capacity_type),
            Stock(ANY, ANY, stock.capacity_type, pool=stock.pool),
            Stock(ANY, ANY, ANY, stock.subnet),
        ):
            if covering in self.shortages:
                return self.shortages[covering]
        return None
