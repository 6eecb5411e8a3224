"""Makes one plan for some pods: existing nodes first, then new nodes, then reasons for the rest."""

from collections import Counter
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
from dunnage.planning.provisioning.existing.seats import move_destinations
from dunnage.planning.provisioning.explain import Obstacles, Verdict
from dunnage.planning.provisioning.launches import make_launches
from dunnage.planning.provisioning.limits.admission import CapAdmission
from dunnage.planning.provisioning.limits.headroom import CapHeadroom
from dunnage.planning.provisioning.limits.rounds import CappedPacking, pack_within_caps
from dunnage.planning.provisioning.limits.trials import Trials
from dunnage.planning.provisioning.offerings.bitsets import Bits, union
from dunnage.planning.provisioning.offerings.compatibility import Compatibility
from dunnage.planning.provisioning.packing.bins import Bin
from dunnage.planning.provisioning.packing.lower_bound import lower_bound
from dunnage.planning.provisioning.pod_groups import PodBatch, PodGroup, PodsByShape, groups_of
from dunnage.planning.provisioning.topology.companions import Companions, PlacedPod
from dunnage.planning.provisioning.topology.counts import Topology
from dunnage.planning.provisioning.topology.domains import Domains
from dunnage.planning.provisioning.topology.recheck import held_back
from dunnage.planning.provisioning.treatment import Classifier


@dataclass(frozen=True, slots=True)
class SolveRequest:
    """The pods and replicas to plan for, and the nodes and cap headroom that they may use."""

    pods: PodsByShape
    replicas: Sequence[str]  # a static pool's name for each node that it lacks
    nodes: Sequence[ExistingNode]
    new_headroom: Callable[[], CapHeadroom]
    by_choice: bool  # the pods run now, and would be moved
    avoid: frozenset[str] = frozenset()  # the names of nodes that may not receive pods


