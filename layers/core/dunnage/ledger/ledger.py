"""Holds the ledger as one pass sees it, and makes every transaction that takes or frees a slot.

The invariant: no reservation passes a limit, and every instance that EC2 has not ended holds a
slot. Each transaction changes rows and counters together, so counters always equal the sum of the
rows' charges. It raises ConflictError, and changes nothing, if its rows are out of date. A row that
has only had a notice, or a record of its pods, is read again and merged instead.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from dunnage.ledger import counters, node_rows, nodes, orders
from dunnage.ledger.counter_names import name_of
from dunnage.ledger.merging import NewNoticeError, merged, read_again
from dunnage.ledger.orders import Order
from dunnage.ledger.table import ABSENT, MAX_WRITES, ConflictError, Table, Write
from dunnage.ledger.unreadable import Unreadable, read_rows
from dunnage.model.caps import CLUSTER_NODES, Cap, Charges, beyond, largest, summed
from dunnage.model.claims import Claim, State

HISTORY = timedelta(days=7)
# Stands for what is taken of a cap that cannot be counted at all. It is above any limit.
UNKNOWN_AMOUNT = 10**18
_MOST_MERGES = 8  # for one transaction

Limit = Callable[[Cap], int | None]


@dataclass(frozen=True, slots=True)
class Preconditions:
    """What must still hold for a plan to be acted on: its lease, its settings and its limits."""

    checks: tuple[Write, ...]
    limit: Limit


def batch_size(charges: Charges, own_counters: int = 0) -> int:
    """Returns how many claims with these charges one transaction can reserve."""
    order_and_checks = 3
    return min(80, (MAX_WRITES - order_and_checks - len(charges)) // (1 + own_counters))


class Ledger:
    """The claims, open orders and counters, kept in step with the writes made through it.

    A row that cannot be read is set aside: it is named in `unreadable`, it keeps its slot, and
    nothing is done to it. An order is also set aside while any of its claims is.
    """

    def __init__(self, table: Table) -> None:
        self._table = table
        self._counters = counters.Counters(table)
        # Counters first: `Counters.correct` relies on them being no newer than the rows.
        self.counters = self._counters.read()
        self.damaged_counters = self._counters.damaged
        unreadable = list(self._counters.unreadable)
        # Orders before claims: one that was seen without its claims would be closed as filled.
        order_rows, claim_rows = table.rows(orders.KIND), table.rows(nodes.NODE)
        self.orders = read_rows(order_rows, orders.from_row, unreadable)
        self.claims = read_rows(claim_rows, node_rows.from_live_row, unreadable)
        self.unreadable: tuple[Unreadable, ...] = tuple(unreadable)

        damaged = {row["id"]: row for row in claim_rows if row["id"] not in self.claims}
        bindings = nodes.Nodes(table).bindings() if damaged else {}
        known = {claim_id: {"instance_id": key} for key, claim_id in bindings.items()}
        # What can be read of each damaged node row. These are for looking at, never for saving.
        self.set_aside = {
            claim_id: node_rows.salvage_claim(row, known.get(claim_id))
            for claim_id, row in damaged.items()
        }
        for claim in self.set_aside.values():
            for launch_id in [
                key for key in self.orders if key == claim.launch or key in claim.id.split("-")
            ]:
                del self.orders[launch_id]
        self._set_aside_launches = {row["id"] for row in order_rows} - self.orders.keys()

        self._used = {cap: counter.used for cap, counter in self.counters.items()}
        if self.damaged_counters:
            charged = self._charged()
            self._used |= {cap: charged.get(cap, 0) for cap in self.damaged_counters}
        cluster = self.damaged_counters.get(CLUSTER_NODES) or self.counters.get(CLUSTER_NODES)
        self._foreign = cluster.foreign if cluster else 0

    @property
    def used(self) -> Charges:
        """How much of each cap is taken. The cluster's node cap counts nodes that are not ours."""
        used = summed((self._used, {CLUSTER_NODES: self._foreign}))
        return used | dict.fromkeys(self._uncountable(), UNKNOWN_AMOUNT)

    @property
    def instance_ids(self) -> set[str]:
        """Every instance that has a row, whether or not the row can be read."""
        claims = (*self.claims.values(), *self.set_aside.values())
        return {claim.instance_id for claim in claims if claim.instance_id}

    @property
    def launch_ids(self) -> set[str]:
        """Every launch that is open, including those that are set aside and so not in `orders`."""
        return self.orders.keys() | self._set_aside_launches

    @property
    def set_aside_addresses(self) -> set[str]:
        """The Elastic IPs that are held by rows that cannot be read."""
        if not self.set_aside:
            return set()
        readable = {claim.address for claim in self.claims.values()}
        return {cap.address for cap, used in self._used.items() if cap.address and used} - readable

    def miscounted(self) -> dict[Cap, int]:
        """Returns the counters that are not the sum of the rows' charges, each with that sum."""
        charged = self._charged()
        sums = {cap: charged.get(cap, 0) for cap in (*self._used, *charged)}
        wrong = {cap: amount for cap, amount in sums.items() if amount != self._used.get(cap, 0)}
        if self._has_unknown_charges():
            return {cap: amount for cap, amount in wrong.items() if amount > self._used.get(cap, 0)}
        return wrong

    def having(self, *states: State) -> list[Claim]:
        """Returns the claims that are in any of these states."""
        return [claim for claim in self.claims.values() if claim.state in states]

    def unbound(self, order: Order) -> list[Claim]:
        """Returns the claims of an order that have no instance yet."""
        waiting = self.having(State.HELD, State.RESERVED)
        return [claim for claim in waiting if claim.launch == order.id]

    def unordered(self) -> list[Claim]:
        """Returns the claims that nothing will fill, because their order's row has been lost."""
        waiting, launch_ids = self.having(State.HELD, State.RESERVED), self.launch_ids
        return [claim for claim in waiting if claim.launch not in launch_ids]

    def drop_unordered(self) -> None:
        """Frees the slots of all the claims that `unordered` returns."""
        for claim in self.unordered():
            self.drop(claim)

    def drop(self, claim: Claim) -> None:
        """Frees the slot of a claim that has no instance. The caller has proof that none comes."""
        self._transact(delete=[claim])

    def set_foreign(self, count: int) -> None:
        """Records how many of the cluster's Nodes Dunnage did not launch."""
        if count != self._foreign and CLUSTER_NODES not in self.damaged_counters:
            self._counters.set_foreign(count)
        self._foreign = count

    def save(self, claim: Claim, *, unless_noticed: bool = False) -> Claim:
        """Stores a changed claim, and returns it with any notice that has come since it was read.

        With `unless_noticed`, such a notice raises NewNoticeError. Counters follow a change to the
        claim's charges, whatever the limits.
        """
        self._transact(save=[claim], unless_noticed=unless_noticed)
        return self.claims[claim.id]

    def save_all(self, claims: Sequence[Claim]) -> None:
        """Acts as `save` for claims that do not depend on each other, in few transactions."""
        for start in range(0, len(claims), 25):
            self._transact(save=claims[start : start + 25])

    def save_together(self, claims: Sequence[Claim], preconditions: Preconditions) -> None:
        """Stores several claims as a plan changed them. Raises NewNoticeError at a new notice."""
        self._transact(save=claims, also=preconditions.checks, unless_noticed=True)

    def reserve(self, order: Order, claims: Sequence[Claim], preconditions: Preconditions) -> None:
        """Takes slots for new claims, and stores the request that will fill them."""
        stored = Write("Put", orders.KIND, order.id, orders.to_row(order), when=ABSENT)
        also = [stored, *preconditions.checks]
        self._transact(save=claims, also=also, limit=preconditions.limit, unless_noticed=True)
        self.orders[order.id] = order

    def hold(
        self, order: Order, successor: Claim, leaving: Claim, preconditions: Preconditions
    ) -> None:
        """Reserves only what `successor` needs beyond the slot that `leaving` will hand to it."""
        charges = beyond(successor.charges, leaving.charges)
        held = replace(successor, state=State.HELD, charges=charges)
        self.reserve(order, [held, leaving], preconditions)

    def revise(self, as_read: Order, revised: Order) -> Order:
        """Stores a changed order, unless a send has been recorded since it was read."""
        row = orders.to_row(revised)
        self._table.write(
            Write("Put", orders.KIND, revised.id, row, when=orders.unchanged(as_read))
        )
        self.orders[revised.id] = revised
        return revised

    def bind(self, claims: Sequence[Claim]) -> None:
        """Gives reserved claims their instances, and lowers their charges to the types launched."""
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
        held = self.claims.get(claim.leaving.successor or "") if claim.leaving else None
        if held is None or held.state is not State.HELD or held.launch not in self.orders:
            return []
        charges = largest(variant.charges for variant in self.orders[held.launch].variants.values())
        return [replace(held.charged(charges), state=State.RESERVED)]

    def _charged(self) -> dict[Cap, int]:
        return summed(claim.charges for claim in (*self.claims.values(), *self.set_aside.values()))

    def _has_unknown_charges(self) -> bool:
        return any(not claim.charges for claim in self.set_aside.values())

    def _uncountable(self) -> list[Cap]:
        """Returns the counters that neither their own rows nor the node rows give a figure for."""
        return list(self.damaged_counters) if self._has_unknown_charges() else []

    def _transact(
        self,
        *,
        save: Sequence[Claim] = (),
        delete: Sequence[Claim] = (),
        also: Sequence[Write] = (),
        limit: Limit | None = None,
        unless_noticed: bool = False,
    ) -> None:
        """Makes a transaction, and again after a conflict with a change that can be merged."""
        for merges in range(_MOST_MERGES + 1):
            try:
                self._write(save, delete, also, limit)
                return
            except ConflictError as error:
                newer = self._newer_rows((*save, *delete)) if merges < _MOST_MERGES else {}
                if not newer:
                    raise
                as_read = {claim_id: self.claims[claim_id] for claim_id in newer}
                self.claims.update(newer)
                noticed = [key for key in newer if newer[key].notice is not as_read[key].notice]
                if noticed and unless_noticed:
                    raise NewNoticeError(f"claim {noticed[0]} has had a notice") from error
            save, delete = (
                [
                    merged(claim, as_read[claim.id], newer[claim.id])
                    if claim.id in newer
                    else claim
                    for claim in claims
                ]
                for claims in (save, delete)
            )

    def _newer_rows(self, claims: Sequence[Claim]) -> dict[str, Claim]:
        """Returns the stored claims that are newer than these, or none if any cannot be merged."""
        newer = {}
        for claim in claims:
            as_read = self.claims.get(claim.id)
            # Nothing writes without the lease to a row that has no instance.
            if as_read is None or not as_read.instance_id:
                continue
            if claim.revision != as_read.revision:
                return {}
            if (stored := read_again(self._table, as_read)) is None:
                return {}
            if stored is not as_read:
                newer[claim.id] = stored
        return newer

    def _write(
        self,
        save: Sequence[Claim],
        delete: Sequence[Claim],
        also: Sequence[Write],
        limit: Limit | None,
    ) -> None:
        """Writes rows, and changes counters by the difference between old and new charges."""
        before = [self.claims[claim.id].charges for claim in (*save, *delete) if claim.revision]
        change = summed([*(claim.charges for claim in save), *map(_negated, before)])
        change = {cap: amount for cap, amount in change.items() if amount}
        counting = [self._counting(cap, amount, limit) for cap, amount in change.items()]
        saved = [nodes.saving(claim) for claim in save]
        rows = [*(write for _, write in saved), *map(nodes.deleting, delete)]
        self._table.write(*rows, *counting, *also)

        for cap in change.keys() & self.damaged_counters.keys():
            self.damaged_counters[cap].note_locked()
        self._used = summed((self._used, change))
        self.claims.update((claim.id, claim) for claim, _ in saved)
        for claim in delete:
            del self.claims[claim.id]

    def _counting(self, cap: Cap, amount: int, limit: Limit | None) -> Write:
        if damaged := self.damaged_counters.get(cap):
            most = limit(cap) if limit else None
            if most is not None and self.used.get(cap, 0) + amount > most:
                raise ConflictError(f"the rows leave no room on counter {name_of(cap)}")
            return damaged.lock()
        if limit is None:
            return counters.changing({cap: amount})[0]
        return counters.raising(cap, amount, limit(cap), self._foreign)


def _negated(charges: Charges) -> Charges:
    return {cap: -amount for cap, amount in charges.items()}
