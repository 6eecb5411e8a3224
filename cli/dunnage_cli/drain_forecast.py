"""Says what `dunnage drain` would do: where each pod would go, and at what cost."""

from collections.abc import Iterator, Sequence

from dunnage.model.claims import Claim, State
from dunnage.model.plan import Plan
from dunnage.model.pods import Pod
from dunnage.model.situation import Situation
from dunnage.planning.provisioning import Provisioner
from dunnage.planning.removal.blockers import movable
from dunnage_cli.claims import name_of
from dunnage_cli.terminal import Cell, counted
from dunnage_cli.wrapping import paragraphs, wrapped


def forecast_lines(situation: Situation, claims: Sequence[Claim]) -> Iterator[Cell]:
    """Yields the forecast for draining these nodes together."""
    ready = {claim.node: claim for claim in claims if claim.node and claim.state is State.READY}
    plan = Provisioner(situation).what_if(list(ready))
    places = _places(plan)
    for claim in claims:
        yield from paragraphs([f"{name_of(claim)} {_fate(situation, claim)}"])
        for pod in (
            movable(situation.cluster.pods_on(name_of(claim))) if claim.node in ready else ()
        ):
            place = places.get(pod.key, "gets no node")
            text = "; ".join([f"{pod.key} {place}", *_cautions(situation, pod)])
            yield from wrapped(text, first="  ", rest="    ")
    saved = sum(claim.hourly_cost for claim in ready.values())
    summary = (
        f"This would remove {counted(len(ready), 'node')} (${saved:.3f} an hour) and launch "
        f"{len(plan.launches):,} (${plan.hourly_cost:.3f}). Nothing was changed."
    )
    yield from wrapped(summary)


def _fate(situation: Situation, claim: Claim) -> str:
    if claim.leaving:
        return f"is already leaving: {claim.leaving.message}"
    node = situation.cluster.node_of_instance.get(claim.instance_id or "")
    if situation.pauses.stops_removals(claim.pool):
        return f"would be drained once removals are resumed for pool {claim.pool}"
    if claim.state is not State.READY:
        return "would be drained once it is ready"
    if node and node.protected:
        return "would be drained once its do-not-disrupt annotation is removed"
    return "would be drained and terminated"


def _places(plan: Plan) -> dict[str, str]:
    """Returns where each pod would go, by its key."""
    places = {placed.pod.key: f"fits {placed.node}" for placed in plan.placed}
    for launch in plan.launches:
        machine = f"{launch.capacity_type} {launch.planned.instance_type.name} in {launch.zone}"
        places |= dict.fromkeys((pod.key for pod in launch.pods), f"gets a new {machine}")
    for unplaced in plan.unplaced:
        places[unplaced.pod.key] = f"gets no node ({unplaced.cause}): {unplaced.message}"
    return places


def _cautions(situation: Situation, pod: Pod) -> Iterator[str]:
    if not pod.owner_kind:
        yield "it has no controller, so nothing would recreate it"
    if pod.is_protected(situation.now):
        yield "its do-not-disrupt annotation would hold up the drain"
    for budget in situation.cluster.budgets:
        if budget.allowed <= 0 and budget.covers(pod):
            yield f"PodDisruptionBudget {budget.key} allows no eviction now"
