"""A plan of removals in the making. Each move is tried against what the earlier ones left."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from dunnage.model.caps import Cap, summed
from dunnage.model.claims import ARRIVING, Reason
from dunnage.model.plan import Launch, Plan, Removal
from dunnage.model.pods import FOREVER, Pod
from dunnage.model.situation import Situation
from dunnage.planning.provisioning import Provisioner
from dunnage.planning.removal.blockers import blocker, movable
from dunnage.planning.removal.budgets import next_easing
from dunnage.planning.removal.candidates import Candidate, find_candidates, outage
from dunnage.planning.removal.disruption_budgets import DisruptionBudgets

NEW_FOR = timedelta(minutes=10)
MOST_NOTES = 10
NAMES_IN_A_NOTE = 3


@dataclass(frozen=True, slots=True)
class Command:
    """Nodes that go together, and where their pods go."""

    leaving: tuple[Candidate, ...]
    plan: Plan = field(default_factory=Plan)


class RemovalState:
    def __init__(
        self,
        situation: Situation,
        provisioner: Provisioner,
        provisioned: Plan,
        keep_going: Callable[[], bool],
    ) -> None:
        self.situation = situation
        self.provisioned = provisioned
        self.keep_going = keep_going
        self.budgets = DisruptionBudgets(situation)
        self.launches: list[Launch] = []
        self.removals: dict[str, Removal] = {}  # by node
        self.kept_because: dict[str, str] = {}  # why a node stays
        self.candidates = {one.name: one for one in find_candidates(situation)}
        self._outage = outage(situation)
        starting = {claim.node for claim in situation.claims if claim.state in ARRIVING}
        self._ready = {node.name for node in situation.cluster.nodes if node.ready} - starting
        # The pods of a deleted Node linger for about a minute, and only then are made anew.
        known = {None, *(node.name for node in situation.cluster.nodes if not node.deleting)}
        self._has_strays = bool(movable(p for p in situation.cluster.pods if p.node not in known))
        self._provisioner = provisioner
        self._unassumed: list[Command] = []
        self._reserved = summed(launch.charges for launch in provisioned.launches)
        self._awaited = {placement.node for placement in provisioned.placed} | {
            waited for c in situation.claims if c.leaving for waited in c.leaving.waits_for
        }
        self._noted: dict[str, list[str]] = defaultdict(list)  # verdict: nodes
        self._review_at: datetime | None = None

    @property
    def staying(self) -> list[Candidate]:
        return [one for one in self.candidates.values() if one.name not in self.removals]

    @property
    def provisioner(self) -> Provisioner:
        """One for which the moves so far have happened. Most passes never need it."""
        for command in self._unassumed:
            names = [one.name for one in command.leaving]
            self._provisioner = self._provisioner.after(names, command.plan)
        self._unassumed.clear()
        return self._provisioner

    def what_if(
        self, leaving: Sequence[Candidate], *, free_slots: bool = False, pods: Sequence[Pod] = ()
    ) -> Plan:
        names = [one.name for one in leaving]
        return self.provisioner.what_if(names, free_slots=free_slots, pods=pods)

    def is_ready(self, node: str) -> bool:
        return node in self._ready

    def room(self, cap: Cap) -> int | None:
        """What is left on a counter after every launch planned so far."""
        room = self.situation.room(cap)
        return None if room is None else max(0, room - self._reserved.get(cap, 0))

    def pool_wide_blocker(self, candidate: Candidate) -> str:
        """Why nothing but a notice may remove the node; empty when something may."""
        pool = candidate.pool.name
        if self.situation.pauses.stops_removals(pool):
            return f"removals are paused for pool {pool}"
        if pool not in self.situation.config.pools:
            return f"pool {pool} is not in the configuration"
        return self._outage

    def spared_blocker(self, candidate: Candidate) -> str:
        until = candidate.claim.spared_until
        if until is None or until <= self.situation.now:
            return ""
        self.review_again_at(until)
        return f"a drain of it was called off, which spares it until {until:%H:%M %Z}"

    def removal_blocker(
        self, candidate: Candidate, reason: Reason, budgets: DisruptionBudgets | None = None
    ) -> str:
        """Why the node may not go by choice, wherever its pods would go; empty when it may."""
        budgets = budgets or self.budgets
        now = self.situation.now
        if why := self.pool_wide_blocker(candidate) or self.spared_blocker(candidate):
            return why
        if not self._awaited.isdisjoint((candidate.name, candidate.claim.id)):
            return "pods are on their way to it"
        if self._has_strays and now < candidate.launched_at + NEW_FOR:
            return "it may have been bought for the pods of a node that has just gone"
        if why := budgets.pool_blocker(candidate, reason):
            self.review_again_at(next_easing(candidate.pool, reason, now))
            return why
        if _outlasts_blockers(candidate, reason):
            return ""
        if why := blocker(candidate.node, candidate.pods, budgets.pod_budgets(candidate), now):
            for pod in candidate.pods:
                self.review_again_at(pod.protected_until)
        return why

    def accept(self, command: Command, reason: Reason, message: str) -> None:
        names = tuple(one.name for one in command.leaving)
        for one in command.leaving:
            self.removals[one.name] = Removal(
                one.name, one.claim.id, reason, message, one.claim.hourly_cost
            )
            self.budgets.spend(one)
        # kube-scheduler may send any of the pods to any of the new nodes, so all wait for all.
        self.launches += [
            replace(launch, replaces=names, why=f"replaces {_listed(names)}: {message}")
            for launch in command.plan.launches
        ]
        self._reserved = summed([self._reserved, *(one.charges for one in command.plan.launches)])
        self._awaited.update(placement.node for placement in command.plan.placed)
        self._unassumed.append(command)

    def keep(self, candidate: Candidate, why: str, *, although: str = "") -> None:
        """Records why a node stays. With a cause for it to go, that is worth a note."""
        verdict = f"{although}, but {why}" if although else why
        if candidate.name not in self.kept_because:
            self.kept_because[candidate.name] = verdict
            if although:
                self._noted[verdict].append(candidate.name)

    def review_again_at(self, when: datetime | None) -> None:
        if when and self.situation.now < when < (self._review_at or FOREVER):
            self._review_at = when

    def plan(self) -> Plan:
        notes = [
            f"Keeping {_listed(kept)}: {verdict}"
            for verdict, names in self._noted.items()
            if (kept := [name for name in names if name not in self.removals])
        ]
        if len(notes) > MOST_NOTES:
            notes[MOST_NOTES:] = [f"Keeping others for {len(notes) - MOST_NOTES} more reasons"]
        halts = {self.pool_wide_blocker(one) for one in self.staying} - {""}
        return Plan(
            launches=tuple(self.launches),
            removals=tuple(self.removals.values()),
            notes=(*(f"Removals are held back: {why}" for why in sorted(halts)), *notes),
            review_at=self._review_at,
        )


def _outlasts_blockers(candidate: Candidate, reason: Reason) -> bool:
    """`terminationGracePeriod` promises that the node goes in the end, whatever its pods say.
    As in Karpenter, an annotation on the node itself still stops drift."""
    return candidate.pool.termination_grace is not None and (
        reason is Reason.EXPIRED or (reason is Reason.DRIFTED and not candidate.node.protected)
    )


def _listed(names: Sequence[str]) -> str:
    more = len(names) - NAMES_IN_A_NOTE
    return ", ".join(names[:NAMES_IN_A_NOTE]) + (f" and {more} more" if more > 0 else "")
