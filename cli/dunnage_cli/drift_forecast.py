"""Says which nodes a changed configuration replaces in the end, and what the cluster then costs.

A plan has only the first step of that. The figures are those of `dunnage savings`.
"""

from collections.abc import Iterator
from typing import NamedTuple, TypedDict

from dunnage.model.claims import Reason, State
from dunnage.model.ebs import HOURS_A_MONTH
from dunnage.model.situation import Situation
from dunnage.planning.removal.drift import drift
from dunnage_cli.claims import name_of
from dunnage_cli.plan_table import types_phrase
from dunnage_cli.savings.outlook import Outlook, outlook_of
from dunnage_cli.terminal import counted

_MOST_NAMED = 20


class RemovedReport(TypedDict):
    """A node that runs now, and that is gone once nothing more moves."""

    node: str
    reason: Reason


class ForecastReport(TypedDict):
    """The nodes that go in the end, and the cluster's cost in dollars an hour before and after."""

    removed: list[RemovedReport]
    hourlyCostNow: float
    hourlyCost: float


class Forecast(NamedTuple):
    """A forecast as programs read it, and in words."""

    report: ForecastReport
    notes: list[str]


def drifted_claims(situation: Situation) -> set[str]:
    """Returns the ids of the ready claims whose nodes have drifted."""
    nodes, pools = situation.cluster.node_of_instance, situation.config.pools
    return {
        claim.id
        for claim in situation.claims
        if claim.state is State.READY
        and claim.pool in pools
        and (node := nodes.get(claim.instance_id or ""))
        and drift(situation, claim, node, pools[claim.pool])
    }


def forecast(situation: Situation) -> Forecast:
    """Returns where the planner would bring the cluster, however long budgets make that take."""
    outlook = outlook_of(situation)
    report = ForecastReport(
        removed=removed_json(outlook),
        hourlyCostNow=round(outlook.now.hourly, 6),
        hourlyCost=round(outlook.steady.hourly, 6),
    )
    return Forecast(report, list(_notes(outlook, drifted_claims(situation))))


def removed_json(outlook: Outlook) -> list[RemovedReport]:
    """Returns the nodes that go, by name, each with its reason."""
    return [{"node": node, "reason": reason} for node, reason in outlook.removed.items()]


def _notes(outlook: Outlook, drifted: set[str]) -> Iterator[str]:
    removed, launched = list(outlook.removed), outlook.launched
    stuck = {name_of(claim): why for claim, why in outlook.kept().items() if claim.id in drifted}
    parts = [f"drift affects {counted(len(drifted), 'node')} in all"] if drifted else []
    if removed or launched:
        before, after = (costs.hourly * HOURS_A_MONTH for costs in (outlook.now, outlook.steady))
        instead = types_phrase(claim.instance_type for claim in launched)
        what = f"{len(removed):,}" if drifted else f"{counted(len(removed), 'node')} in the end"
        action = f"replacing {what} with {instead}" if removed else f"launching {instead}"
        parts.append(
            f"{action} would {'add' if after > before else 'save'} about "
            f"${abs(after - before):,.0f} a month, from ${before:,.0f} to ${after:,.0f}"
        )
    if stuck:
        parts.append(f"no cost is known for {len(stuck):,} that cannot be replaced yet")
    if parts:
        yield "; ".join(parts)
    if removed:
        more = f" and {len(removed) - _MOST_NAMED:,} more" if len(removed) > _MOST_NAMED else ""
        yield f"the nodes that go: {', '.join(removed[:_MOST_NAMED])}{more}"
    yield from (f"{node} stays: {why}" for node, why in list(stuck.items())[:_MOST_NAMED])
    if unpriced := len(outlook.now.claims) - len(outlook.now.by_claim):
        yield f"those costs leave out {counted(unpriced, 'node')} with no price"
