"""A row that has changed without the lease is read again alone, and any other change conflicts."""

from dataclasses import replace
from datetime import timedelta

import pytest

from dunnage.ledger.ledger import Ledger
from dunnage.ledger.merging import NewNoticeError
from dunnage.ledger.nodes import Nodes
from dunnage.ledger.table import ConflictError
from dunnage.model.claims import Departure, Notice, Reason, State
from tests import builders as b
from tests.ledger.rows import edit, limited, running, wanted

LATER = b.NOW + timedelta(minutes=1)
SPOT = {"notice": Notice.SPOT, "noticed_at": LATER}
PODS = {"pods_digest": "new", "quiet_since": LATER}


@pytest.fixture
def table(memory_table):
    return memory_table


def amend(table, **fields):
    Nodes(table).amend("i-old", lambda claim: replace(claim, **fields))


def draining(claim):
    return replace(claim, state=State.DRAINING, leaving=Departure(Reason.EMPTY, "empty", b.NOW))


@pytest.mark.parametrize("theirs", [SPOT, PODS, SPOT | PODS])
def test_both_changes_are_stored_and_the_pass_sees_both(table, theirs):
    ledger = Ledger(table)
    claim = running(ledger)
    amend(table, **theirs)
    saved = ledger.save(replace(claim, has_address=True))
    assert saved == replace(claim, has_address=True, revision=claim.revision + 2, **theirs)
    assert Ledger(table).claims == ledger.claims == {claim.id: saved}


def test_of_two_records_of_a_nodes_pods_the_later_stands(table):
    ledger = Ledger(table)
    claim = running(ledger)
    amend(table, **PODS)
    saved = ledger.save(replace(claim, pods_digest="newest", quiet_since=LATER + timedelta(1)))
    assert saved.pods_digest == "newest"


def test_a_slot_is_freed_over_a_notice_and_counted_once(table):
    ledger = Ledger(table)
    claim = running(ledger)
    amend(table, notice=Notice.STOPPING)
    ledger.free(claim, b.NOW)
    assert (Ledger(table).claims, Ledger(table).miscounted()) == ({}, {})


def test_one_notice_among_many_rows_does_not_fail_their_transaction(table):
    ledger = Ledger(table)
    claims = [running(ledger, name) for name in ("old", *map(str, range(30)))]
    amend(table, **SPOT)
    ledger.save_all([replace(claim, has_address=True) for claim in claims])
    stored = Ledger(table).claims.values()
    assert all(claim.has_address for claim in stored)
    assert [claim.instance_id for claim in stored if claim.notice] == ["i-old"]


@pytest.mark.parametrize(
    "meddle",
    [
        lambda table, _: amend(table, spared_until=LATER, **SPOT),
        lambda table, _: amend(table, notice=None),
        lambda table, claim: Ledger(table).save(claim),
        lambda table, claim: Ledger(table).free(claim, b.NOW),
        lambda table, claim: edit(table, "node", claim.id, state="odd", revision=9),
    ],
    ids=["cancelled", "withdrawn", "saved by another pass", "freed", "damaged"],
)
def test_any_other_change_is_a_conflict(table, meddle):
    ledger = Ledger(table)
    claim = ledger.save(replace(running(ledger), notice=Notice.OPERATOR))
    meddle(table, claim)
    rows = table.rows("node")
    with pytest.raises(ConflictError) as raised:
        ledger.save(draining(claim))
    assert (raised.type, table.rows("node")) == (ConflictError, rows)


@pytest.mark.parametrize(
    "decide",
    [
        lambda ledger, claim: ledger.save(claim, unless_noticed=True),
        lambda ledger, claim: ledger.save_together([claim], limited()),
        lambda ledger, claim: ledger.hold(wanted("a")[0], wanted("a")[1][0], claim, limited()),
    ],
)
def test_a_decision_about_a_drain_is_not_stored_over_a_new_notice(table, decide):
    ledger = Ledger(table)
    claim = running(ledger)
    amend(table, **SPOT)
    with pytest.raises(NewNoticeError):
        decide(ledger, draining(claim))
    assert ledger.claims == Ledger(table).claims
    assert (ledger.claims[claim.id].state, ledger.orders) == (State.READY, {})


def test_a_row_that_never_stops_changing_ends_in_a_conflict(table, monkeypatch):
    ledger = Ledger(table)
    claim = running(ledger)
    write, tries = table.write, []

    def overtaken(*writes):
        tries.append(writes)
        revision = claim.revision + len(tries)
        write(replace(writes[0], values=stored | {"revision": revision, **digest()}, when=None))
        write(*writes)

    def digest():
        return {"pods_digest": str(len(tries))}

    stored = table.get("node", claim.id)
    monkeypatch.setattr(table, "write", overtaken)
    with pytest.raises(ConflictError):
        ledger.save(replace(claim, has_address=True))
    assert 1 < len(tries) < 10
