"""The table of removal policy: how a claim finds its row, and that the manual shows it."""

from datetime import timedelta

import pytest

from dunnage.model.claims import Departure, Notice, Reason, State
from dunnage.model.removal_policy import can_be_cancelled, policy_of, policy_on_notice, reason_named
from dunnage.planning.planner import plan
from scripts.removal_table import PAGE, page
from tests.builders import NOW
from tests.planning.removal.clusters import ago, full_node, pod_budget, pool, removed, running

WITH_GRACE = {"termination_grace": timedelta(hours=1)}


def claim_with(reason, notice, state=State.DRAINING):
    leaving = reason and Departure(reason, "", NOW)
    return full_node("a", claim={"state": state, "leaving": leaving, "notice": notice})[1]


def test_the_tables_in_the_manual_are_current():
    text = PAGE.read_text(encoding="utf-8")
    assert text == page(), "run python -m scripts.removal_table"
    assert "| `NeverJoined` |" in text


@pytest.mark.parametrize("notice", Notice)
def test_every_notice_has_a_row_with_a_message(notice):
    assert policy_on_notice(notice).message


def test_a_stored_reason_that_is_unknown_is_an_error():
    assert reason_named("Ended") is Reason.ENDED
    with pytest.raises(ValueError, match="Emty"):
        reason_named("Emty")


@pytest.mark.parametrize(
    ("reason", "notice", "governing", "is_cancellable"),
    [
        (Reason.DRIFTED, None, (Reason.DRIFTED, None), True),
        (Reason.DRIFTED, Notice.REBALANCE, (Reason.DRIFTED, None), True),
        (Reason.DRIFTED, Notice.HEALTH, (Reason.INTERRUPTED, Notice.HEALTH), False),
        (Reason.INTERRUPTED, Notice.REBALANCE, (Reason.INTERRUPTED, Notice.REBALANCE), True),
        (Reason.INTERRUPTED, Notice.OPERATOR, (Reason.REQUESTED, Notice.OPERATOR), True),
        (Reason.INTERRUPTED, Notice.HEALTH, (Reason.INTERRUPTED, Notice.HEALTH), False),
        (Reason.REQUESTED, None, (Reason.REQUESTED, Notice.OPERATOR), True),
        (Reason.UNHEALTHY, Notice.HEALTH, (Reason.UNHEALTHY, None), False),
        (Reason.UNHEALTHY, Notice.SPOT, (Reason.INTERRUPTED, Notice.SPOT), False),
        (None, Notice.HEALTH, (Reason.INTERRUPTED, Notice.HEALTH), False),
    ],
)
def test_a_notice_takes_over_a_drain_that_is_less_pressing(
    reason, notice, governing, is_cancellable
):
    claim = claim_with(reason, notice)
    assert (policy_of(claim).reason, policy_of(claim).notice) == governing
    assert can_be_cancelled(claim) is is_cancellable


def test_a_termination_cannot_be_cancelled():
    assert not can_be_cancelled(claim_with(Reason.DRIFTED, None, State.TERMINATING))


@pytest.mark.parametrize(("timers", "going"), [({}, {}), (WITH_GRACE, {"a": Reason.EXPIRED})])
def test_at_the_cap_a_grace_period_lets_a_node_expire_past_its_pdb(timers, going):
    old = full_node("a", created_at=ago(days=31))
    situation = running(old, pools=[pool(nodes=1, **timers)], budgets=(pod_budget(0),))
    assert removed(plan(situation)) == going


@pytest.mark.parametrize(("days", "going"), [(1, {}), (31, {"a": Reason.EXPIRED})])
def test_a_grace_period_overrides_a_pdb_for_expiry_and_not_for_a_rebalance(days, going):
    noticed = full_node("a", created_at=ago(days=days), claim={"notice": Notice.REBALANCE})
    situation = running(noticed, pools=[pool(**WITH_GRACE)], budgets=(pod_budget(0),))
    assert removed(plan(situation)) == going


@pytest.mark.parametrize(
    ("fields", "budgets"),
    [
        ({"unreadable": "spec.taints", "protected": True}, ()),
        ({"pod": {"unreadable": "spec.affinity"}}, ()),
        ({}, (pod_budget(0, unreadable="spec.selector"),)),
    ],
    ids=["node", "pod", "budget"],
)
def test_no_grace_period_overrides_an_object_that_cannot_be_read(fields, budgets):
    old = full_node("a", created_at=ago(days=31), **fields)
    result = plan(running(old, pools=[pool(**WITH_GRACE)], budgets=budgets))
    assert not result.removals
    assert "cannot be read: spec." in result.notes[-1]
