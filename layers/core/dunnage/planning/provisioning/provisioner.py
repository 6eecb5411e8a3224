"""Plans nodes for the pods that wait, and answers what would happen if some nodes went."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cache, cached_property
from itertools import count

from dunnage.collector import collector_paused
from dunnage.model.caps import Charges
from dunnage.model.claims import ARRIVING, Claim, State
from dunnage.model.plan import Launch, Obstacle, Plan, Unplaced
from dunnage.model.pods import Pod, PodShape
from dunnage.model.situation import Situation
from dunnage.planning.handover import left_to_karpenter
from dunnage.planning.notes import standing_notes
from dunnage.planning.provisioning.context import PlanningContext
from dunnage.planning.provisioning.exclusive_claims import waiting_for_claims
from dunnage.planning.provisioning.existing.daemons import crowded_out_daemons
from dunnage.planning.provisioning.existing.nodes import ExistingNode, existing_nodes, leaving_nodes
from dunnage.planning.provisioning.explain import left_to_others
from dunnage.planning.provisioning.limits.headroom import CapHeadroom
from dunnage.planning.provisioning.packing.problem import undominated
from dunnage.planning.provisioning.pod_groups import group_by_shape, has_preferences
from dunnage.planning.provisioning.solve import Solver, SolveRequest
from dunnage.planning.provisioning.vectors import STORAGE_AXIS
from dunnage.planning.spread_groups import spread_charges


class Provisioner:
    """Plans launches for one situation. It is pure: equal situations give equal plans."""

    def __init__(self, situation: Situation) -> None:
        self._situation = situation
        self._context = PlanningContext(situation)
        self._removed: frozenset[str] = frozenset()
        self._assumed: tuple[Plan, ...] = ()

    def plan(self) -> Plan:
        """Returns the plan for pending pods, pods of leaving nodes and missing static replicas."""
        return self._plan

    def what_if(
        self,
        without: Sequence[str],
        *,
        free_slots: bool = False,
        pods: Sequence[Pod] = (),
        avoid: Collection[str] = (),
        extra_room: Charges | None = None,
    ) -> Plan:
        """Returns where these nodes' pods, and then `pods`, would go once `plan` has happened.

        With `free_slots`, the nodes' own shares of the caps may be spent. The nodes named in
        `avoid` receive no pods, though their pods still count for topology rules. Places that keep
        a pod's preferences as they are met today are tried first. A backed-off workload gets no
        launch. `extra_room` is added to what the caps have left.
        """
        claims = [claim for name in without if (claim := self._claim_of.get(name))]
        removed, plans = self._removed.union(without), (self._plan, *self._assumed)
        missing = Counter(self._missing_replicas(removed, plans)) & Counter(
            claim.pool for claim in claims
        )
        return self._solve(
            self._displaced(without),
            pods,
            list(missing.elements()),
            [node for node in self._nodes_after_plan if node.node_name not in removed],
            plans,
            [extra_room or {}, *(claim.charges for claim in claims if free_slots)],
            frozenset(avoid),
            [claim for name in sorted(removed) if (claim := self._claim_of.get(name))],
        )

    def after(self, without: Sequence[str], plan: Plan) -> "Provisioner":
        """Returns a provisioner that assumes that a what-if's plan has been carried out.

        The removed nodes keep their shares of the caps, since they have yet to end.
        """
        nodes = self._nodes_after_plan
        assuming = copy(self)
        assuming._removed = self._removed.union(without)
        assuming._assumed = (*self._assumed, plan)
        assuming._nodes_after_plan = self._nodes_after(nodes, plan)
        return assuming

    def worth(self, shape: PodShape) -> float:
        """Estimates what one such pod costs, in dollars an hour, on nodes full of pods like it."""
        index, need = self._context.index, self._context.axes.need(shape)
        offerings = index.admitting(shape) & index.holding(need) & ~index.reserved
        # Pods of opposite shapes share a node, so none is charged for what it leaves unused.
        unbounded = [
            float("inf") if amount and axis != STORAGE_AXIS else 0.0
            for axis, amount in enumerate(need)
        ]
        costs = []
        for offering in undominated(index, [offerings], unbounded):
            share = max(
                amount / room
                for amount, room in zip(need, index.room[offering], strict=True)
                if amount
            )
            costs.append(index.cost(offering, need[STORAGE_AXIS] / share) * share)
        return min(costs, default=0.0)

    @cached_property
    @collector_paused()
    def _plan(self) -> Plan:
        cluster = self._situation.cluster
        leaving = (node.name for node in leaving_nodes(self._situation))
        waiting = {unplaced.pod.key: unplaced for unplaced in waiting_for_claims(self._situation)}
        pending = (pod for pod in cluster.pending if not (waiting and pod.key in waiting))
        pods = [*pending, *self._displaced(leaving), *cluster.placeholders]
        replicas = list(self._missing_replicas((), ()))
        plan = self._solve((), pods, replicas, self._nodes, (), ()) if pods or replicas else Plan()
        plan = replace(plan, unplaced=(*plan.unplaced, *waiting.values()))
        if cluster.closed_nodes:  # a review, which reads every node, reports on the daemons
            return plan
        notes = (*crowded_out_daemons(self._situation), *standing_notes(self._situation))
        return replace(plan, notes=(*plan.notes, *notes))

    @cached_property
    def _nodes(self) -> list[ExistingNode]:
        return list(
            existing_nodes(self._situation, self._context.axes, self._context.selector_index)
        )

    @cached_property
    def _nodes_after_plan(self) -> list[ExistingNode]:
        """The existing nodes once `plan`, and every assumed what-if, has been carried out."""
        return self._nodes_after(self._nodes, self._plan)

    @cached_property
    def _claim_of(self) -> dict[str, Claim]:
        """The claims that have a Node, by its name."""
        nodes = self._situation.cluster.node_of_instance
        claims = (claim for claim in self._situation.claims if claim.instance_id in nodes)
        return {nodes[claim.instance_id or ""].name: claim for claim in claims}

    def _displaced(self, node_names: Iterable[str]) -> list[Pod]:
        """Returns the pods of these nodes that will need a place elsewhere.

        A terminating pod has been replaced already, unless it is a StatefulSet's. That one comes
        back under the same name, and only once it has gone.
        """
        return [
            pod
            for name in node_names
            if name not in self._situation.cluster.closed_nodes
            for pod in self._situation.cluster.pods_on(name)
            if not pod.belongs_to_node
            if not pod.terminating
            or (pod.owner_kind == "StatefulSet" and pod.key not in self._live_stateful_pods)
        ]

    @cached_property
    def _live_stateful_pods(self) -> set[str]:
        pods = self._situation.cluster.pods
        return {pod.key for pod in pods if pod.owner_kind == "StatefulSet" and not pod.terminating}

    def _solve(
        self,
        first: Sequence[Pod],
        rest: Sequence[Pod],
        replicas: Sequence[str],
        nodes: Sequence[ExistingNode],
        plans: Sequence[Plan],
        refunds: Sequence[Charges],
        avoid: frozenset[str] = frozenset(),
        ended: Sequence[Claim] = (),
    ) -> Plan:
        """Plans with preferences, and again without them if that might place more pods.

        The pods in `first` outrank those in `rest`. `plans` are assumed to have happened, and
        `refunds` are given back to the caps. The `ended` claims use no commitment.
        """
        verdict = cache(lambda shape: left_to_others(self._situation, shape))
        refused: list[Unplaced] = []
        plannable = {}
        for (shape, matches, is_urgent), pods in group_by_shape(
            first, rest, self._context.selector_index
        ).items():
            ours = pods
            if (shape.unsupported or pods[0].pending) and (why := verdict(shape)):
                left = pods if shape.unsupported else left_to_karpenter(self._situation, pods)
                refused += (Unplaced(pod, *why) for pod in left)
                left_keys = {pod.key for pod in left}
                ours = [pod for pod in pods if pod.key not in left_keys]
            if ours:
                plannable[shape, matches, is_urgent] = ours
        headroom = cache(lambda: self._headroom(plans, refunds, ended))
        request = SolveRequest(
            plannable, replicas, nodes, lambda: headroom().fork(), bool(plans), avoid
        )
        solver = Solver(self._context, request, honour_preferences=True)
        plan = solver.plan(self._new_node_names(plans))
        shortages = (Obstacle.CAP_REACHED, Obstacle.NO_CAPACITY)
        if (solver.keeps_preferences and _stranded(plan)) or (
            not self._situation.config.settings.ignores_preferences
            and any(
                unplaced.reason in shortages or has_preferences(unplaced.pod.shape)
                for unplaced in _stranded(plan)
            )
            and any(has_preferences(shape) for shape, _, _ in plannable)
        ):
            without_preferences = Solver(self._context, request, honour_preferences=False).plan(
                self._new_node_names(plans)
            )
            plan = min(plan, without_preferences, key=lambda candidate: len(_stranded(candidate)))
        return replace(plan, unplaced=(*refused, *plan.unplaced))

    def _headroom(
        self, plans: Sequence[Plan], refunds: Iterable[Charges], ended: Iterable[Claim]
    ) -> CapHeadroom:
        headroom = self._context.headroom.fork()
        headroom.bill = headroom.bill.after(ended, _launches(plans))
        for launch in _launches(plans):
            instance_type, pods = launch.planned.instance_type, len(launch.pods)
            headroom.spend(headroom.limited(launch.charges))
            headroom.spend(spread_charges(launch.labels, launch.zone))
            headroom.spend(
                headroom.stock_charges(launch.subnet, launch.reservation, instance_type, pods)
            )
        for charges in refunds:
            headroom.refund(charges)
        return headroom

    def _new_node_names(self, plans: Iterable[Plan]) -> Iterator[str]:
        taken = {node.name for node in self._situation.cluster.nodes}
        taken.update(launch.node.name for launch in _launches(plans))
        return (name for number in count(1) if (name := f"new-{number}") not in taken)

    def _missing_replicas(self, removed: Collection[str], plans: Iterable[Plan]) -> Iterator[str]:
        """Yields a static pool's name once for each replica that it lacks."""
        leaving = {self._claim_of[name].id for name in removed if name in self._claim_of}
        members = Counter(
            claim.pool
            for claim in self._situation.claims
            if (claim.state is State.READY or claim.state in ARRIVING) and claim.id not in leaving
        )
        members.update(launch.pool for launch in _launches(plans))
        for name, pool in sorted(self._situation.config.pools.items()):
            yield from [name] * ((pool.replicas or 0) - members[name])

    def _nodes_after(self, nodes: Iterable[ExistingNode], plan: Plan) -> list[ExistingNode]:
        """Returns the nodes once a plan has happened.

        Its launches count for topology rules, but have no room for further pods.
        """
        axes, selector_index = self._context.axes, self._context.selector_index
        arrivals = defaultdict(list)
        for placement in plan.placed:
            arrivals[placement.node].append(placement.pod)
        return [
            *(
                node.joined_by(arrivals[node.name], axes) if node.name in arrivals else node
                for node in nodes
            ),
            *(
                ExistingNode(
                    launch.node.name,
                    launch.node.labels,
                    launch.node.taints,
                    axes.zero,
                    launch.pods,
                    selector_index,
                    False,
                )
                for launch in plan.launches
            ),
        ]


def _stranded(plan: Plan) -> list[Unplaced]:
    """Returns the pods that found no place, other than those that a back-off holds."""
    return [unplaced for unplaced in plan.unplaced if unplaced.reason is not Obstacle.BACKING_OFF]


def _launches(plans: Iterable[Plan]) -> Iterator[Launch]:
    return (launch for plan in plans for launch in plan.launches)
