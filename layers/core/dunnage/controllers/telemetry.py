"""Structured logs and embedded metrics, one JSON object a line."""

import json
import logging
from collections.abc import Callable

from aws_lambda_powertools.logging.formatter import LambdaPowertoolsFormatter
from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit

NAMESPACE = "Dunnage"


class Telemetry:
    """Powertools' formats, without its process-wide logger and metric set."""

    def __init__(self, service: str, cluster: str, emit: Callable[[str], None]) -> None:
        self._service = service
        self._cluster = cluster
        self._emit = emit
        self._formatter = LambdaPowertoolsFormatter(
            utc=True, location=None, service=service, cluster=cluster
        )
        self._metrics: dict[str, float] = {}

    def log(self, message: str, **facts: object) -> None:
        self._write(logging.INFO, message, facts)

    def warn(self, message: str, **facts: object) -> None:
        self._write(logging.WARNING, message, facts)

    def metric(self, name: str, value: float) -> None:
        """Sets a gauge. The last value before `flush` is the one published."""
        self._metrics[name] = value

    def count(self, name: str, more: int = 1) -> None:
        self._metrics[name] = self._metrics.get(name, 0) + more

    def flush(self) -> None:
        if not self._metrics:
            return
        metrics = EphemeralMetrics(namespace=NAMESPACE, service=self._service)
        metrics.add_dimension("cluster", self._cluster)
        for name, value in self._metrics.items():
            metrics.add_metric(name, MetricUnit.NoUnit, value)
        self._emit(json.dumps(metrics.serialize_metric_set(), separators=(",", ":")))
        self._metrics.clear()

    def _write(self, level: int, message: str, facts: dict[str, object]) -> None:
        record = logging.LogRecord(self._service, level, "", 0, message, None, None)
        record.__dict__["facts"] = facts or None
        self._emit(self._formatter.format(record))
