"""The one table of removal policy: for each reason, what keeps a node and how its drain runs.

The planner, the drain, the evictor, the CLI and the table in docs/disruption.md all read it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import Enum, auto

from dunnage.model.claims import Claim, Notice, Reason, State
from dunnage.model.configuration import Settings
from dunnage.model.nodes import Node
from dunnage.model.pools import Pool

LONGEST_REPAIR_DRAIN = timedelta(minutes=10)
# A consolidation evicts in waves for this long from its start, and after that all at once.
WAVES_FOR = timedelta(minutes=10)
NO_SPOT_TO_SPOT = "the Settings have spotToSpot: Disabled"


class Protection(Enum):
    """What an annotation, a PodDisruptionBudget or a pod with no controller does to a removal."""

    VETO = auto()  # the node stays
    VETO_WITHOUT_GRACE = auto()  # it stays, unless its pool has a terminationGracePeriod
    DELAY = auto()  # the drain starts, and waits for a protected pod until its deadline
    IGNORED = auto()

    def vetoes(self, pool: Pool) -> bool:
        """Returns whether the protection keeps a node of this pool."""
        if self is Protection.VETO_WITHOUT_GRACE:
            return pool.termination_grace is None
        return self is Protection.VETO


class Replacement(Enum):
    """Whether a node's pods must have room elsewhere before they are evicted."""

    NONE = auto()  # it has no pods that need room
    REQUIRED = auto()  # room comes first, and without it the node stays
    AWAITED = auto()  # room comes first, but a pod that can get none is evicted all the same
    ALONGSIDE = auto()  # room is bought, and evictions do not wait for it


class Deadline(Enum):
    """When a drain ends whatever is left on the node, counted from the first attempt to evict."""

    NONE = auto()
    GRACE_PERIOD = auto()  # the pool's terminationGracePeriod, if it has one
    SHORT = auto()  # the same, and at most LONGEST_REPAIR_DRAIN
    EC2 = auto()  # the grace period, unless EC2 ends the instance first


class CallOff(Enum):
    """Something that stops a drain and keeps its node."""

    PAUSE = auto()  # removals are paused
    OPERATOR = auto()  # `dunnage drain --cancel`, or `dunnage uninstall`
    RECOVERY = auto()  # the node has become healthy
    LOST_REPLACEMENT = auto()  # its replacement failed before the first eviction
    NEW_POD = auto()  # a pod landed on a node that was to go because it ran none
    EXTRA_LAUNCH = auto()  # its pods need a node that the plan did not count on
    STUCK = auto()  # it has been blocked for STUCK_AFTER
    SETTING = auto()  # the Settings have turned this kind of removal off


@dataclass(frozen=True, slots=True)
class RemovalPolicy:
    """One row of the table: the rules for removing a node for one reason, on one notice."""

    reason: Reason
    when: str  # the cause, as the manual words it
    is_voluntary: bool  # the pool's disruption budgets apply
    pods: Protection  # PodDisruptionBudgets, pods' do-not-disrupt, and pods with no controller
    node_annotation: Protection
    replacement: Replacement
    deadline: Deadline
    called_off_by: frozenset[CallOff]
    # A row with a notice or a condition needs no planner of its own: it applies to every node
    # that has the notice or meets the condition, and gives this message.
    notice: Notice | None = None
    condition: Callable[[Node], bool] | None = None
    message: str = ""
    also_budgeted_as: Reason | None = None  # a budget that names this reason applies too
    # Whether the replacement may have a trait that failed launches had, when nothing else will do.
    may_use_suspects: bool = True
    # Gives the line of the Settings that turns this kind of removal off, or "" while it is on.
    turned_off_by: Callable[[Settings], str] = lambda _: ""

    def setting_blocker(self, settings: Settings) -> str:
        """Returns a message if the Settings turn this kind of removal off, or else ""."""
        line = self.turned_off_by(settings)
        return f"the Settings have {line}" if line else ""

    @property
    def is_urgent(self) -> bool:
        """Whether EC2 is about to end the instance, so that neither plan nor pause is awaited."""
        return self.deadline is Deadline.EC2

    @property
    def is_ordered(self) -> bool:
        """Whether AWS or an operator has ordered the removal, so that no guard keeps the node."""
        return self.notice is not None and not self.is_voluntary

    @property
    def spares_bare_pods(self) -> bool:
        """Whether a pod with no controller is left running until the deadline, if there is one."""
        return self.pods in (Protection.VETO, Protection.VETO_WITHOUT_GRACE)

    def time_limit(self, pool: Pool) -> timedelta | None:
        """Returns how long evictions may take on a node of this pool, or None for no limit."""
        grace = pool.termination_grace
        if self.deadline is Deadline.SHORT:
            return LONGEST_REPAIR_DRAIN if grace is None else min(grace, LONGEST_REPAIR_DRAIN)
        return None if self.deadline is Deadline.NONE else grace


