"""Writes structured logs and embedded metrics, one JSON object a line, through Powertools."""

import json
import logging
from collections.abc import Callable
from functools import cache

from aws_lambda_powertools import Logger
from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit

NAMESPACE = "Dunnage"


class Telemetry:
    """The logs and metrics of one invocation. Each line goes to that invocation's `emit`."""

    def __init__(self, service: str, cluster: str, emit: Callable[[str], None]) -> None:
        self._service = service
        self._cluster = cluster
        self._emit = emit
        self._metrics: dict[str, float] = {}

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

    def flush(self) -> None:
        """Publishes the metrics as one line in CloudWatch's embedded metric format."""
        if not self._metrics:
            return
        metrics = EphemeralMetrics(namespace=NAMESPACE, service=self._service)
        metrics.add_dimension("cluster", self._cluster)
        for name, value in self._metrics.items():
            metrics.add_metric(name, MetricUnit.NoUnit, value)
        self._emit(json.dumps(metrics.serialize_metric_set(), separators=(",", ":")))
        self._metrics.clear()

    def _keys(self, facts: dict[str, object]) -> dict[str, object]:
        keys = {"service": self._service, "cluster": self._cluster, "facts": facts or None}
        return {**keys, "emit": self._emit}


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
