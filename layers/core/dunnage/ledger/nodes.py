"""Reads and changes node rows one at a time, for callers without the lease: events and the CLI."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from dunnage.ledger import codec, node_rows
from dunnage.ledger.table import (
    ABSENT,
    Condition,
    ConflictError,
    Row,
    Table,
    Write,
    as_read,
    at_revision,
)
from dunnage.ledger.unreadable import Unreadable, UnreadableRowError, read_rows
from dunnage.model.claims import Claim

NODE = "node"
INSTANCE = "instance"
GONE = "gone"


@dataclass(frozen=True, slots=True)
class _BindingRow:
    claim: str


def saving(claim: Claim) -> tuple[Claim, Write]:
    """Returns the claim's next revision, and a write that stores it unless the row has changed."""
    saved = replace(claim, revision=claim.revision + 1)
    row = node_rows.to_row(saved)
    return saved, Write("Put", NODE, claim.id, row, when=at_revision(claim.revision))


def deleting(claim: Claim) -> Write:
    """Returns a write that deletes the claim's row unless it has changed."""
    return Write("Delete", NODE, claim.id, when=at_revision(claim.revision))


def binding(claim: Claim) -> Write:
    """Returns a write that binds the claim's instance to it, and fails if that is already bound."""
    return Write("Put", INSTANCE, str(claim.instance_id), {"claim": claim.id}, when=ABSENT)


def unchanged_while_damaged(row: Row) -> Condition:
    """Returns the condition that nothing has written to a damaged node row since it was read."""
    return as_read(row, "revision", "noticed_at")


class Nodes:
    """The node rows and their bindings to instances. `unreadable` gathers the rows left out."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self.unreadable: list[Unreadable] = []

    def live(self) -> list[Claim]:
        """Returns the claims that hold slots, except those whose rows cannot be read."""
        rows = self._table.rows(NODE)
        return list(read_rows(rows, node_rows.from_live_row, self.unreadable).values())

    def gone(self) -> list[Claim]:
        """Returns the claims whose instances ended within about the last week."""
        return list(read_rows(self._table.rows(GONE), node_rows.from_row, self.unreadable).values())

    def bindings(self) -> dict[str, str]:
        """Returns the id of each instance's claim, by instance id."""
        return read_rows(self._table.rows(INSTANCE), _claim_id, self.unreadable)

    def unbind(self, instance_id: str, claim_id: str) -> None:
        """Removes the binding of an instance whose row has been lost."""
        self._table.write(
            Write("ConditionCheck", NODE, claim_id, when=ABSENT),
            Write("Delete", INSTANCE, instance_id),
        )

    def rebind(self, claim: Claim) -> None:
        """Restores the lost binding of a claim's instance."""
        unchanged = Write("ConditionCheck", NODE, claim.id, when=at_revision(claim.revision))
        self._table.write(unchanged, binding(claim))

    def amend(self, instance_id: str, change: Callable[[Claim], Claim]) -> Claim | None:
        """Changes the claim of an instance and returns it, or returns None if it has no row.

        In a damaged row only the changed attributes are written, so that a notice is not lost.
        """
        while row := self._row_of(instance_id):
            with suppress(ConflictError):
                try:
                    claim = node_rows.from_live_row(row)
                except UnreadableRowError as error:
                    self.unreadable.append(error.unreadable)
                    return self._amend_damaged(row, instance_id, change)
                if (changed := change(claim)) == claim:
                    return claim
                saved, write = saving(changed)
                self._table.write(write)
                return saved
        return None

    def _row_of(self, instance_id: str) -> Row | None:
        if (bound := self._table.get(INSTANCE, instance_id)) is None:
            return None
        try:
            return self._table.get(NODE, _claim_id(bound))
        except UnreadableRowError as error:
            self.unreadable.append(error.unreadable)
            rows = self._table.rows(NODE)
            return next((row for row in rows if row.get("instance_id") == instance_id), None)

    def _amend_damaged(self, row: Row, instance_id: str, change: Callable[[Claim], Claim]) -> Claim:
        claim = node_rows.salvage_claim(row, {"instance_id": instance_id})
        changed = change(claim)
        before, after = node_rows.to_row(claim), node_rows.to_row(changed)
        values = {
            key: after.get(key) for key in before | after if before.get(key) != after.get(key)
        }
        if values:
            self._table.write(
                Write("Update", NODE, claim.id, values, when=unchanged_while_damaged(row))
            )
        return changed


def _claim_id(row: Row) -> str:
    if claim_id := codec.from_row(_BindingRow, row).claim:
        return claim_id
    raise UnreadableRowError(Unreadable.of(row, "claim", "is empty"))
