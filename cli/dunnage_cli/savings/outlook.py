"""Compares a cluster as it is with the steady state that the planner would bring it to."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from dunnage.model.claims import Claim, Reason, State
from dunnage.model.situation import Situation
from dunnage.planning.removal.blockers import movable
from dunnage.planning.removal.candidates import runs_to_completion
from dunnage_cli.claims import name_of
from dunnage_cli.savings.costs import Costs, costs_of, is_priced
from dunnage_cli.savings.effort import Effort
from dunnage_cli.savings.node_groups import NodeGroup, handed_over, node_groups
from dunnage_cli.savings.start import without_delays
from dunnage_cli.savings.steady import FIRST_WORK, Run, settle


@dataclass(frozen=True, slots=True)
class Outlook:
    """A cluster's nodes and cost now, and in the steady state."""

    start: Situation  # as it was read
    now: Costs
    steady: Costs
    run: Run
    groups_handed_over: Sequence[NodeGroup]
    groups_left: Sequence[NodeGroup]  # whose nodes stay as they are

    @property
    def other_claims(self) -> list[Claim]:
        """The claims that stand for the nodes of the groups that are left as they are."""
        return [claim for group in self.groups_left for claim in group.claims]

    @property
    def removed(self) -> dict[str, Reason]:
        """The reason for each node that runs now and is gone in the steady state, by name."""
        names = sorted(map(name_of, self.now.claims))
        return {name: self.run.removed[name] for name in names if name in self.run.removed}

    @property
    def launched(self) -> list[Claim]:
        """The nodes of the steady state that do not run now."""
        running = {claim.id for claim in self.now.claims}
        return [claim for claim in self.steady.claims if claim.id not in running]

    def kept(self) -> dict[Claim, str]:
        """Returns the nodes that run now and in the steady state too, each with the reason."""
        staying = {claim.id for claim in self.steady.claims}
        left = {claim.id: group for group in self.groups_left for claim in group.claims}
        return {
            claim: self._why_kept(claim, left.get(claim.id))
            for claim in sorted(self.now.claims, key=name_of)
            if claim.id in staying
        }

    def _why_kept(self, claim: Claim, group: NodeGroup | None) -> str:
        if not is_priced(claim):
            what = f"{claim.capacity_type} {claim.instance_type or 'node of no stated type'}"
            return f"there is no price for this {what} in {claim.zone or 'no stated zone'}"
        if group:
            if group.is_node_pool:
                return f"its pool, {group.pool.name}, is not in the input"
            return f"it belongs to {group.pool.name}, and Dunnage removes only its pools' nodes"
        pods = movable(self.run.situation.cluster.pods_on(name_of(claim)))
        why = self.run.kept_because.get(name_of(claim), "no cheaper place was found for its pods")
        only_jobs = bool(pods) and all(map(runs_to_completion, pods))
        return f"it runs only jobs, and {why}" if only_jobs else why


def outlook_of(
    situation: Situation, on_progress: Callable[[float], None] = lambda share: None
) -> Outlook:
    """Returns where the planner would bring a cluster, if its pods stayed as they are.

    If no pool has a node yet, the pools take over from the node groups, and where there is no pool
    one is assumed for each group.
    """
    nodes = [replace(n, instance_id=n.instance_id or n.name) for n in situation.cluster.nodes]
    start = replace(situation, cluster=replace(situation.cluster, nodes=tuple(nodes)))
    groups = node_groups(start)
    handed, left = ([], groups) if _running(start.claims) else (groups, [])
    situation = handed_over(start, handed, assume=not start.config.pools) if handed else start
    others = [claim for group in left for claim in group.claims]
    now = costs_of(situation, _running(situation.claims), others)
    # The work to come is not known, so the share nears 1 and never reaches it.
    effort = Effort(lambda spent: on_progress(spent / (spent + FIRST_WORK)))
    run = settle(without_delays(with_unpriced_frozen(situation, now.claims)), effort)
    steady = costs_of(run.situation, run.situation.claims, others)
    return Outlook(start, now, steady, run, handed, left)


def with_unpriced_frozen(situation: Situation, claims: Collection[Claim]) -> Situation:
    """Returns the situation in which no node without a price is removed or receives a pod.

    Either would count its cost as 0.
    """
    unpriced = {claim.instance_id for claim in claims if not is_priced(claim)}
    nodes = (
        replace(node, protected=True, cordoned=True) if node.instance_id in unpriced else node
        for node in situation.cluster.nodes
    )
    frozen = (
        replace(claim, launched_at=situation.now, state=State.READY, leaving=None, notice=None)
        if claim.instance_id in unpriced
        else claim
        for claim in situation.claims
    )
    cluster = replace(situation.cluster, nodes=tuple(nodes))
    return replace(situation, cluster=cluster, claims=tuple(frozen))


def _running(claims: Collection[Claim]) -> list[Claim]:
    return [claim for claim in claims if claim.instance_id and claim.state is not State.GONE]
