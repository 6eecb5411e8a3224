"""The released `Turn`, as a facade over the `PassState` and `PassReport` that replace it."""

from contextlib import AbstractContextManager
from typing import Any

from dunnage.controllers.lifecycle.departure import announce_departure, start_departure
from dunnage.controllers.lifecycle.failures import count_class_failure
from dunnage.controllers.report import PassReport
from dunnage.controllers.runtime import Runtime
from dunnage.controllers.state import read_pass_state
from dunnage.model.claims import Claim, Reason, State
from dunnage.model.nodes import Node
from dunnage.model.pools import Pool


def _held_by(part: str, name: str) -> property:
    def set_it(turn: "Turn", value: Any) -> None:
        object.__setattr__(getattr(turn, part), name, value)  # a `PassState` is frozen

    return property(lambda turn: getattr(getattr(turn, part), name), set_it)


class Turn:
    """One pass of the reconciler. Released functions take it in place of its two parts."""

    is_a_turn = True

    def __init__(self, runtime: Runtime) -> None:
        self.report = PassReport(runtime.telemetry)
        self.state = read_pass_state(runtime, self.report)

    runtime = _held_by("state", "runtime")
    switches = _held_by("state", "switches")
    is_configured = _held_by("state", "is_configured")
    config = _held_by("state", "config")
    experience = _held_by("state", "history")
    book = _held_by("state", "ledger")
    listed_at = _held_by("state", "listed_at")
    instances = _held_by("state", "instances")
    nodes = _held_by("state", "nodes")
    reader = _held_by("state", "reader")
    now = _held_by("state", "now")
    telemetry = _held_by("report", "telemetry")
    problems = _held_by("report", "problems")
    events = _held_by("report", "events")
    pause = _held_by("report", "next_pass_in")
    crash = _held_by("report", "crash")
    status = _held_by("report", "status")
    drift = _held_by("report", "drift")

    def node_of(self, claim: Claim) -> Node | None:
        return self.state.node_of(claim)

    def saw(self, node: Node) -> Node:
        return self.state.update_node(node)

    def pool_of(self, claim: Claim) -> Pool:
        return self.state.pool_of(claim)

    def again_in(self, seconds: float) -> None:
        self.report.again_in(seconds)

    def send_off(self, claim: Claim, state: State, reason: Reason, message: str) -> Claim:
        return start_departure(self.state, self.report, claim, state, reason, message)

    def tell_leaving(self, claim: Claim) -> None:
        announce_departure(self.state, self.report, claim)

    def tell(self, claim: Claim, reason: str, message: str, *, warning: bool = False) -> None:
        self.report.claim_event(claim, self.node_of(claim), reason, message, warning=warning)

    def class_failed(self, claim: Claim, why: str) -> None:
        count_class_failure(self.state, claim, why)

    def trying(self, what: str) -> AbstractContextManager[None]:
        return self.report.trying(what)
