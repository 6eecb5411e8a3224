"""Pools' disruption budgets, and their schedules."""

from datetime import UTC, datetime, timedelta

import pytest

from dunnage.model.claims import Reason
from dunnage.model.pools import Budget
from dunnage.planning.planner import plan
from dunnage.planning.removal.budgets import allowance
from tests.builders import NOW
from tests.planning.removal.clusters import ago, draining, node_with, pool, removed, running


def count(nodes, **fields):
    return Budget(nodes, is_percentage=False, **fields)


def empty_nodes(number, *budgets, beside=()):
    nodes = [node_with(f"n{index}") for index in range(number)]
    return plan(running(*nodes, *beside, pools=[pool(budgets=budgets)]))


@pytest.mark.parametrize(
    ("budgets", "going"),
    [
        ((), 11),
        ((Budget(),), 2),
        ((Budget(0),), 0),
        ((count(3),), 3),
        ((Budget(50), count(4)), 4),
        ((count(0, reasons=frozenset({"Drifted"})), count(5)), 5),
        ((count(1, reasons=frozenset({"Drifted", "Empty"})), count(5)), 1),
    ],
)
def test_the_tightest_budget_for_the_reason_wins_and_percentages_round_up(budgets, going):
    assert len(empty_nodes(11, *budgets).removals) == going


def test_leaving_and_unready_nodes_use_the_budget():
    beside = [node_with("x", claim=draining()), node_with("y", ready=False, ready_changed_at=NOW)]
    assert len(empty_nodes(8, count(3), beside=beside).removals) == 1


def test_a_stuck_drain_uses_no_budget():
    stuck = node_with("x", claim=draining(since=ago(hours=1), blocker="a PodDisruptionBudget"))
    assert len(empty_nodes(3, count(1), beside=[stuck]).removals) == 1


def test_each_pool_has_its_own_budget():
    pools = [pool(budgets=(count(0),)), pool("other", budgets=(count(1),))]
    situation = running(node_with("a"), node_with("b", pool="other"), pools=pools)
    assert removed(plan(situation)) == {"b": Reason.EMPTY}


def test_a_scheduled_freeze_says_when_to_look_again():
    result = empty_nodes(1, count(0, schedule="0 9 * * *", duration=timedelta(hours=8)))
    assert not result.removals
    assert result.review_at == NOW.replace(hour=17)
    assert "allows no disruption now" in result.notes[0]


@pytest.mark.parametrize(
    ("zone", "when", "frozen"),
    [
        ("UTC", "2026-08-03 08:59:59", False),
        ("UTC", "2026-08-03 09:00:00", True),
        ("UTC", "2026-08-03 16:59:59", True),
        ("UTC", "2026-08-03 17:00:00", False),
        ("UTC", "2026-08-02 12:00:00", False),  # a Sunday
        ("America/New_York", "2026-08-03 12:30:00", False),
        ("America/New_York", "2026-08-03 13:30:00", True),
        ("America/New_York", "2026-12-07 13:30:00", False),  # an hour later in winter
        ("Pacific/Auckland", "2026-08-02 22:00:00", True),  # Monday there
    ],
)
def test_a_schedule_is_read_in_its_time_zone(zone, when, frozen):
    hours = count(0, schedule="0 9 * * mon-fri", duration=timedelta(hours=8), time_zone=zone)
    now = datetime.fromisoformat(when).replace(tzinfo=UTC)
    assert allowance(pool(budgets=(hours,)), Reason.EMPTY, 5, now) == (0 if frozen else None)


def test_a_window_keeps_its_length_when_the_clocks_change():
    night = count(0, schedule="0 0 * * *", duration=timedelta(hours=4), time_zone="Europe/London")
    frozen = pool(budgets=(night,))
    assert allowance(frozen, Reason.EMPTY, 5, datetime(2026, 3, 29, 3, 59, tzinfo=UTC)) == 0
    assert allowance(frozen, Reason.EMPTY, 5, datetime(2026, 3, 29, 4, 0, tzinfo=UTC)) is None
