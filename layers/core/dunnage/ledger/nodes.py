"""Node rows one at a time, for those who hold no lease: events and the operator."""

from collections.abc import Callable
from dataclasses import replace

from dunnage.ledger import node_rows
from dunnage.ledger.table import ABSENT, ConflictError, Table, Write, at_revision
from dunnage.model.claims import Claim

NODE = "node"
INSTANCE = "instance"
GONE = "gone"


def saving(claim: Claim) -> tuple[Claim, Write]:
    """The claim's next revision, and a write that stores it unless the row has changed."""
    saved = replace(claim, revision=claim.revision + 1)
    row = node_rows.to_row(saved)
    return saved, Write("Put", NODE, claim.id, row, when=at_revision(claim.revision))


def deleting(claim: Claim) -> Write:
    return Write("Delete", NODE, claim.id, when=at_revision(claim.revision))


def binding(claim: Claim) -> Write:
    """Only one row can create an instance's item, so two rows never share an instance."""
    return Write("Put", INSTANCE, str(claim.instance_id), {"claim": claim.id}, when=ABSENT)


class Nodes:
    def __init__(self, table: Table) -> None:
        self._table = table

    def live(self) -> list[Claim]:
        return [node_rows.from_row(row) for row in self._table.rows(NODE)]

    def gone(self) -> list[Claim]:
        """Those that left within about the last week."""
        return [node_rows.from_row(row) for row in self._table.rows(GONE)]

    def bindings(self) -> dict[str, str]:
        """The claim of each instance."""
        return {row["id"]: row["claim"] for row in self._table.rows(INSTANCE)}

    def unbind(self, instance_id: str, claim_id: str) -> None:
        """Removes the item of an instance whose row has been lost."""
        self._table.write(
            Write("ConditionCheck", NODE, claim_id, when=ABSENT),
            Write("Delete", INSTANCE, instance_id),
        )

    def rebind(self, claim: Claim) -> None:
        """Restores a row's lost item."""
        unchanged = Write("ConditionCheck", NODE, claim.id, when=at_revision(claim.revision))
        self._table.write(unchanged, binding(claim))

    def amend(self, instance_id: str, change: Callable[[Claim], Claim]) -> Claim | None:
        """Changes the row of an instance and returns it; None if the instance is not ours."""
        bound = self._table.get(INSTANCE, instance_id)
        while bound and (row := self._table.get(NODE, bound["claim"])):
            claim = node_rows.from_row(row)
            changed = change(claim)
            if changed == claim:
                return claim
            saved, write = saving(changed)
            try:
                self._table.write(write)
            except ConflictError:
                continue
            return saved
        return None
