"""What one pass of the reconciler has to report: problems, events, status and its next pass."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from http import HTTPStatus

from dunnage.aws.errors import AwsError
from dunnage.aws.fleet import Refusal, Trouble
from dunnage.controllers.runtime import OutOfTimeError
from dunnage.controllers.telemetry import Telemetry, facts_of
from dunnage.kube.events import Note
from dunnage.kube.transport import KubeError
from dunnage.ledger.lease import LeaseLostError
from dunnage.ledger.status import Status
from dunnage.ledger.table import LedgerError
from dunnage.model.claims import Claim, Reason
from dunnage.model.nodes import Node
from dunnage.model.situation import Situation

_SHORTAGES = (Trouble.CAPACITY, Trouble.QUOTA, Trouble.ADDRESSES)
_HINTS: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: " (the functions have no EKS access entry)",
    HTTPStatus.FORBIDDEN: " (RBAC is missing: run `kubectl apply -f rbac.yaml`)",
}


@dataclass
class PassReport:
    """Collects what a pass has to tell. `publish` writes it out when the pass ends."""

    telemetry: Telemetry
    status: Status = field(default_factory=Status)  # as stored, until the pass changes it
    problems: list[str] = field(default_factory=list)  # any of these makes the pass a failure
    isolated: list[str] = field(default_factory=list)  # the things that were set aside, and why
    events: list[Note] = field(default_factory=list)
    drift: int = 0  # instances that could not be given a row
    next_pass_in: float | None = None  # seconds until another pass in this invocation
    next_plan_at: datetime | None = None  # when to plan again even if nothing has changed
    crash: Exception | None = None  # raised once the rest of the pass is done
    situation: Situation | None = None  # if the pass, or its review, has read the whole cluster

    def again_in(self, seconds: float) -> None:
        """Asks for another pass in this invocation, at most this long after this one."""
        self.next_pass_in = min(
            seconds, seconds if self.next_pass_in is None else self.next_pass_in
        )

    def plan_again_at(self, time: datetime) -> None:
        """Asks that the first pass from this time on makes a plan, even if nothing has changed."""
        self.next_plan_at = min(time, self.next_plan_at or time)

    def claim_event(
        self, claim: Claim, node: Node | None, reason: str, message: str, *, warning: bool = False
    ) -> None:
        """Logs something that happened to a claim, and adds an event if it has a Node."""
        write = self.telemetry.warn if warning else self.telemetry.log
        write(reason, **facts_of(claim), why=message)
        if node:
            self.events.append(Note(node, reason, message, warning))

    def node_ready(self, claim: Claim, node: Node) -> None:
        """Logs that a claim has turned ready, and measures how long its first pod had to wait."""
        waited = None
        if claim.pending_since and claim.registered_at:
            # By the Node's own time, since a pass may notice up to a minute later.
            ready_at = max(node.ready_changed_at, claim.registered_at)
            waited = max(0.0, (ready_at - claim.pending_since).total_seconds())
            self.telemetry.sample("PendingToReadySeconds", waited)
        self.telemetry.log("Ready", **facts_of(claim), seconds=waited)

    def claim_freed(self, claim: Claim) -> None:
        """Counts the removal of a claim whose instance has ended, and logs its reason."""
        self.telemetry.count("Removed")
        reason = claim.leaving.reason if claim.leaving else Reason.ENDED
        self.telemetry.log("Freed a slot", **facts_of(claim), reason=reason)

    def fleet_refused(self, claim: Claim, refusals: Sequence[Refusal]) -> None:
        """Logs each error code in Fleet's reply for a claim's launch, and counts the shortages."""
        for code, refusal in {refusal.code: refusal for refusal in refusals}.items():
            if refusal.kind in _SHORTAGES:
                self.telemetry.count("CapacityErrors")
            self.telemetry.warn(
                "Fleet refused",
                launch=claim.launch,
                pool=claim.pool,
                zone=claim.zone,
                capacity_type=claim.capacity_type,
                code=code,
                error=refusal.message,
            )

    def set_aside(self, what: str) -> None:
        """Names an object, row or drain that cannot be handled, with the cause."""
        self.isolated.append(what)

    @contextmanager
    def trying(self, what: str) -> Iterator[None]:
        """Ends the block at a failed call to AWS or Kubernetes, and reports it as a problem."""
        try:
            yield
        except (AwsError, KubeError) as error:
            hint = _HINTS.get(error.status, "") if isinstance(error, KubeError) else ""
            self.problems.append(f"cannot {what}{hint}: {error}")

    @contextmanager
    def isolating(self, what: str) -> Iterator[None]:
        """Acts as `trying`, and sets the block aside if it raises an unforeseen error too.

        The rest of the pass goes on. The invocation then fails with that error, so that its
        traceback is logged.
        """
        try:
            with self.trying(what):
                yield
        except (LeaseLostError, LedgerError, OutOfTimeError):
            raise
        except Exception as error:
            self.set_aside(f"cannot {what}: {error!r}; the reconciler's log has the traceback")
            self.crash = self.crash or error
