"""Handles an invocation of the watcher function, which is scheduled once a minute."""

from collections.abc import Mapping
from datetime import timedelta
from functools import partial
from typing import Any

from dunnage.aws.eks import describe_cluster
from dunnage.aws.errors import AwsError
from dunnage.aws.wake import wake
from dunnage.controllers.telemetry import Telemetry
from dunnage.controllers.watcher import LIFETIME, Watcher
from dunnage.handlers.dependencies import Context, Dependencies
from dunnage.handlers.environment import Environment

_KEPT_FOR_THE_LAST_WAKE_UP = timedelta(seconds=5)


def handle(event: Mapping[str, Any], context: Context, outside: Dependencies) -> None:
    """Watches for a minute, or for as long as the invocation has left if that is less."""
    environment = Environment.read(outside.env)
    telemetry = Telemetry("watcher", environment.cluster, outside.emit)
    time_left = timedelta(milliseconds=context.get_remaining_time_in_millis())
    until = outside.clock.now() + min(LIFETIME, time_left - _KEPT_FOR_THE_LAST_WAKE_UP)
    try:
        cluster = describe_cluster(outside.client("eks"), environment.cluster)
    except AwsError as error:
        telemetry.warn("Cannot find the cluster", error=str(error))
        telemetry.metric("WatchedSeconds", 0)
    else:
        wake_reconciler = partial(wake, outside.client("lambda"), environment.reconciler)
        watcher = Watcher(outside.kube(cluster), outside.clock, wake_reconciler, telemetry)
        watcher.run(until)
        telemetry.metric("WatchedSeconds", watcher.watched_seconds)
    telemetry.flush()
