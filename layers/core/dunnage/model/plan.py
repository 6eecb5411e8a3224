"""Defines a plan: what to launch, what to remove, and what to tell the pods that get nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from dunnage.model.caps import Charges, largest
from dunnage.model.catalog import InstanceType
from dunnage.model.claims import Reason
from dunnage.model.disks import Disk
from dunnage.model.holdups import Holdup
from dunnage.model.nodes import Node
from dunnage.model.pods import Pod
from dunnage.model.resources import Resources

# Karpenter's bound on the types in one Fleet request, and EC2's on its launch templates.
MAX_OPTIONS = 60
MAX_TEMPLATES = 50


@dataclass(frozen=True, slots=True)
class KubeletSizing:
    """The figures that user data gives kubelet, so that the node offers what the plan assumed."""

    max_pods: int
    kube_reserved: Resources


@dataclass(frozen=True, slots=True)
class Option:
    """An instance type that can fill a launch, with the disk and image that it would get.

    Options with equal disk, image and kubelet share a launch template.
    """

    instance_type: InstanceType
    price: float  # of the instance alone
    disk: Disk
    image: str
    kubelet: KubeletSizing
    capacity: Resources
    allocatable: Resources
    charges: Charges = field(hash=False)

    @property
    def hourly_cost(self) -> float:
        """The price of the instance and its disks, in dollars an hour."""
        return self.price + self.disk.hourly_cost


@dataclass(frozen=True, slots=True)
class Launch:
    """One new node, pinned to a subnet and flexible only in its type."""

    node: Node  # as expected once ready, under a name that is unique in the plan
    pool: str
    zone: str
    subnet: str
    capacity_type: str
    options: tuple[Option, ...]  # the planned one first; each holds all the pods
    pods: tuple[Pod, ...] = ()
    labels: Mapping[str, str] = field(default_factory=dict, hash=False)  # chosen for its pods
    reservation: str | None = None
    why: str = ""
    replaces: tuple[str, ...] = ()  # node names
    # At a cap: the node whose slot it takes, once that has ended, and the old type to fall back on.
    takes_slot_of: str | None = None
    fallback: Option | None = None

    @property
    def planned(self) -> Option:
        """The option that the plan expects Fleet to pick, and is costed by."""
        return self.options[0]

    @property
    def charges(self) -> Charges:
        """What it reserves of each cap: the most that any of its options would take."""
        return largest(option.charges for option in self.options)


@dataclass(frozen=True, slots=True)
class Placement:
    """A pod that fits a node which exists or is on its way, and so needs no launch."""

    pod: Pod
    node: str  # a node's name, or the id of a claim that has no node yet


@dataclass(frozen=True, slots=True)
class Removal:
    """A node that the plan drains and terminates, and the reason for that."""

    node: str
    claim: str
    reason: Reason
    message: str
    hourly_cost: float = 0.0
    skips: tuple[str, ...] = ()  # the nodes that its pods are to be steered away from


class Obstacle(StrEnum):
    """Why a pod gets no node. The first that applies is given."""

    UNSUPPORTED = "Unsupported"
    NO_MATCHING_POOL = "NoMatchingPool"
    TOO_LARGE = "TooLarge"
    NO_CAPACITY = "NoCapacity"
    CAP_REACHED = "CapReached"
    BACKING_OFF = "BackingOff"


@dataclass(frozen=True, slots=True)
class Unplaced:
    """A pod that gets no node, with the cause in words for its owner."""

    pod: Pod
    reason: Obstacle
    message: str
    holdup: Holdup | None = None

    @property
    def cause(self) -> str:
        """The most exact word for it: what holds its launch up, or else the reason."""
        return self.holdup or self.reason


@dataclass(frozen=True, slots=True)
class Plan:
    """The launches and removals that a situation calls for, and where each waiting pod goes."""

    launches: tuple[Launch, ...] = ()
    placed: tuple[Placement, ...] = ()
    removals: tuple[Removal, ...] = ()
    unplaced: tuple[Unplaced, ...] = ()
    lower_bound: float = 0.0  # no set of launches holds the same pods for less
    notes: tuple[str, ...] = ()  # warnings, and why nodes that could go are staying
    review_at: datetime | None = None  # when waiting alone may allow another removal
    # The dollars an hour that `placement: Guided` is expected to save on these pods, a second
    # purchase included. It is 0 if they are guided already, or if no estimate was made.
    guidance_saving: float = 0.0

    @property
    def hourly_cost(self) -> float:
        """The cost of all the launches, in dollars an hour. Removals are not subtracted."""
        return sum(launch.planned.hourly_cost for launch in self.launches)
