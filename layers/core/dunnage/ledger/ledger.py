"""The ledger as one pass sees it, and every move that takes or gives back a slot.

The invariant: no reservation passes a limit, and every instance that EC2 has not ended holds a
slot. Each move is one transaction over rows and counters, so counters always equal the sum of
the rows' charges. A move raises ConflictError, and changes nothing, if its rows are out of date.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from dunnage.ledger import counters, node_rows, nodes, orders
from dunnage.ledger.orders import Order
from dunnage.ledger.table import ABSENT, MAX_WRITES, Table, Write
from dunnage.model.caps import CLUSTER_NODES, Cap, Charges, largest, summed
from dunnage.model.claims import Claim, State

HISTORY = timedelta(days=7)


@dataclass(frozen=True, slots=True)
class Preconditions:
    """What a plan was made under. Acting on it fails once the lease or the settings have moved."""

    checks: tuple[Write, ...]
    limit: Callable[[Cap], int | None]


Authority = Preconditions


def batch_size(charges: Charges, own_counters: int = 0) -> int:
    """How many claims with these charges one transaction can reserve."""
    order_and_checks = 3
    return min(80, (MAX_WRITES - order_and_checks - len(charges)) // (1 + own_counters))


class Ledger:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._counters = counters.Counters(table)
        # Counters first: `Counters.correct` relies on them being no newer than the rows.
        self.counters = self._counters.read()
        # Orders before claims: one that was seen without its claims would be closed as filled.
        self.orders = {row["id"]: orders.from_row(row) for row in table.rows(orders.KIND)}
        self.claims = {claim.id: claim for claim in nodes.Nodes(table).live()}
        self._used = {cap: counter.used for cap, counter in self.counters.items()}
        self._foreign = self.counters.get(CLUSTER_NODES, counters.Counter()).foreign

    @property
    def used(self) -> Charges:
        return summed((self._used, {CLUSTER_NODES: self._foreign}))

    def miscounted(self) -> dict[Cap, int]:
        """The counters that are not the sum of the rows' charges, each with that sum."""
        charged = summed(claim.charges for claim in self.claims.values())
        sums = {cap: charged.get(cap, 0) for cap in (*self._used, *charged)}
        return {cap: amount for cap, amount in sums.items() if amount != self._used.get(cap, 0)}

    def having(self, *states: State) -> list[Claim]:
        return [claim for claim in self.claims.values() if claim.state in states]

    def unbound(self, order: Order) -> list[Claim]:
        return [c for c in self.having(State.HELD, State.RESERVED) if c.launch == order.id]

    def unordered(self) -> list[Claim]:
        """Claims that nothing will fill, because their order's row has been lost."""
        return [c for c in self.having(State.HELD, State.RESERVED) if c.launch not in self.orders]

    def drop_unordered(self) -> None:
        for claim in self.unordered():
            self._transact(delete=[claim])

    def set_foreign(self, count: int) -> None:
        if count != self._foreign:
            self._counters.set_foreign(count)
            self._foreign = count

    def save(self, claim: Claim) -> Claim:
        """Stores a change that leaves the claim's charges alone."""
        self._transact(save=[claim])
        return self.claims[claim.id]

    def save_together(self, claims: Sequence[Claim], preconditions: Preconditions) -> None:
        self._transact(save=claims, also=preconditions.checks)

    def reserve(self, order: Order, claims: Sequence[Claim], preconditions: Preconditions) -> None:
        """Takes slots for new claims, and stores the request that will fill them."""
        stored = Write("Put", orders.KIND, order.id, orders.to_row(order), when=ABSENT)
        self._transact(save=claims, also=[stored, *preconditions.checks], limit=preconditions.limit)
        self.orders[order.id] = order

    def hold(
        self, order: Order, successor: Claim, leaving: Claim, preconditions: Preconditions
    ) -> None:
        """Reserves only what `successor` needs beyond the slot that `leaving` will hand to it."""
        beyond = summed((successor.charges, _negated(leaving.charges)))
        held = replace(
            successor, state=State.HELD, charges={c: n for c, n in beyond.items() if n > 0}
        )
        self.reserve(order, [held, leaving], preconditions)

    def revise(self, as_read: Order, revised: Order) -> Order:
        row = orders.to_row(revised)
        self._table.write(
            Write("Put", orders.KIND, revised.id, row, when=orders.unchanged(as_read))
        )
        self.orders[revised.id] = revised
        return revised

    def bind(self, claims: Sequence[Claim]) -> None:
        """Gives reserved claims their instances, and trues their charges up, downward."""
        for start in range(0, len(claims), 25):
            batch = claims[start : start + 25]
            self._transact(save=batch, also=[nodes.binding(claim) for claim in batch])

    def close(self, order: Order) -> None:
        """Ends an order, freeing the claims that got no instance. The caller has the proof."""
        ended = Write("Delete", orders.KIND, order.id, when=orders.unchanged(order))
        self._transact(delete=self.unbound(order), also=[ended])
        del self.orders[order.id]

    def adopt(self, claim: Claim) -> None:
        """Counts an instance that has no row, whatever the limits."""
        # While its launch is open, the instance belongs to one of that launch's rows.
        closed = Write("ConditionCheck", orders.KIND, claim.launch or "-", when=ABSENT)
        self._transact(save=[claim], also=[closed, nodes.binding(claim)])

    def free(self, claim: Claim, now: datetime) -> None:
        """Gives back an ended instance's slot, or hands it to the claim that was held for it."""
        record = node_rows.to_row(replace(claim, state=State.GONE, charges={}))
        record |= {"ended_at": now, "expires": int((now + HISTORY).timestamp())}
        also = [
            Write("Put", nodes.GONE, claim.id, record),
            Write("Delete", nodes.INSTANCE, str(claim.instance_id)),
        ]
        self._transact(save=self._successors(claim), delete=[claim], also=also)

    def _successors(self, claim: Claim) -> list[Claim]:
        successor = self.claims.get(claim.leaving.successor or "") if claim.leaving else None
        if (
            successor is None
            or successor.state is not State.HELD
            or successor.launch not in self.orders
        ):
            return []
        charges = largest(v.charges for v in self.orders[successor.launch].variants.values())
        return [replace(successor.charged(charges), state=State.RESERVED)]

    def _transact(
        self,
        *,
        save: Sequence[Claim] = (),
        delete: Sequence[Claim] = (),
        also: Sequence[Write] = (),
        limit: Callable[[Cap], int | None] | None = None,
    ) -> None:
        """Counters move by the difference between the stored charges and the new ones."""
        before = [self.claims[claim.id] for claim in (*save, *delete) if claim.revision]
        change = summed([*(c.charges for c in save), *(_negated(c.charges) for c in before)])
        if limit is None:
            counting = counters.changing(change)
        else:
            counting = [
                counters.raising(cap, amount, limit(cap), self._foreign)
                for cap, amount in change.items()
                if amount
            ]
        saved = [nodes.saving(claim) for claim in save]
        rows = [*(write for _, write in saved), *map(nodes.deleting, delete)]
        self._table.write(*rows, *counting, *also)

        self._used = summed((self._used, change))
        self.claims.update((claim.id, claim) for claim, _ in saved)
        for claim in delete:
            del self.claims[claim.id]


def _negated(charges: Charges) -> Charges:
    return {cap: -amount for cap, amount in charges.items()}
