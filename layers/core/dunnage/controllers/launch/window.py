"""Decides how long one pass goes on launching while other work waits."""

from datetime import timedelta

from dunnage.controllers.runtime import Runtime

_WITH_A_WAKEUP = timedelta(seconds=3)
_BETWEEN_LOOKS = timedelta(seconds=0.5)


class LaunchWindow:
    """The time in which a pass may start launches. It is shorter when a wake-up is waiting.

    It lasts for `usual`, but never for less than `planning`, the time that its plan took, since the
    next pass must plan what is left over again.
    """

    def __init__(self, runtime: Runtime, usual: timedelta, planning: timedelta) -> None:
        self._runtime = runtime
        now = runtime.clock.now()
        self._closes_at = now + max(usual, planning)
        self._look_at = now + max(_WITH_A_WAKEUP, planning)
        self.is_closed = False  # whether `is_open` has turned any work away

    def is_open(self) -> bool:
        """Returns whether more may be started. Ask only if there is more."""
        now = self._runtime.clock.now()
        if now >= self._closes_at:
            self.is_closed = True
        elif now >= self._look_at and not self.is_closed:
            self._look_at = now + _BETWEEN_LOOKS
            self.is_closed = self._runtime.lease.has_wakeup()
        return not self.is_closed
