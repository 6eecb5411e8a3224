"""`dunnage history` and `dunnage rollback`: the versions that have been applied."""

import sys

from dunnage.ledger.control import Applied, Control
from dunnage_cli.deployment import connect
from dunnage_cli.failures import BAD_INPUT, Failure
from dunnage_cli.options import Format
from dunnage_cli.target import Target
from dunnage_cli.terminal import show, show_json, table
from dunnage_cli.versions.documents import as_yaml, changes
from dunnage_cli.versions.proposal import Proposal, stored_objects


def history(target: Target, version: int | None, output: Format) -> None:
    control = Control(connect(target).table)
    if version is None:
        _list(control.history(), output)
    elif output is Format.JSON:
        show_json(_applied(control, version).documents)
    else:
        sys.stdout.write(as_yaml(_applied(control, version).documents))


def rollback(target: Target, version: int | None, *, dry_run: bool, output: Format) -> None:
    """The old version is checked anew and stored as the next, so history only grows."""
    deployment = connect(target)
    proposal = Proposal(deployment)
    if version is None:
        if proposal.current is None or proposal.current.version == 1:
            raise Failure("there is no earlier version to go back to")
        version = proposal.current.version - 1
    wanted = stored_objects(_applied(Control(deployment.table), version))
    proposal.submit(wanted, None, dry_run=dry_run, output=output)


def _applied(control: Control, version: int) -> Applied:
    if applied := control.applied(version):
        return applied
    raise Failure(f"there is no version {version}; `dunnage history` lists them", BAD_INPUT)


def _list(versions: list[Applied], output: Format) -> None:
    contents = [[], *(applied.documents for applied in versions)]
    made = zip(versions, map(changes, contents, contents[1:]), strict=True)
    if output is Format.JSON:
        show_json(
            [
                {
                    "version": applied.version,
                    "appliedAt": applied.applied_at.isoformat(),
                    "appliedBy": applied.applied_by,
                    "changes": [change.json() for change in changed],
                }
                for applied, changed in made
            ]
        )
    elif versions:
        rows = (
            (
                str(applied.version),
                f"{applied.applied_at:%Y-%m-%d %H:%M} UTC",
                applied.applied_by.rpartition(":")[2],
                ", ".join(f"{change.subject} {change.action}" for change in changed),
            )
            for applied, changed in made
        )
        show(table((">VERSION", "APPLIED", "BY", "CHANGES"), rows))
    else:
        show(["Nothing has been applied yet."])