_BY_CHOICE = frozenset({CallOff.PAUSE, CallOff.OPERATOR, CallOff.LOST_REPLACEMENT})

_UNDERUTILIZED = RemovalPolicy(
    Reason.UNDERUTILIZED,
    "Its pods can run for less elsewhere, or a static pool has too many nodes",
    is_voluntary=True,
    pods=Protection.VETO,
    node_annotation=Protection.VETO,
    replacement=Replacement.REQUIRED,
    deadline=Deadline.NONE,
    called_off_by=_BY_CHOICE | {CallOff.STUCK, CallOff.EXTRA_LAUNCH},
    may_use_suspects=False,
)
_DRIFTED = RemovalPolicy(
    Reason.DRIFTED,
    "Its pool or class would no longer launch it",
    is_voluntary=True,
    pods=Protection.VETO_WITHOUT_GRACE,
    node_annotation=Protection.VETO,
    replacement=Replacement.REQUIRED,
    deadline=Deadline.GRACE_PERIOD,
    called_off_by=_BY_CHOICE,
)
_REQUESTED = RemovalPolicy(
    Reason.REQUESTED,
    "`dunnage drain`",
    is_voluntary=False,
    pods=Protection.DELAY,
    node_annotation=Protection.IGNORED,
    replacement=Replacement.AWAITED,
    deadline=Deadline.GRACE_PERIOD,
    called_off_by=frozenset({CallOff.OPERATOR}),
    notice=Notice.OPERATOR,
    message="an operator asked for it to be drained",
)
_SPOT_WARNING = RemovalPolicy(
    Reason.INTERRUPTED,
    "EC2 gives a spot warning",
    is_voluntary=False,
    pods=Protection.DELAY,
    node_annotation=Protection.IGNORED,
    replacement=Replacement.ALONGSIDE,
    deadline=Deadline.EC2,
    called_off_by=frozenset(),
    notice=Notice.SPOT,
    message="EC2 is taking the spot instance back",
)
_UNHEALTHY = RemovalPolicy(
    Reason.UNHEALTHY,
    "It stays NotReady or reports a fault, or its Node was deleted",
    is_voluntary=False,
    pods=Protection.DELAY,
    node_annotation=Protection.VETO,
    replacement=Replacement.ALONGSIDE,
    deadline=Deadline.SHORT,
    called_off_by=frozenset({CallOff.OPERATOR, CallOff.RECOVERY}),
)

# Where a reason has several rows, the first is the most cautious.
POLICIES: tuple[RemovalPolicy, ...] = (
    replace(
        _UNDERUTILIZED,
        reason=Reason.EMPTY,
        when="It has run only daemon and static pods for `consolidateAfter`",
        replacement=Replacement.NONE,
        called_off_by=_UNDERUTILIZED.called_off_by - {CallOff.LOST_REPLACEMENT} | {CallOff.NEW_POD},
    ),
    replace(_UNDERUTILIZED, called_off_by=_UNDERUTILIZED.called_off_by | {CallOff.SETTING}),
    replace(
        _UNDERUTILIZED,
        reason=Reason.GROW_AT_CAP,
        when="Pods wait at a cap, and a larger node in its slot would hold some",
        called_off_by=_BY_CHOICE | {CallOff.STUCK},
        # A pool written for Karpenter cannot name growth. Whoever holds consolidation back does
        # not want running pods moved for growth either.
        also_budgeted_as=Reason.UNDERUTILIZED,
    ),
    replace(
        _UNDERUTILIZED,
        reason=Reason.INTERRUPTED,
        when="EC2 recommends a rebalance",
        called_off_by=_BY_CHOICE | {CallOff.STUCK, CallOff.SETTING},
        notice=Notice.REBALANCE,
        message="EC2 expects to reclaim its spot instance",
        turned_off_by=lambda settings: (
            "" if settings.replaces_on_rebalance else "rebalance: Ignore"
        ),
    ),
    _DRIFTED,
    replace(
        _DRIFTED,
        reason=Reason.EXPIRED,
        when="It is older than `expireAfter`",
        node_annotation=Protection.VETO_WITHOUT_GRACE,
    ),
    _REQUESTED,
    replace(
        _REQUESTED,
        reason=Reason.INTERRUPTED,
        when="AWS Health schedules an event",
        called_off_by=frozenset(),
        notice=Notice.HEALTH,
        message="AWS Health has scheduled an event for its instance",
    ),
    replace(
        _REQUESTED,
        reason=Reason.INTERRUPTED,
        when="Its capacity block ends in 40 minutes",
        replacement=Replacement.ALONGSIDE,
        called_off_by=frozenset(),
        notice=Notice.BLOCK_ENDING,
        message="its capacity block is about to end",
    ),
    _SPOT_WARNING,
    replace(
        _SPOT_WARNING,
        when="Its instance is being stopped or terminated",
        notice=Notice.STOPPING,
        message="its instance is being stopped or terminated",
    ),
    replace(
        _UNHEALTHY,
        called_off_by=_UNHEALTHY.called_off_by | {CallOff.SETTING},
        turned_off_by=lambda settings: "" if settings.repairs else "repair: Disabled",
    ),
    replace(
        _UNHEALTHY,
        reason=Reason.NEVER_JOINED,
        when="It did not become ready in time, or did not take the pods it was bought for",
        called_off_by=_UNHEALTHY.called_off_by | {CallOff.NEW_POD},
    ),
)


