"""Renders the report of `dunnage status` for people."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from dunnage.model.claims import State
from dunnage.model.ebs import HOURS_A_MONTH
from dunnage.model.resources import CPU, MEMORY
from dunnage_cli.claims import ClaimReport, age, delivery_phrase, percent, utilisation
from dunnage_cli.commands.pause import described
from dunnage_cli.feedback import abridged, next_launch, shortfall_phrase, suspect_phrases
from dunnage_cli.narrow_table import Row, narrow_table
from dunnage_cli.price_sources import prices_phrase
from dunnage_cli.shortages import shortage_phrases
from dunnage_cli.signatures import signature_lines
from dunnage_cli.status.commitments import commitment_lines
from dunnage_cli.status.report import CapReport, PoolReport, StatusReport
from dunnage_cli.terminal import Cell, counted, plain
from dunnage_cli.times import clock_time
from dunnage_cli.wrapping import labelled, paragraphs

_OUTAGE_SHOWN_FOR = timedelta(days=1)
_LABEL_WIDTH = 9


def status_lines(report: StatusReport, now: datetime) -> Iterator[Cell]:
    """Yields a summary, tables of commitments, pools, caps and nodes, and then remarks."""
    yield from _summary(report, now)
    yield from commitment_lines(report["commitments"])
    for headings, rows in (
        ("POOL >NODES >CPU >MEMORY >$/HOUR", [Row(_pool_cells(pool)) for pool in report["pools"]]),
        ("CAP >USED >LIMIT", [Row(_cap_cells(cap)) for cap in report["caps"]]),
        (
            "NODE STATE >PODS >CPU >MEMORY >$/HOUR >AGE",
            [_node_row(node, now) for node in report["nodes"]],
        ),
    ):
        if rows:
            yield ""
            yield from narrow_table(headings.split(), rows)
    if remarks := [
        *paragraphs(_node_remarks(report, now)),
        *_launch_remarks(report, now),
        *paragraphs(report["notes"]),
    ]:
        yield from ("", *remarks)


def _summary(report: StatusReport, now: datetime) -> Iterator[Cell]:
    cost = report["hourlyCost"]
    nodes = counted(sum(pool["nodes"] for pool in report["pools"]), "node")
    headline = (
        f"{report['cluster']}: {nodes} at ${cost:,.2f} an hour"
        f" (${cost * HOURS_A_MONTH:,.0f} a month), {counted(report['pendingPods'], 'pod')} pending"
    )
    yield from paragraphs([headline], "bold")
    yield from paragraphs(_particulars(report, now))
    yield from paragraphs((f"Problem: {problem}" for problem in report["problems"]), "red")
    yield from paragraphs(described(report["paused"]), "yellow")
    yield from signature_lines(report["pausedBy"], report["drainedBy"], now)
    if capped := report["cappedPods"]:
        yield plain(f"A cap holds back {counted(capped, 'pod')}.", "yellow")
    if backed_off := report["backedOffPods"]:
        yield plain(f"A back-off holds back {counted(backed_off, 'pod')}.", "yellow")
    outage = report["lastOutage"]
    if outage and now - datetime.fromisoformat(outage["endedAt"]) < _OUTAGE_SHOWN_FOR:
        began, ended = clock_time(outage["beganAt"], now), clock_time(outage["endedAt"], now)
        yield from paragraphs(
            [f"The last outage, from {began} to {ended}, counts toward no deadline."]
        )


def _particulars(report: StatusReport, now: datetime) -> Iterator[str]:
    if (billed := report["billedHourlyCost"]) is not None:
        monthly = f"${billed * HOURS_A_MONTH:,.0f} a month"
        yield f"With commitments and overlays: ${billed:,.2f} an hour ({monthly})"
    passed = f"; last pass {age(last, now)} ago" if (last := report["lastPass"]) else ""
    yield f"Configuration {report['configuration'] or 'none'}, mode {report['mode']}{passed}"
    if prices := report["prices"]:
        yield f"Using {prices_phrase(prices)}"
    if review := report["lastReview"]:
        began = (
            f"began {age(review['beganAt'], now)} ago" if review["beganAt"] else "is yet to come"
        )
        failure = review["error"] and f", and a later one failed: {review['error']}"
        yield f"The cluster is large, so reviews plan its removals. The last {began}{failure}"


def _pool_cells(pool: PoolReport) -> list[Cell]:
    shares = map(percent, pool["utilisation"].values())
    return [pool["name"], str(pool["nodes"]), *shares, f"{pool['hourlyCost']:.3f}"]


def _cap_cells(cap: CapReport) -> list[Cell]:
    surge = cap.get("surge", 0)
    style = "yellow" if cap["used"] >= cap["limit"] - surge else ""
    limit = f"{cap['limit']:g}" + (f" ({surge} for surge)" if surge else "")
    return [plain(cap["name"], style), f"{cap['used']:g}", limit]


def _node_row(node: ClaimReport, now: datetime) -> Row:
    is_not_ready = node["state"] is State.READY and node["ready"] is False
    cells: list[Cell] = [
        node["name"],
        plain("NotReady", "red") if is_not_ready else node["state"],
        "-" if node["pods"] is None else str(node["pods"]),
        *(percent(utilisation([node], resource)) for resource in (CPU, MEMORY)),
        f"{node['hourlyCost']:.3f}",
        age(node["createdAt"], now),
    ]
    machine = f"{node['capacityType']} {node['instanceType']} in {node['zone']}"
    return Row(cells, f"{machine}, pool {node['pool']}")


def _node_remarks(report: StatusReport, now: datetime) -> Iterator[str]:
    for node in report["nodes"]:
        if leaving := node["leaving"]:
            waiting = leaving["waitingFor"] and f"; {leaving['waitingFor']}"
            yield f"{node['name']} is leaving ({leaving['reason']}): {leaving['message']}{waiting}"
        elif (delivery := node["delivery"]) and (delivery["deadline"] or delivery["trial"]):
            yield f"{node['name']} {delivery_phrase(delivery, now)}"


def _launch_remarks(report: StatusReport, now: datetime) -> Iterator[Cell]:
    for backoff in report["backoffs"]:
        rounds = counted(backoff["rounds"], "round")
        yield from paragraphs(
            [f"{rounds} of nodes failed {backoff['example']} ({backoff['cause']}):"]
        )
        yield from labelled("  Found", backoff["finding"], _LABEL_WIDTH)
        yield from labelled("  Do", backoff["remedy"], _LABEL_WIDTH)
        yield from labelled("  Next", next_launch(backoff, now), _LABEL_WIDTH)
    impaired = report["impairedZones"]  # these are among the problems
    suspects = [suspect for suspect in report["suspects"] if suspect["value"] not in impaired]
    for phrases in (suspect_phrases(suspects, now), shortage_phrases(report["shortages"], now)):
        yield from paragraphs(f"Avoiding {phrase}" for phrase in abridged(phrases))
    yield from paragraphs(
        f"Learned: {shortfall_phrase(shortfall)}" for shortfall in report["shortfalls"]
    )
