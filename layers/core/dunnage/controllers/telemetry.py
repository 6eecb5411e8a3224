"""Writes structured logs and embedded metrics, one JSON object a line, through Powertools."""

import json
import logging
from collections.abc import Callable, Iterable
from functools import cache

from aws_lambda_powertools import Logger
from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit

from dunnage.model.claims import Claim

NAMESPACE = "Dunnage"
_SAMPLES_A_LINE = 99  # at 100, Powertools would print the line itself


class Telemetry:
    """The logs and metrics of one invocation. Each line goes to that invocation's `emit`."""

    def __init__(self, service: str, cluster: str, emit: Callable[[str], None]) -> None:
        self._service = service
        self._cluster = cluster
        self._emit = emit
        self._metrics: dict[str, float] = {}
        self._samples: list[tuple[str, float]] = []

    def log(self, message: str, **facts: object) -> None:
        """Logs a message at level INFO, with its facts under the key `facts`."""
        _logger().info(message, extra=self._keys(facts))

    def warn(self, message: str, **facts: object) -> None:
        """Logs a message at level WARNING, with its facts under the key `facts`."""
        _logger().warning(message, extra=self._keys(facts))

    def metric(self, name: str, value: float) -> None:
        """Sets a gauge. The last value before `flush` is the one published."""
        self._metrics[name] = value

    def count(self, name: str, more: int = 1) -> None:
        """Adds to a metric that counts events since the last `flush`."""
        self._metrics[name] = self._metrics.get(name, 0) + more

    def sample(self, name: str, value: float) -> None:
        """Adds a value to a distribution. Each is published, so CloudWatch can give percentiles."""
        self._samples.append((name, value))

    def flush(self) -> None:
        """Publishes the metrics, as lines in CloudWatch's embedded metric format."""
        if self._metrics:
            self._emit_metrics(self._metrics.items())
        for start in range(0, len(self._samples), _SAMPLES_A_LINE):
            self._emit_metrics(self._samples[start : start + _SAMPLES_A_LINE])
        self._metrics.clear()
        self._samples.clear()

    def _emit_metrics(self, values: Iterable[tuple[str, float]]) -> None:
        metrics = EphemeralMetrics(namespace=NAMESPACE, service=self._service)
        metrics.add_dimension("cluster", self._cluster)
        for name, value in values:
            metrics.add_metric(name, MetricUnit.NoUnit, value)
        self._emit(json.dumps(metrics.serialize_metric_set(), separators=(",", ":")))

    def _keys(self, facts: dict[str, object]) -> dict[str, object]:
        keys = {"service": self._service, "cluster": self._cluster, "facts": facts or None}
        return {**keys, "emit": self._emit}


def facts_of(claim: Claim) -> dict[str, object]:
    """Returns the facts by which log queries find and group the lines about a claim."""
    return {
        "claim": claim.id,
        "instance": claim.instance_id,
        "node": claim.node,
        "pool": claim.pool,
        "instance_type": claim.instance_type,
        "zone": claim.zone,
        "capacity_type": claim.capacity_type,
    }


class _EmitHandler(logging.Handler):
    """A handler that gives each line to the `emit` that came with its record."""

    def emit(self, record: logging.LogRecord) -> None:
        emit = vars(record).pop("emit")
        emit(self.format(record))


@cache
def _logger() -> Logger:
    """Returns the process's one Logger. Python never frees a logger, so it holds no invocation."""
    name = "dunnage-telemetry"
    logging.getLogger(name).propagate = False  # Lambda's root handler would repeat each line
    return Logger(name, level="INFO", logger_handler=_EmitHandler(), utc=True, location=None)
