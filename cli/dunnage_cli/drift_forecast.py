"""Estimates where the replacement of all drifted nodes will end. A plan has only its first step."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from dunnage.model.claims import State
from dunnage.model.configuration import Pauses
from dunnage.model.ebs import HOURS_A_MONTH
from dunnage.model.plan import Plan
from dunnage.model.situation import Situation
from dunnage.planning.provisioning import Provisioner
from dunnage.planning.removal.drift import drift
from dunnage.planning.removal.planner import plan_removals
from dunnage_cli.plan_json import hourly_saving
from dunnage_cli.terminal import counted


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


def forecast(situation: Situation, drifted: Collection[str]) -> str:
    """Returns a note on what replaces these claims, and on the monthly cost once it has.

    It plans as though no budget or pause spread the replacements over time.
    """
    unpaced = _unpaced(situation)
    provisioner = Provisioner(unpaced)
    plan = plan_removals(unpaced, provisioner, provisioner.plan(), consolidate=False)
    removals = tuple(removal for removal in plan.removals if removal.claim in drifted)
    names = {removal.node for removal in removals}
    launches = tuple(launch for launch in plan.launches if names.intersection(launch.replaces))
    note = f"drift affects {counted(len(drifted), 'node')} in all"
    if removals:
        types = Counter(launch.planned.instance_type.name for launch in launches)
        instead = ", ".join(f"{count} x {name}" for name, count in types.items()) or "nothing"
        before = sum(claim.hourly_cost for claim in situation.claims) * HOURS_A_MONTH
        change = -hourly_saving(Plan(launches=launches, removals=removals)) * HOURS_A_MONTH
        note += (
            f"; replacing {len(removals):,} with {instead} would "
            f"{'add' if change > 0 else 'save'} about ${abs(change):,.0f} a month, "
            f"from ${before:,.0f} to ${before + change:,.0f}"
        )
    if unknown := len(drifted) - len(removals):
        note += f"; no cost is known for {unknown:,} that cannot be replaced yet"
    return note


def _unpaced(situation: Situation) -> Situation:
    """Returns the situation without the limits that only slow replacements down."""
    config, cluster = situation.config, situation.cluster
    pools = {name: replace(pool, budgets=()) for name, pool in config.pools.items()}
    # A PodDisruptionBudget that allows one eviction allows them all in the end.
    budgets = tuple(
        replace(budget, allowed=len(cluster.pods)) if budget.allowed > 0 else budget
        for budget in cluster.budgets
    )
    return replace(
        situation,
        config=replace(config, pools=pools),
        cluster=replace(cluster, budgets=budgets),
        pauses=Pauses(),
    )
