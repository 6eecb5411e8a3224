"""Holds what is worked out once for a situation, and only when a plan first needs it."""

from collections import Counter
from functools import cached_property

from dunnage.model.pods import PodShape
from dunnage.model.situation import Situation
from dunnage.planning.provisioning.limits.admission import Options
from dunnage.planning.provisioning.limits.headroom import CapHeadroom
from dunnage.planning.provisioning.offerings.index import OfferingIndex
from dunnage.planning.provisioning.topology.selectors import SelectorIndex
from dunnage.planning.provisioning.treatment import Treatments
from dunnage.planning.provisioning.vectors import Axes


class PlanningContext:
    """The indexes that a situation's plan and all its what-ifs share."""

    def __init__(self, situation: Situation) -> None:
        self.situation = situation
        self.treatments = Treatments(situation)

    @cached_property
    def shapes(self) -> list[PodShape]:
        """The distinct pod shapes in the cluster, those of pending pods first."""
        cluster = self.situation.cluster
        pods = (*cluster.pending, *cluster.pods, *cluster.daemons, *cluster.placeholders)
        return list(dict.fromkeys({id(pod.shape): pod.shape for pod in pods}.values()))

    @cached_property
    def axes(self) -> Axes:
        return Axes(self.shapes)

    @cached_property
    def selector_index(self) -> SelectorIndex:
        rules = (
            rule
            for shape in self.shapes
            for rule in shape.spreads + shape.affinities + shape.anti_affinities
        )
        cluster = self.situation.cluster
        mounts = Counter(claim for pod in cluster.pending for claim in pod.zoneless_claims)
        shared = sorted(claim for claim, pods in mounts.items() if pods > 1)
        return SelectorIndex((rule.selector for rule in rules), cluster.namespaces, shared)

    @cached_property
    def index(self) -> OfferingIndex:
        return OfferingIndex(self.situation, self.axes, self.shapes)

    @cached_property
    def options(self) -> Options:
        return Options(self.index)

    @cached_property
    def headroom(self) -> CapHeadroom:
        """The room under the caps before any plan. Fork it before spending from it."""
        return CapHeadroom(self.index)
