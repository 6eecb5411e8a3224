"""Defines the report of `dunnage status`. Times are ISO 8601, and costs are in dollars."""

from typing import Literal, NotRequired, TypedDict

from dunnage_cli.claims import ClaimReport
from dunnage_cli.commands.pause import PausedPools
from dunnage_cli.feedback import BackoffReport, RefusalReport, ShortfallReport, SuspectReport
from dunnage_cli.price_sources import PricesReport
from dunnage_cli.shortages import ShortageReport
from dunnage_cli.signatures import DrainSignature, PauseSignature
from dunnage_cli.status.commitments import CommitmentReport


class PoolReport(TypedDict):
    """The nodes of one pool that have an instance."""

    name: str
    nodes: int
    utilisation: dict[str, float | None]  # by resource
    hourlyCost: float


class CapReport(TypedDict):
    """A cap's limit, and how much of it is used."""

    name: str
    used: float
    limit: float
    surge: NotRequired[int]  # of the limit, the slots that only replacements may take, if any


# A class whose breaker has tripped.
BreakerReport = TypedDict("BreakerReport", {"class": str, "openUntil": str, "why": str})


class OutageReport(TypedDict):
    """A stretch in which no pass could read the ledger, EC2's instances and the Nodes."""

    beganAt: str
    endedAt: str


class ReviewReport(TypedDict):
    """The last review of a large cluster: the full reading from which removals are planned."""

    beganAt: str | None  # of the last one that made its plans
    error: str  # why the latest one failed, if it did


class StatusReport(TypedDict):
    """The state of a stack: its nodes, costs and caps, and whatever is wrong."""

    cluster: str
    configuration: int  # the version in force, or 0
    mode: Literal["Shadow", "Active"]
    lastPass: str | None
    problems: list[str]  # a line for everything that needs an operator; other keys have details
    paused: PausedPools
    pendingPods: int
    cappedPods: int
    hourlyCost: float
    pools: list[PoolReport]
    caps: list[CapReport]
    nodes: list[ClaimReport]
    breakers: list[BreakerReport]
    shortages: list[ShortageReport]
    notes: list[str]
    backedOffPods: int
    backoffs: list[BackoffReport]  # of workloads that need a node; of all, without the cluster
    suspects: list[SuspectReport]
    shortfalls: list[ShortfallReport]
    impairedZones: dict[str, str]  # zone: the signs of it
    refusedByScheduler: list[RefusalReport]
    lastOutage: OutageReport | None
    lastReview: ReviewReport | None  # None unless the cluster is large
    prices: PricesReport | None  # None until there is a catalog
    billedHourlyCost: float | None  # under commitments and overlays; None if there are none
    commitments: list[CommitmentReport]  # in their order of use
    pausedBy: list[PauseSignature]
    drainedBy: list[DrainSignature]
