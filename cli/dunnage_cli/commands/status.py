"""`dunnage status`: the ledger's view, with what pods request if the cluster can be read."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

from dunnage.aws.errors import AwsError
from dunnage.kube.reader import Reader
from dunnage.kube.transport import KubeError
from dunnage.ledger.control import Control
from dunnage.ledger.counters import name_of, shown
from dunnage.ledger.launch_history import LaunchHistory
from dunnage.ledger.ledger import Ledger
from dunnage.ledger.status import Status, read_status
from dunnage.model.caps import Cap
from dunnage.model.cluster import Cluster
from dunnage.model.configuration import Config
from dunnage.model.ebs import HOURS_A_MONTH
from dunnage.model.resources import CPU, MEMORY
from dunnage.model.supply import ANY
from dunnage_cli.claims import age, claim_json, percent, utilisation
from dunnage_cli.commands.pause import described, paused_pools
from dunnage_cli.deployment import Deployment, connect
from dunnage_cli.options import Format
from dunnage_cli.target import Target
from dunnage_cli.terminal import Cell, console, counted, plain, show, show_json, table, working

Report = dict[str, Any]

WATCH_SECONDS = 10
_SILENT_AFTER = timedelta(minutes=7)  # the longest invocation, and two ticks


def run(target: Target, output: Format, *, watch: bool) -> None:
    deployment = connect(target)
    while True:
        with working("Reading the ledger and the cluster"):
            report = _report(deployment)
        if output is Format.JSON:
            show_json(report)
        else:
            if watch:
                console().clear()
            show(_lines(report, deployment.clock.now()))
        if not watch:
            return
        deployment.clock.sleep(WATCH_SECONDS)


def troubles(status: Status, now: datetime) -> list[str]:
    """What keeps the reconciler from doing its job."""
    if status.passed_at is None or now - status.passed_at > _SILENT_AFTER:
        since = f"for {age(status.passed_at.isoformat(), now)}" if status.passed_at else "yet"
        return [f"the reconciler has finished no pass {since}; run `dunnage doctor`"]
    return list(status.problems)


def _report(deployment: Deployment) -> Report:
    rows, now, config = deployment.table, deployment.clock.now(), deployment.config()
    switches, status, book = Control(rows).switches(), read_status(rows), Ledger(rows)
    experience, problems = LaunchHistory(rows), troubles(status, now)
    cluster: Cluster | None = None
    try:
        reader = Reader(deployment.runtime.transport)
        cluster = reader.cluster(reader.nodes())
    except (AwsError, KubeError) as error:
        problems.append(f"utilisation is left out, as you cannot read the cluster: {error}")
    claims = sorted(book.claims.values(), key=lambda claim: (claim.pool, claim.created_at))
    nodes = [claim_json(claim, cluster) for claim in claims]
    running = [node for node in nodes if node["instance"]]
    pools = sorted({*config.pools, *(claim.pool for claim in claims)})
    breakers = {name: experience.breaker(name, c.digest) for name, c in config.classes.items()}
    return {
        "cluster": deployment.cluster_name,
        "configuration": switches.config_version,
        "mode": "Shadow" if config.settings.shadow else "Active",
        "lastPass": status.passed_at and status.passed_at.isoformat(),
        "problems": problems,
        "paused": paused_pools(switches.pauses),
        "pendingPods": len(cluster.pending) if cluster else status.pending,
        "cappedPods": status.capped,
        "hourlyCost": _cost(running),
        "pools": [_pool(name, [n for n in running if n["pool"] == name]) for name in pools],
        "caps": _caps(config, book),
        "nodes": nodes,
        "breakers": [
            {"class": name, "openUntil": breaker.open_until.isoformat(), "why": breaker.why}
            for name, breaker in breakers.items()
            if breaker.is_tripped and breaker.is_failing(now)
        ],
        "shortages": [
            {
                "of": " ".join(part for part in stock if part != ANY),
                "code": shortage.code,
                "until": shortage.until.isoformat(),
            }
            for stock, shortage in experience.shortages(now).items()
        ],
        "notes": list(status.notes),
    }


def _cost(nodes: Sequence[Report]) -> float:
    return round(sum(node["hourlyCost"] for node in nodes), 6)


def _pool(name: str, nodes: Sequence[Report]) -> Report:
    shares = {resource: utilisation(nodes, resource) for resource in (CPU, MEMORY)}
    return {"name": name, "nodes": len(nodes), "utilisation": shares, "hourlyCost": _cost(nodes)}


def _caps(config: Config, book: Ledger) -> list[Report]:
    """Those with a limit. A counter has no row until a node has been charged to it."""
    caps = set(book.used)
    for pool in ("", *config.pools):
        limits = config.pools[pool].limits if pool else config.settings.limits
        caps.update(Cap(measure, pool) for measure in limits.amounts)
    return [
        {
            "name": name_of(cap),
            "used": float(shown(cap, book.used.get(cap, 0))),
            "limit": float(shown(cap, limit)),
        }
        for cap in sorted(caps, key=name_of)
        if not cap.address and (limit := config.limit(cap)) is not None
    ]


def _lines(report: Report, now: datetime) -> Iterator[Cell]:
    yield from _summary(report, now)
    for rows, headings, cells in (
        (report["pools"], "POOL >NODES >CPU >MEMORY >$/HOUR", _pool_cells),
        (report["caps"], "CAP >USED >LIMIT", _cap_cells),
        (
            report["nodes"],
            "NODE POOL STATE TYPE ZONE CAPACITY >PODS >CPU >MEMORY >$/HOUR >AGE",
            lambda node: [*_node_cells(node), age(node["createdAt"], now)],
        ),
    ):
        if rows:
            yield ""
            yield from table(headings.split(), map(cells, rows))
    if remarks := list(_remarks(report)):
        yield from ("", *remarks)


def _summary(report: Report, now: datetime) -> Iterator[Cell]:
    cost, last = report["hourlyCost"], report["lastPass"]
    nodes = counted(sum(pool["nodes"] for pool in report["pools"]), "node")
    yield plain(
        f"{report['cluster']}: {nodes} at ${cost:,.2f} an hour"
        f" (${cost * HOURS_A_MONTH:,.0f} a month), {counted(report['pendingPods'], 'pod')} pending",
        "bold",
    )
    passed = f"; last pass {age(last, now)} ago" if last else ""
    yield f"Configuration {report['configuration'] or 'none'}, mode {report['mode']}{passed}"
    yield from (plain(f"Problem: {problem}", "red") for problem in report["problems"])
    yield from (plain(pause, "yellow") for pause in described(report["paused"]))
    if capped := report["cappedPods"]:
        yield plain(f"A cap holds back {counted(capped, 'pod')}.", "yellow")


def _pool_cells(pool: Report) -> list[Cell]:
    shares = map(percent, pool["utilisation"].values())
    return [pool["name"], str(pool["nodes"]), *shares, f"{pool['hourlyCost']:.3f}"]


def _cap_cells(cap: Report) -> list[Cell]:
    style = "yellow" if cap["used"] >= cap["limit"] else ""
    return [plain(cap["name"], style), f"{cap['used']:g}", f"{cap['limit']:g}"]


def _node_cells(node: Report) -> list[Cell]:
    return [
        *(node[key] for key in ("name", "pool", "state", "instanceType", "zone", "capacityType")),
        "-" if node["pods"] is None else str(node["pods"]),
        *(percent(utilisation([node], resource)) for resource in (CPU, MEMORY)),
        f"{node['hourlyCost']:.3f}",
    ]


def _remarks(report: Report) -> Iterator[str]:
    for node in report["nodes"]:
        if leaving := node["leaving"]:
            waiting = leaving["waitingFor"] and f"; {leaving['waitingFor']}"
            yield f"{node['name']} is leaving ({leaving['reason']}): {leaving['message']}{waiting}"
    for breaker in report["breakers"]:
        yield f"Class {breaker['class']} keeps failing: {breaker['why']}"
    for shortage in report["shortages"]:
        until = datetime.fromisoformat(shortage["until"])
        yield f"Avoiding {shortage['of']} until {until:%H:%M} UTC: {shortage['code']}"
    yield from report["notes"]
