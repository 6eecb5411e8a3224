"""Works out what a new configuration means for the nodes that are running."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from dunnage.aws.errors import AwsError
from dunnage.kube.transport import KubeError
from dunnage.ledger.counters import name_of
from dunnage.ledger.ledger import Ledger
from dunnage.model.claims import ARRIVING, LEAVING, Claim, State
from dunnage.model.cluster import Cluster
from dunnage.model.configuration import Config
from dunnage.model.nodes import Node
from dunnage.model.situation import Situation
from dunnage.model.supply import ClassSupply, Supply
from dunnage.planning.removal.drift import drift
from dunnage_cli import claims
from dunnage_cli.deployment import Deployment
from dunnage_cli.drift_forecast import ForecastReport, forecast
from dunnage_cli.failures import Failure
from dunnage_cli.feedback import named
from dunnage_cli.terminal import counted


def effects(
    deployment: Deployment, config: Config, supply: Mapping[str, ClassSupply]
) -> Iterator[str]:
    """Yields a sentence for each effect that the ledger shows. It does not read the cluster."""
    ledger, runtime = Ledger(deployment.table), deployment.runtime
    proposed = Situation(runtime.clock.now(), Cluster(), config, runtime.catalog, Supply(supply))
    staying = [claim for claim in ledger.claims.values() if claim.state not in LEAVING]
    drifted = Counter(claim.pool for claim in staying if _would_drift(proposed, claim))
    for pool, count in sorted(Counter(claim.pool for claim in staying).items()):
        if pool not in config.pools:
            fate = "have no pool: they go once their pods fit elsewhere, or when they expire"
            yield f"{counted(count, 'node')} of pool {pool} will {fate}"
        elif drifted[pool]:
            fate = "be replaced as drifted, within the pool's budgets"
            yield f"{counted(drifted[pool], 'node')} of pool {pool} will {fate}"
    for cap, used in ledger.used.items():
        if (limit := config.limit(cap)) is not None and used > limit:
            amounts = f"{cap.format(used)}, above its limit of {cap.format(limit)}"
            yield f"{name_of(cap)} stands at {amounts}: launches stop, and nothing is evicted"
    if config.settings.shadow and (arriving := ledger.having(*ARRIVING)):
        names = named([claims.name_of(claim) for claim in arriving])
        yield f"shadow mode will open to pods, or else end, the nodes still starting: {names}"
    if config.settings.shadow and (leaving := ledger.having(State.DRAINING)):
        names = named([claims.name_of(claim) for claim in leaving])
        yield f"shadow mode calls off voluntary drains, and leaves others half done: {names}"


def _would_drift(proposed: Situation, claim: Claim) -> bool:
    """Returns whether a claim would drift, judged by the labels that its row implies."""
    pool = proposed.config.pools.get(claim.pool)
    return pool is not None and bool(drift(proposed, claim, Node(claim.id), pool))


def forecast_under(
    deployment: Deployment, config: Config, supply: Mapping[str, ClassSupply]
) -> tuple[ForecastReport | None, list[str]]:
    """Returns where a configuration would bring the running nodes, and the same in words."""
    if not Ledger(deployment.table).having(State.READY):
        return None, []
    try:
        current = deployment.situation()
    except (AwsError, Failure, KubeError) as error:
        cause = f"the cluster cannot be read: {error}"
        return None, [f"the cost of the replacements is not known, as {cause}"]
    return forecast(replace(current, config=config, supply=replace(current.supply, classes=supply)))