def policy_for(reason: Reason, notice: Notice | None = None) -> RemovalPolicy:
    """Returns the row for a reason and a notice, or else the reason's first row.

    A reason that never starts a drain, such as `Ended`, gets the row of a requested drain.
    """
    rows = [row for row in POLICIES if row.reason == reason] or [_REQUESTED]
    return next((row for row in rows if row.notice == notice), rows[0])


def policy_on_notice(notice: Notice | None) -> RemovalPolicy | None:
    """Returns the row that a notice calls for, or None if there is no notice."""
    return next((row for row in POLICIES if notice and row.notice == notice), None)


def policies_for_node(claim: Claim, node: Node) -> list[RemovalPolicy]:
    """Returns the rows that apply to a node because of its notice, or of a condition it meets."""
    return [
        row
        for row in POLICIES
        if (claim.notice and row.notice == claim.notice) or (row.condition and row.condition(node))
    ]


def policy_of(claim: Claim) -> RemovalPolicy | None:
    """Returns the row that governs a claim's drain, or the one that its notice calls for.

    A notice from AWS or an operator takes over a drain that is under way. Unless it is urgent, it
    leaves a repair its shorter deadline, and only overrides the node's annotation. With neither a
    drain nor a notice, the result is None.
    """
    noticed = policy_on_notice(claim.notice)
    if claim.leaving is None:
        return noticed
    begun = policy_for(claim.leaving.reason, claim.leaving.notice)
    if noticed is None or not noticed.is_ordered:
        return begun
    if begun.deadline is Deadline.SHORT and not noticed.is_urgent:
        return replace(begun, node_annotation=noticed.node_annotation)
    return noticed


def is_urgent(claim: Claim) -> bool:
    """Returns whether EC2 has said that it is about to end the claim's instance."""
    noticed = policy_on_notice(claim.notice)
    return noticed is not None and noticed.is_urgent


def is_steered(claim: Claim, settings: Settings, now: datetime) -> bool:
    """Returns whether a drain still steers its pods: not once a notice has taken it over."""
    leaving = claim.leaving
    if leaving is None or not (leaving.moves or leaving.skips) or claim.state is not State.DRAINING:
        return False
    policy = policy_of(claim)
    is_consolidation = policy is not None and policy.reason is Reason.UNDERUTILIZED
    is_guided = settings.is_guided and not settings.shadow
    return is_consolidation and is_guided and now < leaving.since + WAVES_FOR


def can_be_cancelled(claim: Claim) -> bool:
    """Returns whether an operator may stop the claim's drain, and any that its notice calls for."""
    rows = filter(None, (policy_of(claim), policy_on_notice(claim.notice)))
    is_too_late = claim.state in (State.TERMINATING, State.GONE)
    return not is_too_late and all(CallOff.OPERATOR in row.called_off_by for row in rows)


def reason_named(name: str) -> Reason:
    """Returns the reason that a stored name stands for. Raises ValueError for an unknown name."""
    return next((row.reason for row in POLICIES if row.reason == name), None) or Reason(name)
