"""One try at a place for some pods: seats first, then new nodes, then reasons for the rest."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from dunnage.model.backoff import static_workload
from dunnage.model.labels import POOL, ZONE
from dunnage.model.plan import Obstacle, Placement, Plan, Unplaced
from dunnage.model.pods import Pod
from dunnage.planning.provisioning.context import PlanningContext
from dunnage.planning.provisioning.existing.assignment import ExistingNodeAssignment
from dunnage.planning.provisioning.existing.nodes import ExistingNode
from dunnage.planning.provisioning.explain import Obstacles, Verdict, backing_off
from dunnage.planning.provisioning.launches import launches_of
from dunnage.planning.provisioning.limits.admission import CapAdmission
from dunnage.planning.provisioning.limits.headroom import CapHeadroom
from dunnage.planning.provisioning.limits.rounds import CappedPacking, pack_within_caps
from dunnage.planning.provisioning.offerings.bitsets import Bits, union
from dunnage.planning.provisioning.offerings.compatibility import Compatibility
from dunnage.planning.provisioning.packing.bins import Bin
from dunnage.planning.provisioning.packing.lower_bound import lower_bound
from dunnage.planning.provisioning.pod_groups import Kinds, PodBatch, PodGroup, groups_of
from dunnage.planning.provisioning.topology.counts import Topology
from dunnage.planning.provisioning.topology.domains import Domains
from dunnage.planning.provisioning.topology.recheck import held_back
from dunnage.planning.provisioning.treatment import Classifier


@dataclass(frozen=True, slots=True)
class SolveRequest:
    kinds: Kinds
    replicas: Sequence[str]  # a static pool's name for each node that it lacks
    hosts: Sequence[ExistingNode]
    allowance: Callable[[], CapHeadroom]
    by_choice: bool  # the pods run now, and would be moved
    avoid: frozenset[str] = frozenset()  # the names of nodes that may not receive pods


class Solver:
    def __init__(
        self, survey: PlanningContext, request: SolveRequest, *, preferences: bool
    ) -> None:
        self.keeps_preferences = False  # whether `plan` held pods to preferences that are met today
        self._survey, self._request = survey, request
        demand = ((shape, matches) for shape, matches, _ in request.kinds)
        self._topology = Topology(demand, request.hosts, survey.census, preferences=preferences)
        self._seating = ExistingNodeAssignment(
            request.hosts, self._topology, by_choice=request.by_choice, avoid=request.avoid
        )
        self._trials: dict[str, bool] = {}  # by workload whose trial is due: whether it was bought

    def plan(self, names: Iterator[str]) -> Plan:
        survey, request, seating = self._survey, self._request, self._seating
        sizes = survey.situation.cluster.image_sizes
        groups = list(
            groups_of(request.kinds, self._topology, survey.axes, sizes, self._classifier())
        )
        self.keeps_preferences = any(group.treatment.keeps_preferences for group in groups)
        lots = seating.seat(groups, Domains(groups, lambda: self._shop))
        placed = tuple(Placement(pod, host.name) for pod, host in seating.seated)
        if not (lots or seating.stuck or request.replicas):
            return Plan(placed=placed)

        in_full = [lot for lot in lots if not lot.group.treatment.is_backed_off]
        purchase = pack_within_caps(in_full, self._replicas, self._shop, self._checkout)
        self._add_trials(purchase, [lot for lot in lots if lot.group.treatment.is_backed_off])
        bins, left = _hand_out(purchase)
        refused = self._withdraw(bins, purchase.checkout) if seating.journal else []
        unseated = {id(pod) for pod, _ in refused}
        placed = tuple(seat for seat in placed if id(seat.pod) not in unseated)
        obstacles = Obstacles(self._shop, purchase.checkout)
        unplaced = tuple(self._unplaced(obstacles, left, refused))
        return Plan(
            launches=tuple(launches_of(bins, purchase.checkout, names)),
            placed=placed,
            unplaced=unplaced,
            lower_bound=0.0 if request.by_choice else lower_bound(list(bins), self._shop),
            notes=tuple(self._missing_replicas(bins)),
        )

    def _classifier(self) -> Classifier | None:
        request = self._request
        reserved_for = (workload for host in request.hosts for workload in host.reserved_for)
        keeps = request.by_choice and self._topology.preferences
        moving = (pod for pods in request.kinds.values() for pod in pods) if keeps else ()
        return self._survey.treatments.classifier(reserved_for, moving=moving)

    def _add_trials(self, purchase: CappedPacking, backed_off: Sequence[PodBatch]) -> None:
        """Buys one node for each backed-off workload whose trial is due, from what others left."""
        by_workload = defaultdict(list)
        for lot in backed_off:
            purchase.left[lot] = len(lot.pods)
            by_workload[lot.group.treatment.workload].append(lot)
        for pool in dict.fromkeys(self._request.replicas):
            if self._is_backed_off(pool) and self._is_trial_due(workload := static_workload(pool)):
                self._trials[workload] = purchase.add_replica(self._replica_offers(pool))
        for workload, lots in by_workload.items():
            if self._is_trial_due(workload):
                self._trials[workload] = purchase.add_trial(lots)

    def _is_trial_due(self, workload: str) -> bool:
        situation = self._survey.situation
        trial_at = situation.supply.trials.get(workload)
        return not self._request.by_choice and trial_at is not None and trial_at <= situation.now

    def _is_backed_off(self, static_pool: str) -> bool:
        backoff = self._survey.situation.supply.backoffs.get(static_workload(static_pool))
        return backoff is not None and backoff.is_in_force

    def _backing_off(self, workload: str) -> str | None:
        """Returns the back-off's message, or None if a trial is due and something else stops it."""
        if self._trials.get(workload) is False:
            return None
        return backing_off(
            self._survey.situation, workload, is_trial_planned=workload in self._trials
        )

    def _held_by_backoff(self, obstacles: Obstacles, group: PodGroup) -> Verdict | None:
        if not group.treatment.is_backed_off or obstacles.unservable(group):
            return None
        message = self._backing_off(group.treatment.workload)
        return None if message is None else (Obstacle.BACKING_OFF, message)

    @cached_property
    def _replicas(self) -> list[Bits]:
        pools = self._request.replicas
        return [self._replica_offers(pool) for pool in pools if not self._is_backed_off(pool)]

    def _replica_offers(self, pool: str) -> Bits:
        menu = self._survey.menu
        bits = menu.by_value(POOL).get(pool, 0)
        return bits & ~(menu.accelerated | menu.metal) or bits

    @cached_property
    def _shop(self) -> Compatibility:
        allowance = self._request.allowance()
        return Compatibility(allowance, self._topology, self._survey.census, union(self._replicas))

    def _checkout(self) -> CapAdmission:
        zones = Counter(host.labels.get(ZONE, "") for host in self._request.hosts)
        return CapAdmission(self._request.allowance(), self._survey.options, zones)

    def _withdraw(
        self, bins: dict[Bin, list[Pod]], checkout: CapAdmission
    ) -> list[tuple[Pod, PodGroup]]:
        """Takes out the pods that kube-scheduler would hold back, and cuts their bins down."""
        offer_of = {id(pod): one.ticket.offer for one in bins if one.ticket for pod in bins[one]}
        refused = list(held_back(self._seating.journal, offer_of, self._topology, self._shop.menu))
        gone = {id(pod) for pod, _ in refused}
        for one, pods in list(bins.items()) if gone else ():
            lots = (lot for lot, count in one.lots.items() for _ in range(count))
            kept = [(lot, pod) for lot, pod in zip(lots, pods, strict=True) if id(pod) not in gone]
            if len(kept) == len(pods):
                continue
            ticket = checkout.release(one)
            del bins[one]
            if kept or one.replica:
                smaller = one.holding(Counter(lot for lot, _ in kept))
                checkout.refresh()
                if not checkout.admit(smaller):
                    checkout.grant(smaller, ticket)
                bins[smaller] = [pod for _, pod in kept]
        return refused

    def _unplaced(
        self,
        obstacles: Obstacles,
        left: dict[PodBatch, list[Pod]],
        refused: Sequence[tuple[Pod, PodGroup]],
    ) -> Iterator[Unplaced]:
        verdicts: dict[object, Verdict] = {}  # by tally, for the pods that wait on these
        for lot, pods in left.items():
            verdict = self._held_by_backoff(obstacles, lot.group) or obstacles.explain(
                lot.group, lot.offers
            )
            verdicts |= dict.fromkeys(lot.group.ties.tallies, verdict)
            yield from (Unplaced(pod, *verdict) for pod in pods)
        stuck = [(pod, group) for group, pods in self._seating.stuck.items() for pod in pods]
        for pod, group in [*refused, *stuck]:
            if group not in verdicts:
                causes = (verdicts[r.tally] for r in group.ties.rules if r.tally in verdicts)
                verdict = next(causes, None) or obstacles.stuck(group)
                if verdict[0] is not Obstacle.NO_MATCHING_POOL:
                    verdict = self._held_by_backoff(obstacles, group) or verdict
                verdicts[group] = verdict
            yield Unplaced(pod, *verdicts[group])

    def _missing_replicas(self, bins: dict[Bin, list[Pod]]) -> Iterator[str]:
        offers = self._survey.menu.offers
        bought = (offers[b.ticket.offer].market.pool.name for b in bins if b.replica and b.ticket)
        for pool, count in (Counter(self._request.replicas) - Counter(bought)).items():
            lack = f"Static pool {pool} lacks {count} of its replicas"
            why = self._is_backed_off(pool) and self._backing_off(static_workload(pool))
            yield f"{lack}, since {why}" if why else f"{lack}, which cannot be launched now"


def _hand_out(purchase: CappedPacking) -> tuple[dict[Bin, list[Pod]], dict[PodBatch, list[Pod]]]:
    """Names the pods of each bin. Those that are left over are the youngest."""
    queues = {lot: iter(lot.pods) for lot in purchase.left}
    bins = {
        one: [next(queues[lot]) for lot, count in one.lots.items() for _ in range(count)]
        for one in purchase.bins
    }
    return bins, {lot: list(queues[lot]) for lot, count in purchase.left.items() if count}
