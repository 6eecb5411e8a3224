"""Writes out what Karpenter assumes of a pool, and names what the pool will do differently."""

from collections.abc import Iterator
from copy import deepcopy

from dunnage.config.faults import Fault
from dunnage.config.parsing import dig
from dunnage.kube.rivals import rival_from
from dunnage.kube.transport import Json
from dunnage.model import labels
from dunnage_cli.importing.controller import Controller


def class_name_of(pool: Json) -> str | None:
    """Returns the name of the class that a raw pool refers to."""
    name: str | None = dig(pool, "spec", "template", "spec", "nodeClassRef", "name")
    return name


def with_capacity_types(pool: Json, *, uses_reservations: bool) -> Json:
    """Returns the pool with its capacity types named.

    Where a pool names none, Karpenter buys any, and so spot, while Dunnage buys on-demand.
    """
    template = pool["spec"]["template"]
    requirements = template["spec"].get("requirements") or []
    keys = {*(term["key"] for term in requirements), *(dig(template, "metadata", "labels") or ())}
    if labels.CAPACITY_TYPE in keys:
        return pool
    values = [labels.RESERVED] if uses_reservations else []
    values += [labels.SPOT, labels.ON_DEMAND]
    term = {"key": labels.CAPACITY_TYPE, "operator": "In", "values": values}
    pool = deepcopy(pool)
    pool["spec"]["template"]["spec"]["requirements"] = [*requirements, term]
    return pool


def pool_differences(pool: Json, controller: Controller) -> Iterator[Fault]:
    """Yields a warning for each field of a pool that Dunnage will act on otherwise."""
    spec = pool["spec"]
    if "replicas" in spec:
        beside = ", though Karpenter's StaticCapacity gate is off"
        if not controller.ignores("StaticCapacity"):
            beside = ", beside Karpenter's"
        cause = f"Dunnage launches this many nodes as soon as it is Active{beside}"
        yield Fault(cause, ("spec", "replicas"), warning=True)
    elif rival_from(pool, set()) is None:
        cause = "a limit of 0 will stop Dunnage too; put back the real one"
        yield Fault(cause, ("spec", "limits"), warning=True)
    if dig(spec, "template", "spec", "expireAfter") == "Never":
        return
    for index, budget in enumerate(dig(spec, "disruption", "budgets") or ()):
        if not budget.get("reasons") and not str(budget.get("nodes", "10%")).strip("0%"):
            cause = (
                "a budget of 0 stops expiry too, unlike Karpenter's; to let nodes expire, add "
                "reasons: [Empty, Underutilized, Drifted]"
            )
            yield Fault(cause, ("spec", "disruption", "budgets", index), warning=True)
