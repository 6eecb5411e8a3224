"""Holds a plan of removals while it is made. Each command is tried against what others left."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property

from dunnage.model.caps import Cap, Charges, summed
from dunnage.model.claims import Claim, Reason
from dunnage.model.plan import Launch, Placement, Plan, Removal
from dunnage.model.pods import FOREVER, Pod
from dunnage.model.removal_policy import RemovalPolicy
from dunnage.model.situation import Situation
from dunnage.planning.provisioning import Provisioner
from dunnage.planning.removal.blockers import (
    annotation_blocker,
    incoming_blocker,
    movable,
    pod_blocker,
)
from dunnage.planning.removal.budgets import next_easing
from dunnage.planning.removal.buffer_room import buffer_blocker
from dunnage.planning.removal.candidates import Candidate, find_candidates
from dunnage.planning.removal.disruption_budgets import DisruptionBudgets
from dunnage.planning.removal.outage_guard import outage_by_pool
from dunnage.planning.removal.placeholders import bind_placeholders
from dunnage.planning.removal.prices import RemovalPrices
from dunnage.planning.removal.rebalance import OfferingsAtRisk
from dunnage.planning.removal.surge import surge_room

# A node this young may have been bought for pods that are about to be recreated.
NEW_FOR = timedelta(minutes=10)
MOST_NOTES = 10
NAMES_IN_A_NOTE = 3


@dataclass(frozen=True, slots=True)
class Command:
    """Nodes that are removed together, and the plan for their pods."""

    leaving: tuple[Candidate, ...]
    plan: Plan = field(default_factory=Plan)

    @property
    def claims(self) -> list[Claim]:
        """The claims of the nodes that it removes."""
        return [candidate.claim for candidate in self.leaving]


class _Simulation:
    """A provisioner that catches up with the accepted commands when it is needed."""

    def __init__(self, provisioner: Provisioner) -> None:
        self._provisioner = provisioner
        self._assumed = 0

    def after(self, commands: Sequence[Command]) -> Provisioner:
        for command in commands[self._assumed :]:
            self._provisioner = self._provisioner.after(_names(command.leaving), command.plan)
        self._assumed = len(commands)
        return self._provisioner


class RemovalState:
    """The commands accepted so far, what they have used up, and why other nodes stay."""

    def __init__(
        self,
        situation: Situation,
        provisioner: Provisioner,
        provisioned: Plan,
        keep_going: Callable[[], bool],
    ) -> None:
        situation, provisioner, provisioned, self._buffer_notes = bind_placeholders(
            situation, provisioner, provisioned
        )
        self.situation = situation
        self.provisioned = provisioned
        self.keep_going = keep_going
        self.budgets = DisruptionBudgets(situation)
        self.at_risk = OfferingsAtRisk(situation)
        self.prices = RemovalPrices(situation, provisioned.launches)
        self.launches: list[Launch] = []
        self.removals: dict[str, Removal] = {}  # by node
        self.kept_because: dict[str, str] = {}  # by node
        self.candidates = {candidate.name: candidate for candidate in find_candidates(situation)}
        cluster, claims = situation.cluster, situation.claims
        self._outages = outage_by_pool(situation)
        starting = {claim.node for claim in claims if claim.is_awaited}
        self._ready = {node.name for node in cluster.nodes if node.ready} - starting
        # The pods of a deleted Node linger for about a minute, and only then are recreated.
        known = {None, *(node.name for node in cluster.nodes if not node.deleting)}
        self._has_orphaned_pods = bool(
            movable(pod for pod in cluster.pods if pod.node not in known)
        )
        self._simulation = _Simulation(provisioner)
        self._commands: list[Command] = []
        self._reserved = summed(launch.charges for launch in provisioned.launches)
        # The names of nodes, and ids of claims, that pods are to move to.
        self._destinations = {placement.node for placement in provisioned.placed} | {
            claim_id for claim in claims if claim.leaving for claim_id in claim.leaving.waits_for
        }
        self._noted: dict[str, list[str]] = defaultdict(list)  # nodes, by why they stay
        self._review_at: datetime | None = None

    @property
    def staying(self) -> list[Candidate]:
        """The candidates that no accepted command removes."""
        candidates = self.candidates.values()
        return [candidate for candidate in candidates if candidate.name not in self.removals]

    @property
    def placements(self) -> list[Placement]:
        """Where the accepted commands put pods on nodes that exist."""
        return [
            placement
            for command in self._commands
            if command.leaving
            for placement in command.plan.placed
        ]

    @property
    def provisioner(self) -> Provisioner:
        """A provisioner that assumes the accepted commands."""
        return self._simulation.after(self._commands)

    def what_if(
        self,
        leaving: Sequence[Candidate],
        *,
        free_slots: bool = False,
        pods: Sequence[Pod] = (),
        avoid: Collection[str] = (),
        reason: Reason = Reason.UNDERUTILIZED,
    ) -> Plan:
        """Returns where the pods of these nodes, and then `pods`, would go.

        With `free_slots`, the nodes' own shares of the caps may be spent. The nodes named in
        `avoid` receive no pods. Offerings at risk are left out if the reason's policy says so.
        """
        names = _names(leaving)
        surge = None if free_slots else self.surge_for(leaving)
        plan = self.provisioner.what_if(
            names, free_slots=free_slots, pods=pods, avoid=avoid, extra_room=surge
        )
        is_at_risk = any(self.at_risk.covers(launch, launch.planned) for launch in plan.launches)
        if not is_at_risk or leaving[0].policy(reason).may_use_suspects:
            return plan
        provisioner = self._simulation_without_risk.after(self._commands)
        return provisioner.what_if(
            names, free_slots=free_slots, pods=pods, avoid=avoid, extra_room=surge
        )

    @cached_property
    def _simulation_without_risk(self) -> _Simulation:
        return _Simulation(Provisioner(self.at_risk.left_out_of(self.situation)))

    def is_ready(self, node: str) -> bool:
        """Returns whether the node of this name is ready, and not awaited by other pods."""
        return node in self._ready

    def room(self, cap: Cap) -> int | None:
        """Returns what is left on a counter after every launch so far, or None if it has no cap."""
        room = self.situation.room(cap)
        return None if room is None else max(0, room - self._reserved.get(cap, 0))

    def surge_for(self, leaving: Sequence[Candidate]) -> Charges:
        """Returns what `limits.surge` adds to the caps for the replacements of these nodes."""
        return surge_room(self.situation, [node.claim for node in leaving], self._reserved)

    def pool_wide_blocker(self, candidate: Candidate) -> str:
        """Returns the pause or the outage that keeps every node of the candidate's pool, or ""."""
        return self._pause_blocker(candidate) or self._outages.get(candidate.pool.name, "")

    def _pause_blocker(self, candidate: Candidate) -> str:
        pool = candidate.pool.name
        is_paused = self.situation.pauses.stops_removals(pool)
        return f"removals are paused for pool {pool}" if is_paused else ""

    def spared_blocker(self, candidate: Candidate) -> str:
        """Returns a message while the node is left alone after a drain was called off, or ""."""
        until = candidate.claim.spared_until
        if until is None or until <= self.situation.now:
            return ""
        self.review_again_at(until)
        return f"a drain of it was called off, which spares it until {until:%H:%M %Z}"

    def removal_blocker(
        self, candidate: Candidate, reason: Reason, budgets: DisruptionBudgets | None = None
    ) -> str:
        """Returns why the reason's policy keeps the node, wherever its pods would go, or "".

        `budgets` stands in for the plan's own while a group of nodes is put together.
        """
        policy, budgets = candidate.policy(reason), budgets or self.budgets
        if why := policy.setting_blocker(self.situation.config.settings):
            return why
        if policy.is_ordered:
            why = self._pause_blocker(candidate)
        else:
            why = self.pool_wide_blocker(candidate) or self.spared_blocker(candidate)
        if not why and policy.is_voluntary:
            why = self._destination_blocker(candidate) or self._budget_blocker(
                candidate, reason, budgets
            )
        return (
            why
            or annotation_blocker(policy, candidate.pool, candidate.node)
            or self._pod_blocker(candidate, policy, budgets)
        )

    def _destination_blocker(self, candidate: Candidate) -> str:
        if not self._destinations.isdisjoint((candidate.name, candidate.claim.id)):
            return "pods are on their way to it"
        if self._has_orphaned_pods and self.situation.now < candidate.launched_at + NEW_FOR:
            return "it may have been bought for the pods of a node that has just gone"
        return ""

    def _budget_blocker(
        self, candidate: Candidate, reason: Reason, budgets: DisruptionBudgets
    ) -> str:
        if why := budgets.pool_blocker(candidate, reason):
            self.review_again_at(next_easing(candidate.pool, reason, self.situation.now))
        return why

    def _pod_blocker(
        self, candidate: Candidate, policy: RemovalPolicy, budgets: DisruptionBudgets
    ) -> str:
        pool, pod_budgets = candidate.pool, budgets.pod_budgets(candidate)
        if why := pod_blocker(policy, pool, candidate.pods, pod_budgets, self.situation.now):
            for pod in candidate.pods:
                self.review_again_at(pod.protected_until)
        elif policy.pods.vetoes(pool):
            why = incoming_blocker(self.situation.cluster.incoming(candidate.name))
        return why

    def buffer_blocker(self, command: Command) -> str:
        """Returns a message if a buffer might lose room to this command and those before, or ""."""
        removed = {*self.removals, *_names(command.leaving)}
        plans = [accepted.plan for accepted in (*self._commands, command)]
        return buffer_blocker(self.situation, self.provisioned, removed, plans)

    def accept(
        self, command: Command, reason: Reason, message: str, skips: tuple[str, ...] = ()
    ) -> None:
        """Adds a command to the plan, and spends the budgets and the slots that it needs."""
        names = _names(command.leaving)
        for candidate in command.leaving:
            claim = candidate.claim
            self.removals[candidate.name] = Removal(
                candidate.name, claim.id, reason, message, claim.hourly_cost, skips
            )
            self.budgets.spend(candidate)
        # kube-scheduler may send any of the pods to any of the new nodes, so all wait for all.
        launches = command.plan.launches
        self.launches += [
            replace(launch, replaces=names, why=f"replaces {_listed(names)}: {message}")
            for launch in launches
        ]
        self._reserved = summed([self._reserved, *(launch.charges for launch in launches)])
        self._destinations.update(placement.node for placement in command.plan.placed)
        self.prices.accept(command.claims, launches)
        self._commands.append(command)

    def expect(self, pods: Sequence[Pod]) -> list[Pod]:
        """Sets room aside for pods that do not exist yet, and returns those that fit, as bound."""
        placed = self.provisioner.what_if((), pods=pods).placed
        self._commands.append(Command((), Plan(placed=placed)))
        return [replace(placement.pod, node=placement.node) for placement in placed]

    def keep(self, candidate: Candidate, why: str, *, although: str = "") -> None:
        """Records why a node stays. If `although` gives a cause for it to go, the plan says so."""
        explanation = f"{although}, but {why}" if although else why
        if candidate.name not in self.kept_because:
            self.kept_because[candidate.name] = explanation
            if although:
                self._noted[explanation].append(candidate.name)

    def review_again_at(self, when: datetime | None) -> None:
        """Asks for another plan no later than this, since waiting alone may allow a removal."""
        if when and self.situation.now < when < (self._review_at or FOREVER):
            self._review_at = when

    def plan(self) -> Plan:
        """Returns the accepted commands as a plan, with notes on the nodes that stay."""
        notes = [
            f"Keeping {_listed(kept)}: {explanation}"
            for explanation, names in self._noted.items()
            if (kept := [name for name in names if name not in self.removals])
        ]
        if len(notes) > MOST_NOTES:
            notes[MOST_NOTES:] = [f"Keeping others for {len(notes) - MOST_NOTES} more reasons"]
        pool_wide = set(map(self.pool_wide_blocker, self.staying)) - {""}
        held_back = (f"Removals are held back: {why}" for why in sorted(pool_wide))
        return Plan(
            launches=tuple(self.launches),
            placed=tuple(self.placements),
            removals=tuple(self.removals.values()),
            notes=(*self._buffer_notes, *held_back, *notes),
            review_at=self._review_at,
        )


def _names(candidates: Sequence[Candidate]) -> tuple[str, ...]:
    return tuple(candidate.name for candidate in candidates)


def _listed(names: Sequence[str]) -> str:
    more = len(names) - NAMES_IN_A_NOTE
    return ", ".join(names[:NAMES_IN_A_NOTE]) + (f" and {more} more" if more > 0 else "")
