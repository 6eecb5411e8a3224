"""Renders the simulated cluster's objects for the sandbox's `kubectl get`."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from dunnage.kube.transport import Json
from dunnage.model.labels import INSTANCE_TYPE, ZONE
from dunnage_cli.claims import age
from dunnage_cli.narrow_table import Row, narrow_table
from dunnage_cli.terminal import Cell
from dunnage_sandbox.cluster import reading
from dunnage_sandbox.cluster.store import key_of

_MOST_EVENTS = 20


def listing(objects: Sequence[Json], now: datetime) -> Iterator[Cell]:
    """Yields a table of objects of one kind. Of events, it has only the latest."""
    if not objects:
        yield "No resources found."
        return
    headings, row = {
        "Pod": ("NAME STATUS NODE", _pod),
        "Node": ("NAME STATUS TYPE ZONE", _node),
        "Event": ("OBJECT TYPE REASON", _event),
        "PodDisruptionBudget": ("NAME >ALLOWED", _budget),
    }.get(objects[0]["kind"], ("NAME >REPLICAS", _other))
    shown = objects[-_MOST_EVENTS:] if row is _event else objects
    if len(shown) < len(objects):
        yield f"The last {len(shown)} of {len(objects):,} events:"
    rows = [
        Row([*cells, age(one["metadata"]["creationTimestamp"], now)], detail)
        for one, (cells, detail) in zip(shown, map(row, shown), strict=True)
    ]
    yield from narrow_table([*headings.split(), ">AGE"], rows)


def _pod(pod: Json) -> Row:
    status = "Terminating" if reading.is_terminating(pod) else pod["status"]["phase"]
    return Row([key_of(pod), status, reading.node_of(pod) or "-"])


def _node(node: Json) -> Row:
    labels, taints = reading.labels_of(node), reading.taints_of(node)
    status = "Ready" if reading.has_condition(node, "Ready") else "NotReady"
    cells = [key_of(node), status, labels.get(INSTANCE_TYPE, "-"), labels.get(ZONE, "-")]
    marks = [f"{taint['key']}:{taint['effect']}" for taint in taints]
    return Row(cells, ", ".join(["cordoned"] * bool(node["spec"].get("unschedulable")) + marks))


def _event(event: Json) -> Row:
    about = event["involvedObject"]
    cells = [f"{about['kind'].lower()}/{about['name']}", event["type"], event["reason"]]
    return Row(cells, event["message"])


def _budget(budget: Json) -> Row:
    return Row([key_of(budget), str(budget["status"].get("disruptionsAllowed", "-"))])


def _other(api_object: Json) -> Row:
    return Row([key_of(api_object), str(api_object["spec"].get("replicas", "-"))])
