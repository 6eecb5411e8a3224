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
# One short peak may be the first of a swing. The next is awaited for this many times its length.
LONGEST_SPIKE = timedelta(minutes=15)
SPIKES_REMEMBERED = 1.5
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
    if abs(pods - last) < LEAST_CHANGE * max(pods, last):
        return levels
    goes_on = len(levels) > 1 and (pods > last) == (last > levels[-2].pods)
    return (*(levels[:-1] if goes_on else levels), Level(pods, now))[-_LEVELS_KEPT:]


def swing_of(levels: Levels, now: datetime) -> Swing | None:
    """Returns a workload's swing, if its pods have lately gone and come back, or come and gone."""
    swings = (_after_return(levels), _after_spike(levels))
    return next((swing for swing in swings if swing and now < swing.until), None)


def _after_return(levels: Levels) -> Swing | None:
    last_return = levels[-4:-1] if _is_in_trough(levels) else levels[-3:]
    if len(last_return) < 3:
        return None
    before, trough, after = last_return
    absence = after.since - trough.since
    memory = max(ABSENCES_REMEMBERED * absence, LEAST_MEMORY)
    if absence > LONGEST_ABSENCE or levels[-1].since > after.since + memory:
        return None
    return Swing(trough.pods, min(before.pods, after.pods), levels[-1].since + memory)


def _after_spike(levels: Levels) -> Swing | None:
    if len(levels) < 3 or not _is_in_trough(levels):
        return None
    before, peak, trough = levels[-3:]
    length = trough.since - peak.since
    # A fall to below where it began is no return to normal, so only the spike is expected again.
    high = trough.pods + peak.pods - max(before.pods, trough.pods)
    until = trough.since + SPIKES_REMEMBERED * length
    return Swing(trough.pods, high, until) if length <= LONGEST_SPIKE else None


def _is_in_trough(levels: Levels) -> bool:
    return len(levels) > 1 and levels[-1].pods < levels[-2].pods
