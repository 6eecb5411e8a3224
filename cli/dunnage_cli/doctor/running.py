"""Checks that the functions have been doing their work."""

from datetime import timedelta

from dunnage.kube.config_objects import running_karpenter
from dunnage.kube.source import Source
from dunnage.ledger.catalogs import Catalogs
from dunnage.ledger.control import Control
from dunnage.ledger.status import read_status
from dunnage_cli.deployment import Deployment
from dunnage_cli.doctor.results import Result, failed, ok, warning
from dunnage_cli.price_sources import is_stale, prices_phrase, prices_report, refusals
from dunnage_cli.terminal import counted

_LATE = timedelta(minutes=10)


def configuration(deployment: Deployment) -> Result:
    """Checks that a configuration is in force, and is neither paused nor in shadow mode."""
    switches, config = Control(deployment.table).switches(), deployment.config()
    if not switches.config_version:
        return failed("there is none; run `dunnage apply -f`")
    summary = f"version {switches.config_version}, {counted(len(config.pools), 'pool')}"
    if config.settings.shadow:
        return warning(f"{summary}, in shadow mode: nothing is launched or removed")
    if switches.pauses.launches or switches.pauses.removals:
        return warning(f"{summary}, with pauses: see `dunnage status`")
    return ok(summary)


def karpenter(deployment: Deployment) -> Result:
    """Checks that no Karpenter acts on the NodePools that Dunnage reads from the cluster."""
    runtime = deployment.runtime
    source = Source(runtime.transport, runtime.check_time, runtime.workers)
    if sign := running_karpenter(source, deployment.clock.now()):
        if deployment.config().settings.shadow:
            return warning(f"{sign}; stop Karpenter before ending shadow mode")
        return failed(
            f"{sign}; under `source: Cluster` both would act on the same NodePools, so Dunnage "
            "stands still: stop Karpenter, or use `source: Table`"
        )
    return ok("none is running")


def catalog(deployment: Deployment) -> Result:
    """Checks that there are instance types, with prices from AWS of within the last day."""
    stored = Catalogs(deployment.table).load()
    prices = prices_report(deployment.table, deployment.clock.now())
    log = f"see the log /dunnage/{deployment.cluster_name}/catalog"
    if stored is None or prices is None:
        return failed(f"it has not been fetched; {log}")
    summary = f"{counted(len(stored.types), 'instance type')}, {prices_phrase(prices)}"
    if causes := refusals(prices):
        return warning(f"{summary}, as AWS refuses its own: {causes}")
    return warning(f"{summary}; {log}") if is_stale(prices) else ok(summary)


def last_pass(deployment: Deployment) -> Result:
    """Checks that the reconciler has lately finished a pass without a problem."""
    status = read_status(deployment.table)
    log = f"see the log /dunnage/{deployment.cluster_name}/reconciler"
    if status.passed_at is None:
        return failed(f"the reconciler has made none; {log}")
    when = f"{status.passed_at:%Y-%m-%d %H:%M} UTC"
    if deployment.clock.now() - status.passed_at > _LATE:
        return failed(f"none since {when}; {log}")
    return failed("; ".join(status.problems)) if status.problems else ok(when)
