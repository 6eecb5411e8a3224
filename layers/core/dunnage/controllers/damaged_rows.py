"""Finds the rows of every kind that cannot be read, and says how a rebuild mends each."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import NamedTuple

from dunnage.controllers.lifecycle.adoption import claim_for
from dunnage.ledger import counters, lease, node_rows, nodes
from dunnage.ledger.catalogs import Catalogs
from dunnage.ledger.control import CONFIG, Applied, Control
from dunnage.ledger.feedback import Feedback
from dunnage.ledger.launch_history import LaunchHistory
from dunnage.ledger.ledger import Ledger
from dunnage.ledger.status import read_status, write_status
from dunnage.ledger.table import Table, Write, time_as_text
from dunnage.ledger.unreadable import Unreadable
from dunnage.model.catalog import Catalog
from dunnage.model.claims import State
from dunnage.model.instances import Instance
from dunnage.model.pods import EPOCH


class DamagedRow(NamedTuple):
    """A row that cannot be read, with what a rebuild does about it and the function that does."""

    row: Unreadable
    remedy: str
    repair: Callable[[], object] | None


def damaged_rows(
    table: Table, ledger: Ledger, listing: Mapping[str, Instance], catalog: Catalog, now: datetime
) -> Iterator[DamagedRow]:
    """Yields every damaged row but the counters of real caps, which are recounted last of all.

    The repairs change no counter. They are safe only under the lease, with no launch under way.
    """
    recounted = {counter.row["id"] for counter in ledger.damaged_counters.values()}
    for row in ledger.unreadable:
        if row.kind == nodes.NODE:
            instance_id = ledger.set_aside[row.id].instance_id
            instance = listing.get(instance_id or "")
            mend = partial(_mend_node_row, table, row.id, instance_id, instance, catalog, now)
            yield DamagedRow(row, "restore it from its other attributes and from EC2", mend)
        elif row.kind != counters.KIND or row.id not in recounted:
            # Once a launch row is gone, its instances are adopted and then its claims are freed.
            yield _to_delete(table, row)
    yield from (_to_delete(table, row) for row in _derived_rows(table))
    yield from _control_rows(table, now)
    yield from _configuration_rows(table, now)


def _derived_rows(table: Table) -> list[Unreadable]:
    """Returns the damaged rows that are only a record, or that are made again when needed."""
    node_table, history, feedback = nodes.Nodes(table), LaunchHistory(table), Feedback(table)
    node_table.bindings()
    node_table.gone()
    history.read_all()
    _ = feedback.backoffs, feedback.all_suspects, feedback.shortfalls
    return [*node_table.unreadable, *history.unreadable, *feedback.unreadable]


def _control_rows(table: Table, now: datetime) -> Iterator[DamagedRow]:
    faults: list[Unreadable] = []
    status = read_status(table, faults)
    for row in faults:
        sound = replace(status, problems=status.problems[: -len(faults)])
        yield DamagedRow(row, "reset the attribute", partial(write_status, table, sound))
    if (stored := table.get(*lease.ROW)) and (fault := lease.damaged_lease(stored, now)):
        # There is nothing more to do: a rebuild replaces it when it takes the lease.
        yield DamagedRow(fault, "replace it", lambda: None)
    if (stored := table.get(*lease.REVIEW_ROW)) and (fault := lease.damaged_lease(stored, now)):
        yield _to_delete(table, fault)
    catalogs = Catalogs(table)
    catalogs.load()
    yield from (_to_delete(table, row) for row in catalogs.unreadable)


def _configuration_rows(table: Table, now: datetime) -> Iterator[DamagedRow]:
    control = Control(table)
    switches = control.switches()
    versions = {f"{applied.version:06}": applied for applied in control.history()}
    for row in control.unreadable:
        if row.kind != CONFIG:
            store = partial(control.change_pauses, lambda pauses: pauses)
            yield DamagedRow(row, f"store it again, with version {switches.config_version}", store)
        elif applied := versions.get(row.id):
            applied_at = _likely_time(applied, versions.values(), now)
            values = {"applied_at": applied_at, "applied_by": applied.applied_by}
            reset = partial(table.write, Write("Update", CONFIG, row.id, values))
            yield DamagedRow(row, "reset the attribute", reset)
        elif row.id == f"{switches.config_version:06}":
            yield DamagedRow(row, "it is in force: run `dunnage apply -f`", None)
        else:
            yield _to_delete(table, row)


def _likely_time(applied: Applied, versions: Iterable[Applied], now: datetime) -> datetime:
    """Returns when a version was applied or, if that is lost, when the nearest other one was."""
    dated = (version for version in versions if version.applied_at != EPOCH)
    nearest = min(dated, key=lambda other: abs(other.version - applied.version), default=None)
    return nearest.applied_at if nearest else now


def _to_delete(table: Table, row: Unreadable) -> DamagedRow:
    return DamagedRow(row, "delete it", partial(table.write, Write("Delete", row.kind, row.id)))


def _mend_node_row(
    table: Table,
    claim_id: str,
    instance_id: str | None,
    instance: Instance | None,
    catalog: Catalog,
    now: datetime,
) -> None:
    if (row := table.get(nodes.NODE, claim_id)) is None:
        return
    known = node_rows.to_row(claim_for(instance, catalog, None, now)) if instance else {}
    known.pop("charges", None)  # the audit works those out from the mended row
    known["created_at"] = time_as_text(instance.launched_at if instance else now)
    claim = node_rows.salvage_claim(
        row, known | ({"instance_id": instance_id} if instance_id else {})
    )
    ready_at = claim.ready_at or (now if claim.state is State.READY else None)
    mended = node_rows.to_row(replace(claim, ready_at=ready_at, revision=claim.revision + 1))
    table.write(Write("Put", nodes.NODE, claim_id, mended, when=nodes.unchanged_while_damaged(row)))
