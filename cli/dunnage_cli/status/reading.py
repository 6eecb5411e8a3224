"""Builds the report of `dunnage status` from the ledger, and from the cluster if it can be read."""

from collections.abc import Sequence

from dunnage.aws.errors import AwsError
from dunnage.controllers.learned import Learned
from dunnage.controllers.situation import waiting_workloads
from dunnage.controllers.usage import limited_caps
from dunnage.kube.reader import Reader
from dunnage.kube.transport import KubeError
from dunnage.ledger.catalogs import Catalogs
from dunnage.ledger.control import Control
from dunnage.ledger.counters import name_of, shown
from dunnage.ledger.feedback import Feedback
from dunnage.ledger.launch_history import LaunchHistory
from dunnage.ledger.ledger import Ledger
from dunnage.ledger.status import Status, read_status
from dunnage.ledger.unreadable import Unreadable
from dunnage.model.caps import Cap
from dunnage.model.cluster import Cluster
from dunnage.model.configuration import Config
from dunnage.model.pods import EPOCH
from dunnage.model.resources import CPU, MEMORY
from dunnage.model.surge import surge_of
from dunnage_cli.claims import ClaimReport, claim_json, utilisation
from dunnage_cli.commands.pause import paused_pools
from dunnage_cli.deployment import Deployment
from dunnage_cli.feedback import backoff_report, refusal_reports, shortfall_reports, suspect_report
from dunnage_cli.price_sources import price_problems, prices_report
from dunnage_cli.shortages import shortage_reports
from dunnage_cli.signatures import drained_by, paused_by
from dunnage_cli.status.commitments import bill_report
from dunnage_cli.status.problems import launch_problems, node_problems, troubles
from dunnage_cli.status.report import (
    CapReport,
    OutageReport,
    PoolReport,
    ReviewReport,
    StatusReport,
)


def status_report(deployment: Deployment) -> StatusReport:
    """Returns the stack's status. Rows and objects that cannot be read are among its problems."""
    table, now = deployment.table, deployment.clock.now()
    control, unreadable = Control(table), list[Unreadable]()
    switches = control.switches()
    applied = control.applied(switches.config_version)
    config = applied.config if applied else Config()
    status, ledger = read_status(table, unreadable), Ledger(table)
    history, feedback = LaunchHistory(table), Feedback(table)
    cluster, cluster_problems = _read_cluster(deployment)

    claims = sorted(ledger.claims.values(), key=lambda claim: (claim.pool, claim.created_at))
    learned = Learned(applied, feedback, history, deployment.clock)
    waiting = waiting_workloads(config, claims, cluster) if cluster else None
    supply = learned.supply(status, claims, waiting)
    nodes = [claim_json(claim, cluster) for claim in claims]
    running = [node for node in nodes if node["instance"]]
    pools = sorted({*config.pools, *(claim.pool for claim in claims)})
    breakers = {
        name: learned.breaker(name, node_class.digest)
        for name, node_class in config.classes.items()
    }
    catalog = Catalogs(table).load() if config.has_own_prices else None
    billed, commitments = bill_report(config, catalog, claims)
    report = StatusReport(
        cluster=deployment.cluster_name,
        configuration=switches.config_version,
        mode="Shadow" if config.settings.shadow else "Active",
        lastPass=status.passed_at.isoformat() if status.passed_at else None,
        problems=[],
        paused=paused_pools(switches.pauses),
        pendingPods=len(cluster.pending) if cluster else status.pending,
        cappedPods=status.capped,
        hourlyCost=_cost(running),
        pools=[_pool(name, [node for node in running if node["pool"] == name]) for name in pools],
        caps=_caps(config, ledger),
        nodes=nodes,
        breakers=[
            {"class": name, "openUntil": breaker.open_until.isoformat(), "why": breaker.why}
            for name, breaker in breakers.items()
            if breaker.is_tripped and breaker.is_failing(now)
        ],
        shortages=shortage_reports(supply.shortages),
        notes=list(filter(None, (status.guidance_note(now), *status.notes))),
        backedOffPods=status.backing_off,
        backoffs=[
            backoff_report(supply, workload)
            for workload in sorted(supply.backoffs)
            if waiting is None or workload in waiting
        ],
        suspects=[suspect_report(suspect) for suspect in supply.suspects],
        shortfalls=shortfall_reports(supply, config),
        impairedZones=dict(status.impaired_zones),
        refusedByScheduler=refusal_reports(supply, cluster),
        lastOutage=_last_outage(status),
        lastReview=_last_review(status),
        prices=prices_report(table, now),
        billedHourlyCost=billed,
        commitments=commitments,
        pausedBy=paused_by(switches),
        drainedBy=drained_by(claims),
    )
    unreadable += (*control.unreadable, *ledger.unreadable, *history.unreadable)
    unreadable += feedback.unreadable
    problems = [
        *troubles(status, now),
        *map(str, unreadable),
        *cluster_problems,
        *node_problems(report, has_cluster=cluster is not None),
        *launch_problems(report),
        *price_problems(report["prices"]),
    ]
    report["problems"] = list(dict.fromkeys(problems))  # the last pass has named some of them
    return report


def _last_outage(status: Status) -> OutageReport | None:
    """Returns the last outage that the reconciler recorded, however long ago."""
    if status.outage_began_at is None or status.outage_ended_at is None:
        return None
    return OutageReport(
        beganAt=status.outage_began_at.isoformat(), endedAt=status.outage_ended_at.isoformat()
    )


def _last_review(status: Status) -> ReviewReport | None:
    if not status.is_large:
        return None
    began_at = None if status.reviewed_at == EPOCH else status.reviewed_at.isoformat()
    return ReviewReport(beganAt=began_at, error=status.review_error)


def _read_cluster(deployment: Deployment) -> tuple[Cluster | None, Sequence[str]]:
    try:
        reader = Reader(deployment.runtime.transport)
        cluster = reader.cluster(reader.nodes())
    except (AwsError, KubeError) as error:
        return None, [f"utilisation is left out, as you cannot read the cluster: {error}"]
    return cluster, cluster.problems


def _cost(nodes: Sequence[ClaimReport]) -> float:
    return round(sum(node["hourlyCost"] for node in nodes), 6)


def _pool(name: str, nodes: Sequence[ClaimReport]) -> PoolReport:
    shares = {resource: utilisation(nodes, resource) for resource in (CPU, MEMORY)}
    return PoolReport(name=name, nodes=len(nodes), utilisation=shares, hourlyCost=_cost(nodes))


def _caps(config: Config, ledger: Ledger) -> list[CapReport]:
    """Returns the caps that have a limit, even those whose counter has no row yet."""
    caps = limited_caps(config, ledger.used)
    return [_cap(cap, used, limit, surge_of(config, cap)) for cap, used, limit in caps]


def _cap(cap: Cap, used: int, limit: int, surge: int) -> CapReport:
    report = CapReport(
        name=name_of(cap), used=float(shown(cap, used)), limit=float(shown(cap, limit))
    )
    if surge:
        report["surge"] = surge
    return report
