"""A claim: one node's slot under the caps, from before its launch until EC2 has ended it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum

from dunnage.model.blame import Traits, traits_of
from dunnage.model.caps import Cap, Charges
from dunnage.model.resources import NOTHING, Resources


class State(StrEnum):
    HELD = "held"  # has taken over the slot of a node that it replaces at a cap
    RESERVED = "reserved"
    LAUNCHED = "launched"
    REGISTERED = "registered"
    READY = "ready"
    DRAINING = "draining"
    TERMINATING = "terminating"
    GONE = "gone"


ARRIVING = frozenset({State.HELD, State.RESERVED, State.LAUNCHED, State.REGISTERED})
LEAVING = frozenset({State.DRAINING, State.TERMINATING})

STUCK_AFTER = timedelta(minutes=20)


class Reason(StrEnum):
    """Why a node leaves. A plan gives one of the first seven."""

    EMPTY = "Empty"
    UNDERUTILIZED = "Underutilized"
    GROW_AT_CAP = "GrowAtCap"
    EXPIRED = "Expired"
    DRIFTED = "Drifted"
    UNHEALTHY = "Unhealthy"
    INTERRUPTED = "Interrupted"
    REQUESTED = "Requested"
    NEVER_JOINED = "NeverJoined"
    ORPHANED = "Orphaned"
    ENDED = "Ended"  # stopped or terminated by someone else
    REFUSED = "Refused"  # EC2 never launched it


class Notice(StrEnum):
    """Word from outside the reconciler that a node must go. Later members outrank earlier ones."""

    REBALANCE = "rebalance"
    OPERATOR = "operator"
    HEALTH = "health"
    SPOT = "spot"
    STOPPING = "stopping"


@dataclass(frozen=True, slots=True)
class Departure:
    reason: Reason
    message: str
    since: datetime
    waits_for: tuple[str, ...] = ()  # claims that must be ready before any eviction
    successor: str | None = None  # the held claim that gets its slot
    deadline: datetime | None = None  # when it goes whatever is left on it
    tainted_at: datetime | None = None
    evicting_since: datetime | None = None
    evicted_at: datetime | None = None  # when a pod was last sent off
    emptied_at: datetime | None = None
    blocker: str = ""  # what it is waiting for
    # Time that the drain could not use does not count toward its deadline.
    paused_at: datetime | None = None  # set while a pause holds it up
    extended_at: datetime | None = None  # the end of the last outage that the deadline allows for

    def is_stuck(self, now: datetime) -> bool:
        return bool(self.blocker) and now - (self.evicted_at or self.since) > STUCK_AFTER


@dataclass(frozen=True, slots=True)
class Claim:
    id: str
    pool: str
    node_class: str
    state: State
    created_at: datetime
    zone: str
    subnet: str
    capacity_type: str
    # Until an instance is bound, these five describe the alternative that the plan expects.
    instance_type: str
    hourly_cost: float = 0.0  # instance and EBS
    disk_gib: int = 0
    image: str = ""
    allocatable: Resources = NOTHING

    charges: Charges = field(default_factory=dict, hash=False)
    launch: str = ""
    why: str = ""  # it was launched
    labels: Mapping[str, str] = field(default_factory=dict, hash=False)  # pinned by its launch
    bought_for: Mapping[str, int] = field(default_factory=dict, hash=False)  # shape digest: pods
    awaits: tuple[str, ...] = ()  # extended resources that must show before it counts as ready
    pool_digest: str = ""  # empty when not known, which is never drift
    class_digest: str = ""
    security_groups: tuple[str, ...] = ()
    reservation: str | None = None
    address: str | None = None  # Elastic IP allocation
    has_address: bool = False  # it has been associated
    was_refused: bool = False  # it took over a slot at a cap, and EC2 refused the first choice

    instance_id: str | None = None
    node: str | None = None
    launched_at: datetime | None = None
    ready_at: datetime | None = None
    missing_since: datetime | None = None
    pods_digest: str = ""
    quiet_since: datetime | None = None  # when a pod last came or went
    spared_until: datetime | None = None  # after a drain was called off
    notice: Notice | None = None
    noticed_at: datetime | None = None
    leaving: Departure | None = None
    revision: int = 0

    registered_at: datetime | None = None
    could_vary: tuple[str, ...] = ()  # the traits in which its pool offered a choice
    # Until it has delivered or failed: the workloads that it was bought for, each with its count
    # of pods, and all those pods' requests.
    demand: Mapping[str, int] = field(default_factory=dict, hash=False)
    requests: Resources = NOTHING
    for_pending: bool = False  # its pods were unschedulable, and not running on another node
    deliver_by: datetime | None = None  # set from when it is ready until it has delivered or failed
    is_trial: bool = False  # it was bought for pods that earlier nodes had failed

    @property
    def is_awaited(self) -> bool:
        """Whether it is on its way, or is ready and has yet to take the pods it was bought for."""
        return self.state in ARRIVING or (self.state is State.READY and self.deliver_by is not None)

    @property
    def traits(self) -> Traits:
        """What a failure of this claim counts against."""
        return traits_of(
            instance_type=self.instance_type,
            subnet=self.subnet,
            zone=self.zone,
            image=self.image,
            capacity_type=self.capacity_type,
            pool=self.pool,
        )

    def charged(self, charges: Charges) -> "Claim":
        """The claim with these charges, and the one for its own Elastic IP."""
        own = {Cap(address=self.address): 1} if self.address else {}
        return replace(self, charges={**charges, **own})
