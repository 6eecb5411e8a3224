"""Follows how many pods each workload has, to tell demand that keeps coming back."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

# A change by less than this share of a workload's pods is not recorded.
LEAST_CHANGE = 0.1
# Demand that stays away for longer has gone, and is bought again if it returns.
LONGEST_ABSENCE = timedelta(minutes=30)
# A swing is expected to go on for this many times its last absence, and at least LEAST_MEMORY.
ABSENCES_REMEMBERED = 3
LEAST_MEMORY = timedelta(minutes=10)
_LEVELS_KEPT = 4  # a peak, a trough, the next peak and the next trough


@dataclass(frozen=True, slots=True)
class Level:
    """A peak or a trough in the number of a workload's pods."""

    pods: int
    since: datetime


Levels = tuple[Level, ...]  # peaks and troughs in turn, the oldest first


class Swing(NamedTuple):
    """The numbers of pods between which a workload is expected to go up and down."""

    low: int
    high: int
    until: datetime


def with_level(levels: Levels, pods: int, now: datetime) -> Levels:
    """Returns a workload's peaks and troughs, once it has been seen with this many pods."""
    if not levels:
        return (Level(pods, now),)
    last = levels[-1].pods
    if not pods - last or abs(pods - last) < LEAST_CHANGE * max(pods, last):
        return levels
    goes_on = len(levels) > 1 and (pods > last) == (last > levels[-2].pods)
    return (*(levels[:-1] if goes_on else levels), Level(pods, now))[-_LEVELS_KEPT:]


def swing_of(levels: Levels, now: datetime) -> Swing | None:
    """Returns a workload's swing, if its pods have lately fallen in number and come back."""
    is_in_trough = len(levels) > 1 and levels[-1].pods < levels[-2].pods
    last_return = levels[-4:-1] if is_in_trough else levels[-3:]
    if len(last_return) < 3:
        return None
    before, trough, after = last_return
    absence = after.since - trough.since
    memory = max(ABSENCES_REMEMBERED * absence, LEAST_MEMORY)
    until = levels[-1].since + memory
    if absence > LONGEST_ABSENCE or levels[-1].since > after.since + memory or now >= until:
        return None
    return Swing(trough.pods, min(before.pods, after.pods), until)
