"""Checks that guided placement works, and leaves no node closed."""

from datetime import timedelta

from dunnage.kube.reader import Reader
from dunnage.ledger.status import read_status
from dunnage_cli.deployment import Deployment
from dunnage_cli.doctor.results import Result, ok, warning
from dunnage_cli.feedback import named

_OVERDUE_AFTER = timedelta(minutes=2)


def guidance(deployment: Deployment) -> Result:
    """Checks that guided placement has not turned itself off, and that no hold is overdue."""
    now, nodes = deployment.clock.now(), Reader(deployment.runtime.transport).nodes()
    overdue = [node.name for node in nodes if node.hold and now > node.hold.until + _OVERDUE_AFTER]
    if overdue:
        return warning(
            f"holds have not ended on {named(overdue)}; the runbook says how to end them"
        )
    note = read_status(deployment.table).guidance_note(now)
    return warning(note) if note else ok("on")
