"""Renders the report of `dunnage explain` for people."""

from collections.abc import Iterator
from datetime import datetime

from dunnage.model.resources import CPU, MEMORY
from dunnage_cli.claims import ClaimReport, age, delivery_phrase, percent, utilisation
from dunnage_cli.explain.removal_rules import rule_fields
from dunnage_cli.explain.report import ExplainReport
from dunnage_cli.feedback import abridged, amounts, next_launch, shortfall_phrase, suspect_phrases
from dunnage_cli.shortages import shortage_phrases
from dunnage_cli.terminal import Cell, counted
from dunnage_cli.wrapping import labelled, wrapped

_Fields = Iterator[tuple[str, str]]  # each a label and its text
_LABEL_WIDTH = 12


def explain_lines(report: ExplainReport, now: datetime) -> Iterator[Cell]:
    """Yields the verdict, a labelled line for each fact behind it, and then the problems."""
    yield from wrapped(f"{report['kind']} {report['name']} {report['message']}", "bold")
    for label, text in _fields(report, now):
        yield from labelled(f"  {label}", text, _LABEL_WIDTH)
    for problem in report["problems"]:
        yield from wrapped(f"Problem: {problem}", "red", rest="  ")


def _fields(report: ExplainReport, now: datetime) -> _Fields:
    if requests := report.get("requests"):
        yield "Requests", amounts(requests)
    if report.get("refusedByScheduler"):
        yield "Refused", "kube-scheduler keeps refusing it, though it seems to fit a ready node"
    if objection := report.get("schedulerMessage"):
        yield "Scheduler", objection
    if node := report.get("node"):
        yield from _node_fields(node, now)
    if rules := report.get("removal"):
        yield from rule_fields(rules, now)
    for backoff in report.get("backoffs", ()):
        rounds = counted(backoff["rounds"], "round")
        yield "Failed", f"{rounds} of nodes ({backoff['cause']}): {backoff['finding']}"
        yield "Do", backoff["remedy"]
        yield "Next", next_launch(backoff, now)
    for phrase in abridged(suspect_phrases(report.get("suspects", ()), now)):
        yield "Avoiding", phrase
    for phrase in abridged(shortage_phrases(report.get("shortages", ()), now)):
        yield "Avoiding", phrase
    for shortfall in report.get("shortfalls", ()):
        yield "Learned", shortfall_phrase(shortfall)


def _node_fields(node: ClaimReport, now: datetime) -> _Fields:
    machine = f"{node['capacityType']} {node['instanceType']} in {node['zone']}"
    cost = f"${node['hourlyCost']:.3f} an hour"
    yield "Is", f"{machine} with {node['ephemeralGiB']}Gi, pool {node['pool']}, {cost}"
    yield "Bought", f"{age(node['createdAt'], now)} ago: {node['why']}"
    if node["ready"] is False:
        yield "Condition", "NotReady"
    if node["pods"] is not None:
        cpu, memory = (percent(utilisation([node], name)) for name in (CPU, MEMORY))
        yield "Holds", f"{counted(node['pods'], 'pod')}: {cpu} of cpu, {memory} of memory"
    if node["delivery"]:
        yield "Delivery", f"it {delivery_phrase(node['delivery'], now)}"
    if node["leaving"] and node["leaving"]["waitingFor"]:
        yield "Held up", node["leaving"]["waitingFor"]
