"""Keeps a drain's clocks, which count only the time that the drain could use."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta

from dunnage.model.claims import Departure
from dunnage.model.outage import Outage
from dunnage.model.pods import Pod

# The time that it takes to delete a node's pods, which must not come out of their grace periods.
_FOR_DELETIONS = timedelta(seconds=10)


def after_outage(leaving: Departure, outage: Outage | None) -> Departure:
    """Returns the departure with its clocks moved on by whatever of the outage is not yet in them.

    A restarted pass may report the same outage with a later end, and a pause may overlap it.
    Neither is counted twice.
    """
    counted_until = leaving.extended_at or leaving.since
    if outage is None or outage.ended_at <= counted_until:
        return leaving
    start = max(outage.began_at, counted_until)
    end = min(outage.ended_at, leaving.paused_at or outage.ended_at)
    return replace(leaving.postponed(start, end), extended_at=outage.ended_at)


def suspended(leaving: Departure, now: datetime) -> Departure:
    """Returns the departure with its clocks stopped."""
    return replace(leaving, paused_at=leaving.paused_at or now)


def resumed(leaving: Departure, now: datetime) -> Departure:
    """Returns the departure with its clocks running again from where they stopped."""
    if leaving.paused_at is None:
        return leaving
    return replace(leaving.postponed(leaving.paused_at, now), paused_at=None)


def with_deadline(leaving: Departure, limit: timedelta | None, now: datetime) -> Departure:
    """Returns the departure with a deadline if its policy has a time limit, and else with none.

    A stored deadline is dropped when the pool has lost its grace period, or the policy has none.
    """
    return replace(leaving, deadline=None if limit is None else leaving.deadline or now + limit)


def with_time_for(
    leaving: Departure, running: Iterable[Pod], limit: timedelta, now: datetime
) -> Departure:
    """Returns the departure with a deadline that leaves these pods their own grace periods.

    That is needed only if no pass ran in time to delete them. No pod gets more than `limit`, and
    the deadline moves once, so that pods which keep appearing cannot hold the node for ever.
    """
    longest = max((timedelta(seconds=pod.grace_seconds) for pod in running), default=None)
    if longest is None or leaving.deadline is None or leaving.has_extra_grace:
        return leaving
    needed_until = now + min(longest, limit)
    if needed_until <= leaving.deadline:
        return leaving
    return replace(leaving, deadline=needed_until + _FOR_DELETIONS, has_extra_grace=True)
