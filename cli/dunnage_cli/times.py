"""Words the times and durations of reports for people."""

from datetime import datetime


def duration(seconds: float) -> str:
    """Returns a length of time in the largest unit that it holds twice, such as `90s` or `3h`."""
    whole = max(0, int(seconds))
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if whole >= 2 * length:
            return f"{whole // length}{unit}"
    return f"{whole}s"


def clock_time(time: str, now: datetime) -> str:
    """Returns an ISO time such as `09:30 UTC`, with its date unless that is today's."""
    moment = datetime.fromisoformat(time)
    return f"{moment:%H:%M} UTC" if moment.date() == now.date() else f"{moment:%Y-%m-%d %H:%M} UTC"
