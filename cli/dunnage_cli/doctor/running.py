"""Checks that the functions have been doing their work."""

from datetime import datetime, timedelta

from dunnage.ledger.catalogs import Catalogs
from dunnage.ledger.control import Control
from dunnage.ledger.status import read_status
from dunnage_cli.deployment import Deployment
from dunnage_cli.doctor.results import Result, failed, ok, warning
from dunnage_cli.terminal import counted

_LATE = timedelta(minutes=10)
_STALE = timedelta(days=1)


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


def catalog(deployment: Deployment) -> Result:
    """Checks that instance types and prices have been fetched within the last day."""
    stored = Catalogs(deployment.table).load()
    log = f"see the log /dunnage/{deployment.cluster_name}/catalog"
    if stored is None:
        return failed(f"it has not been fetched; {log}")
    summary = f"{counted(len(stored.types), 'instance type')}, priced {stored.priced_at}"
    now = deployment.clock.now()
    is_stale = not stored.approximate and now - datetime.fromisoformat(stored.priced_at) > _STALE
    return warning(f"{summary}; {log}") if is_stale else ok(summary)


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
