"""Defines the claim, which is the ledger's record of one node, and the ways in which it ends."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum

from dunnage.model.blame import Traits, traits_of
from dunnage.model.caps import Cap, Charges
from dunnage.model.resources import NOTHING, Resources


class State(StrEnum):
    """The stage that a claim has reached, in the order that it passes through them."""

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
    """Why a node leaves. `removal_policy` has the rules for each reason that starts a drain."""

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
    """Word from AWS or an operator that a node must go. Later members outrank earlier ones."""

    REBALANCE = "rebalance"
    OPERATOR = "operator"
    HEALTH = "health"
    BLOCK_ENDING = "block-ending"  # its capacity block is about to end
    SPOT = "spot"
    STOPPING = "stopping"


@dataclass(frozen=True, slots=True)
class Move:
    """Where one pod of a draining node is to be recreated, and in which wave it is evicted."""

    pod: str  # its uid
    destination: str  # the id of a claim, or the name of a node that is not ours
    wave: int


@dataclass(frozen=True, slots=True)
class Departure:
    """Why a node is leaving, and how far its drain has come."""

    reason: Reason
    message: str
    since: datetime
    waits_for: tuple[str, ...] = ()  # claims that must be ready before any eviction
    successor: str | None = None  # the held claim that gets its slot
    deadline: datetime | None = None  # when it goes whatever is left on it
    tainted_at: datetime | None = None
    evicting_since: datetime | None = None
    evicted_at: datetime | None = None  # when a pod was last evicted or deleted
    emptied_at: datetime | None = None  # since when every pod has been on its way out
    blocker: str = ""  # what it is waiting for
    # Time that the drain could not use counts neither toward its deadline nor toward being stuck.
    paused_at: datetime | None = None  # set while a pause, or failing calls of ours, hold it up
    extended_at: datetime | None = None  # the end of the last outage that the deadline allows for
    idle_from: datetime | None = None  # `idle_since`, once it has been moved on by such time
    has_extra_grace: bool = False  # the deadline has been moved for pods that were told too late
    notice: Notice | None = None  # the notice that the drain answers
    # The pods that are still to be evicted in waves, each with where it is to go.
    moves: tuple[Move, ...] = ()
    skips: tuple[str, ...] = ()  # the names of the nodes that those pods are steered away from

    @property
    def idle_since(self) -> datetime:
        """When the drain began or last evicted a pod, moved on by time that it could not use."""
        return max(self.evicted_at or self.since, self.idle_from or self.since)

    def is_stuck(self, now: datetime) -> bool:
        """Returns whether the drain has been blocked for STUCK_AFTER of time that it could use."""
        return bool(self.blocker) and (self.paused_at or now) - self.idle_since > STUCK_AFTER

    def postponed(self, start: datetime, end: datetime) -> "Departure":
        """Returns the departure with its clocks moved on, so that this stretch does not count."""

        def lost_after(moment: datetime) -> timedelta:
            return max(end - max(start, moment), timedelta(0))

        return replace(
            self,
            deadline=self.deadline
            and self.deadline + lost_after(self.evicting_since or self.since),
            emptied_at=self.emptied_at and self.emptied_at + lost_after(self.emptied_at),
            idle_from=self.idle_since + lost_after(self.idle_since),
        )


@dataclass(frozen=True, slots=True)
class Claim:
    """One node's slot under the caps, from before its launch until EC2 has ended it."""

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
    why: str = ""  # the reason for its launch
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
    is_guided: bool = False  # the pods that were planned onto it all tolerate its hold
    is_probe: bool = False  # it was bought for `dunnage doctor --launch`, and takes no pods
    network_digest: str = ""  # its class's at launch; empty when not known, which is never drift
    # Its pods by workload, such as `shop/Deployment/web`. It is only a record for people.
    workloads: Mapping[str, int] = field(default_factory=dict, hash=False)
    pending_since: datetime | None = None  # when the first of its pods became unschedulable
    drain_requested_by: str = ""  # the operator who gave it a notice
    drain_requested_at: datetime | None = None

    @property
    def short_id(self) -> str:
        """Its id without its pool's name, which is short enough for the value of a taint."""
        return self.id.removeprefix(f"{self.pool}-")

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
        """Returns the claim with these charges, and the one for its own Elastic IP."""
        own = {Cap(address=self.address): 1} if self.address else {}
        return replace(self, charges={**charges, **own})
