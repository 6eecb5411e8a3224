"""Words a line for each thing in a stack's status that needs an operator."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from dunnage.ledger.status import Status
from dunnage.model.claims import ARRIVING, State
from dunnage_cli.claims import age
from dunnage_cli.feedback import named
from dunnage_cli.shortages import DENIAL_REMEDY
from dunnage_cli.status.report import StatusReport
from dunnage_cli.terminal import counted

_SILENT_AFTER = timedelta(minutes=7)  # the longest invocation, and two ticks


def troubles(status: Status, now: datetime) -> list[str]:
    """Returns the last pass's problems, or says that no pass has finished lately."""
    if status.passed_at is None or now - status.passed_at > _SILENT_AFTER:
        since = f"for {age(status.passed_at.isoformat(), now)}" if status.passed_at else "yet"
        return [f"the reconciler has finished no pass {since}; run `dunnage doctor`"]
    return list(status.problems)


def node_problems(report: StatusReport, *, has_cluster: bool) -> Iterator[str]:
    """Yields the nodes and zones that are paid for and serve no pods."""
    joined = [node for node in report["nodes"] if node["state"] is State.READY]
    if has_cluster and (unready := [node["name"] for node in joined if not node["ready"]]):
        share = f"{len(unready):,} of {counted(len(joined), 'node')}"
        yield f"NotReady, or without a Node: {share} ({named(unready)})"
    for zone, signs in report["impairedZones"].items():
        yield f"zone {zone} is impaired, and launches avoid it where their pods allow: {signs}"
    if report["mode"] == "Shadow":
        if starting := [node["name"] for node in report["nodes"] if node["state"] in ARRIVING]:
            yield f"still starting in shadow mode, to be opened to pods or ended: {named(starting)}"
        if held := [node["name"] for node in report["nodes"] if node["state"] is State.DRAINING]:
            yield (
                f"shadow mode leaves drains half done ({named(held)}); apply `mode: Active` "
                "until they have ended"
            )


def launch_problems(report: StatusReport) -> Iterator[str]:
    """Yields the causes for which launches are held back or refused."""
    in_force = [backoff for backoff in report["backoffs"] if backoff["inForce"]]
    for cause in dict.fromkeys(backoff["cause"] for backoff in in_force):
        examples = [backoff["example"] for backoff in in_force if backoff["cause"] is cause]
        yield f"new nodes fail their pods ({cause}), so launches back off: {named(examples)}"
    for breaker in report["breakers"]:
        yield f"class {breaker['class']} keeps failing: {breaker['why']}"
    if any(suspect["denied"] for suspect in report["suspects"]):
        yield f"EC2 has denied launches: {DENIAL_REMEDY}"
    for shortage in report["shortages"]:
        if shortage["remedy"]:
            yield f"EC2 has refused launches with {shortage['code']}: {shortage['remedy']}"
    for refusal in report["refusedByScheduler"]:
        pods = refusal["example"] or f"workload {refusal['workload']}"
        objection = refusal["schedulerMessage"] or "see `kubectl describe pod`"
        yield f"kube-scheduler refuses {pods}, which seems to fit a ready node: {objection}"
