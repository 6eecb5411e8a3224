"""Evaluates the stack's CloudWatch alarms on the metrics that the simulated functions emit."""

import json
import operator
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from dunnage_sandbox.gates import Invocation
from dunnage_sandbox.world import World

QUEUE = "queue"  # stands for the service of a metric that SQS publishes
QUEUED = "ApproximateNumberOfMessagesVisible"

_MINUTE = 60
_STATISTICS: dict[str, Callable[[list[float]], float]] = {"Maximum": max, "Sum": sum}
_COMPARISONS = {"GreaterThanThreshold": operator.gt, "LessThanThreshold": operator.lt}


@dataclass(frozen=True, slots=True)
class Alarm:
    """An alarm as template.yaml defines it, with the stack's parameters at their defaults."""

    metric: str
    periods: int
    threshold: float = 0
    service: str = "reconciler"
    statistic: str = "Maximum"
    comparison: str = "GreaterThanThreshold"
    period: int = _MINUTE  # seconds
    datapoints: int | None = None  # how many periods must breach; by default all
    missing: str = "notBreaching"


_TOO_LITTLE = "LessThanThreshold"
# The wheel has no template, so a test compares this table with it.
ALARMS = {
    "NoPass": Alarm("Passes", 10, 1, "reconciler", "Sum", _TOO_LITTLE, missing="breaching"),
    "PodsPending": Alarm("OldestPendingSeconds", 3, 900),
    "CapReached": Alarm("CappedPods", 5),
    "OpenBreaker": Alarm("OpenBreakers", 2),
    "DeliveryFailed": Alarm("DeliveryFailures", 4, statistic="Sum", period=300, datapoints=1),
    "BackingOff": Alarm("BackedOffPods", 4, period=300, datapoints=1),
    "ImpairedZone": Alarm("ImpairedZones", 2),
    "SetAside": Alarm("SetAside", 5),
    "StuckDrain": Alarm("StuckDrains", 5),
    "LedgerDrift": Alarm("LedgerDrift", 10),
    "WatcherDown": Alarm(
        "WatchedSeconds", 15, 10, "watcher", comparison=_TOO_LITTLE, missing="breaching"
    ),
    "StaleCatalog": Alarm("CatalogAgeSeconds", 5, 86_400),
    "DeadLetters": Alarm(QUEUED, 1, service=QUEUE, missing="ignore"),
}


class Alarms:
    """CloudWatch, which evaluates each alarm once a minute over the periods that end then.

    A period before the stack was made does not breach. `listeners` hear each alarm start and end.
    """

    def __init__(self, world: World) -> None:
        self.raised: dict[str, float] = {}  # by name, since when on the timeline
        self.listeners: list[Callable[[str, bool], object]] = []
        self._clock = world.clock
        self._first_minute = self._minute()
        self._values: dict[tuple[str, str, int], list[float]] = defaultdict(list)
        world.lambdas.on_line.append(self._read)
        self._clock.after(_MINUTE, self._evaluate)

    def put(self, service: str, metric: str, *values: float) -> None:
        """Records values of a metric at the present time."""
        self._values[service, metric, self._minute()] += values

    def latest(self, alarm: Alarm) -> float | None:
        """Returns the alarm's statistic over the last whole period, or None without data."""
        return self._statistic(alarm, self._minute())

    def _minute(self) -> int:
        return int(self._clock.elapsed // _MINUTE)

    def _read(self, _: Invocation, line: str) -> None:
        """Records the metrics of a log line that is in the embedded metric format."""
        record = json.loads(line)
        for directive in record.get("_aws", {}).get("CloudWatchMetrics", ()):
            for name in (metric["Name"] for metric in directive["Metrics"]):
                values = record[name]
                self.put(record["service"], name, *values if isinstance(values, list) else [values])

    def _evaluate(self) -> None:
        self._clock.after(_MINUTE, self._evaluate)
        for name, alarm in ALARMS.items():
            was_raised = name in self.raised
            step = alarm.period // _MINUTE
            ends = range(self._minute(), self._first_minute, -step)[: alarm.periods]
            breaches = sum(self._breaches(alarm, end, was_raised) for end in ends)
            is_raised = breaches >= (alarm.datapoints or alarm.periods)
            if is_raised == was_raised:
                continue
            if is_raised:
                self.raised[name] = self._clock.elapsed
            else:
                del self.raised[name]
            for listener in self.listeners:
                listener(name, is_raised)

    def _breaches(self, alarm: Alarm, end: int, was_raised: bool) -> bool:
        value = self._statistic(alarm, end)
        if value is None:
            return was_raised if alarm.missing == "ignore" else alarm.missing == "breaching"
        return bool(_COMPARISONS[alarm.comparison](value, alarm.threshold))

    def _statistic(self, alarm: Alarm, end: int) -> float | None:
        """Returns the statistic over the period that ends when the minute `end` begins."""
        values = [
            value
            for minute in range(end - alarm.period // _MINUTE, end)
            for value in self._values.get((alarm.service, alarm.metric, minute), ())
        ]
        return _STATISTICS[alarm.statistic](values) if values else None
