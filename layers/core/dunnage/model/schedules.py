"""Tells whether a time lies in one of the windows that a cron schedule opens."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim


def window_end(
    schedule: str, duration: timedelta, time_zone: str, now: datetime
) -> datetime | None:
    """Returns the end of the scheduled window that `now` is in, or None if it is in none."""
    # Durations are added in UTC: on a zone's wall clock they would stretch with daylight saving.
    earliest = (now.astimezone(UTC) - duration).astimezone(ZoneInfo(time_zone))
    start = next(CronSim(schedule, earliest), None)
    if start is None or start > now:
        return None
    return start.astimezone(UTC) + duration
