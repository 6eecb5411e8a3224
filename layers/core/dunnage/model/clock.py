"""Defines the clock that is passed to all code, so that a simulation can control time."""

from datetime import datetime
from typing import Protocol


class Clock(Protocol):
    """A source of the current time, and a way to wait."""

    def now(self) -> datetime: ...

    def sleep(self, seconds: float) -> None: ...