class Solver:
    """One attempt at a request, with the pods' preferences or without. It can be used only once."""

    def __init__(
        self,
        context: PlanningContext,
        request: SolveRequest,
        *,
        honour_preferences: bool,
        floors: bool = True,
    ) -> None:
        """With `floors`, a hostname spread is measured from the emptiest node that exists."""
        self.keeps_preferences = False  # whether `plan` held pods to preferences that are met today
        self._context, self._request = context, request
        demand = ((shape, matches) for shape, matches, _ in request.pods)
        settings = context.situation.config.settings
        self._honour_preferences = honour_preferences
        self._is_guided = settings.is_guided and not request.by_choice
        self._topology = Topology(
            demand,
            request.nodes,
            context.selector_index,
            honour_preferences=honour_preferences and not settings.ignores_preferences,
            in_any_order=self._is_guided,
            daemons=context.situation.cluster.daemons,
        )
        self._assignment = ExistingNodeAssignment(
            request.nodes,
            self._topology,
            by_choice=request.by_choice,
            floors=floors,
            avoid=request.avoid,
            ignore_preferences=settings.ignores_preferences,
            destinations={} if request.by_choice else move_destinations(context.situation),
        )
        self._trials = Trials(context.situation, may_launch=not request.by_choice)

    def plan(self, names: Iterator[str]) -> Plan:
        """Returns the plan, whose new nodes take their names from `names`."""
        context, request, assignment = self._context, self._request, self._assignment
        sizes = context.situation.cluster.image_sizes
        groups = list(
            groups_of(request.pods, self._topology, context.axes, sizes, self._classifier())
        )
        self.keeps_preferences = any(group.treatment.keeps_preferences for group in groups)
        batches = assignment.assign(groups, Domains(groups, lambda: self._compatibility))
        placed = tuple(Placement(pod, node.name) for pod, node in assignment.placements)
        if not (batches or assignment.unassigned or request.replicas):
            return Plan(placed=placed)
        if assignment.rests_on_floors and (batches or request.replicas):
            # A new node will be emptier than any that exists.
            return Solver(
                context, request, honour_preferences=self._honour_preferences, floors=False
            ).plan(names)

        packing = self._pack(batches)
        bins, remaining = _pods_of_bins(packing)
        rejected: list[tuple[Pod, PodGroup]] = []
        withdrawn: set[int] = set()
        order = assignment.placement_order
        companions = Companions(_grouped(*each) for each in (bins.items() if order else ()))
        order = companions.first_in(order)
        # A node that is left out takes its domain and its daemons along, which may affect others.
        while order and (refused := self._withdraw(order, bins, packing.admission, companions)):
            rejected += refused
            withdrawn.update(id(pod) for pod, _ in refused)
            order = [placement for placement in order if id(placement[0]) not in withdrawn]
        placed = tuple(placement for placement in placed if id(placement.pod) not in withdrawn)
        obstacles = Obstacles(self._compatibility, packing.admission)
        unplaced = tuple(self._unplaced(obstacles, remaining, rejected))
        return Plan(
            launches=tuple(make_launches(bins, packing.admission, names)),
            placed=placed,
            unplaced=unplaced,
            lower_bound=0.0 if request.by_choice else lower_bound(list(bins), self._compatibility),
            notes=tuple(self._missing_replicas(bins)),
            guidance_saving=0.0 if self._is_guided else packing.guidance_saving,
        )

    def _classifier(self) -> Classifier | None:
        """Returns the function that gives each pod's treatment, or None if none is special."""
        request = self._request
        reserved_for = (workload for node in request.nodes for workload in node.reserved_for)
        keeps_preferences = request.by_choice and self._honour_preferences
        moving = (
            (pod for pods in request.pods.values() for pod in pods) if keeps_preferences else ()
        )
        return self._context.treatments.classifier(
            reserved_for, moving=moving, is_guided=self._is_guided
        )

    def _pack(self, batches: Sequence[PodBatch]) -> CappedPacking:
        """Buys nodes for the batches and the static pools, and after those any trial nodes."""
        backed_off = [batch for batch in batches if batch.group.treatment.is_backed_off]
        others = [batch for batch in batches if not batch.group.treatment.is_backed_off]
        packing = pack_within_caps(others, self._replicas, self._compatibility, self._new_admission)
        pools = filter(self._trials.holds_back, dict.fromkeys(self._request.replicas))
        self._trials.buy(
            packing, backed_off, {pool: self._replica_offerings(pool) for pool in pools}
        )
        return packing

    def _held_by_backoff(self, obstacles: Obstacles, group: PodGroup) -> Verdict | None:
        """Returns the verdict for pods that only their back-off keeps from a node, or else None."""
        if not group.treatment.is_backed_off or obstacles.unservable(group):
            return None
        message = self._trials.message(group.treatment.workload)
        return None if message is None else (Obstacle.BACKING_OFF, message)

    @cached_property
    def _replicas(self) -> list[Bits]:
        """The offerings for each missing replica of the static pools that are not backed off."""
        pools = self._request.replicas
        return [
            self._replica_offerings(pool) for pool in pools if not self._trials.holds_back(pool)
        ]

    def _replica_offerings(self, pool: str) -> Bits:
        index = self._context.index
        offerings = index.by_value(POOL).get(pool, 0)
        return offerings & ~(index.accelerated | index.metal) or offerings

    @cached_property
    def _compatibility(self) -> Compatibility:
        headroom = self._request.new_headroom()
        return Compatibility(
            headroom, self._topology, self._context.selector_index, union(self._replicas)
        )

    def _new_admission(self) -> CapAdmission:
        zones = Counter(node.labels.get(ZONE, "") for node in self._request.nodes)
        return CapAdmission(self._request.new_headroom(), self._context.options, zones)

    def _withdraw(
        self,
        placement_order: Sequence[PlacedPod],
        bins: dict[Bin, list[Pod]],
        admission: CapAdmission,
        companions: Companions,
    ) -> list[tuple[Pod, PodGroup]]:
        """Removes and returns the pods that kube-scheduler would refuse, and shrinks their bins."""
        offering_of = {
            id(pod): bin_.grant.offering for bin_ in bins if bin_.grant for pod in bins[bin_]
        }
        compatibility = self._compatibility
        bought = (bin_.grant.offering for bin_ in bins if bin_.grant)
        daemons = (
            (offering, daemon)
            for offering in bought
            for daemon in compatibility.daemons.on(offering)
        )
        rejected = list(
            held_back(placement_order, offering_of, self._topology, compatibility.index, daemons)
        )
        rejected += companions.left_alone({id(pod) for pod, _ in rejected})
        withdrawn = {id(pod) for pod, _ in rejected}
        for bin_, pods in list(bins.items()) if withdrawn else ():
            kept = [
                (batch, pod)
                for batch, pod in zip(_batch_of_each(bin_), pods, strict=True)
                if id(pod) not in withdrawn
            ]
            if len(kept) == len(pods):
                continue
            grant = admission.release(bin_)
            del bins[bin_]
            if kept or bin_.replica:
                smaller = bin_.with_batches(Counter(batch for batch, _ in kept))
                admission.refresh()
                if not admission.admit(smaller):
                    admission.grant(smaller, grant)
                bins[smaller] = [pod for _, pod in kept]
        return rejected

    def _unplaced(
        self,
        obstacles: Obstacles,
        remaining: dict[PodBatch, list[Pod]],
        rejected: Sequence[tuple[Pod, PodGroup]],
    ) -> Iterator[Unplaced]:
        """Yields each pod without a place. One that waits on other pods is given their reason."""
        # By pod group, and by the topology groups that count it.
        verdicts: dict[object, Verdict] = {}
        for batch, pods in remaining.items():
            verdict = self._held_by_backoff(obstacles, batch.group) or obstacles.explain(
                batch.group, batch.offerings
            )
            verdicts |= dict.fromkeys(batch.group.constraints.domain_groups, verdict)
            yield from (Unplaced(pod, *verdict) for pod in pods)
        unassigned = [
            (pod, group) for group, pods in self._assignment.unassigned.items() for pod in pods
        ]
        for pod, group in [*rejected, *unassigned]:
            if group not in verdicts:
                causes = (
                    verdicts[rule.topology_group]
                    for rule in group.constraints.domain_rules
                    if rule.topology_group in verdicts
                )
                verdict = next(causes, None) or obstacles.without_domain(group)
                if verdict[0] is not Obstacle.NO_MATCHING_POOL:
                    verdict = self._held_by_backoff(obstacles, group) or verdict
                verdicts[group] = verdict
            yield Unplaced(pod, *verdicts[group])

    def _missing_replicas(self, bins: dict[Bin, list[Pod]]) -> Iterator[str]:
        """Yields a note for each static pool that is still short of replicas."""
        offerings = self._context.index.offerings
        bought = (
            offerings[bin_.grant.offering].target.pool.name
            for bin_ in bins
            if bin_.replica and bin_.grant
        )
        for pool, count in (Counter(self._request.replicas) - Counter(bought)).items():
            lack = f"Static pool {pool} lacks {count} of its replicas"
            why = self._trials.holds_back(pool) and self._trials.message(static_workload(pool))
            yield f"{lack}, since {why}" if why else f"{lack}, which cannot be launched now"


def _batch_of_each(bin_: Bin) -> Iterator[PodBatch]:
    """Yields the batch of each of a bin's pods, in the order that `_pods_of_bins` gives them."""
    return (batch for batch, count in bin_.batches.items() for _ in range(count))


def _grouped(bin_: Bin, pods: Sequence[Pod]) -> list[tuple[Pod, PodGroup]]:
    return [(pod, batch.group) for pod, batch in zip(pods, _batch_of_each(bin_), strict=True)]


def _pods_of_bins(packing: CappedPacking) -> tuple[dict[Bin, list[Pod]], dict[PodBatch, list[Pod]]]:
    """Returns the pods of each bin, and those left over, which are each batch's youngest."""
    queues = {batch: iter(batch.pods) for batch in packing.remaining}
    bins = {bin_: [next(queues[batch]) for batch in _batch_of_each(bin_)] for bin_ in packing.bins}
    return bins, {batch: list(queues[batch]) for batch, count in packing.remaining.items() if count}
