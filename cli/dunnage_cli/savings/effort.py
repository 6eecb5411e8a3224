"""Bounds a search by the work that it has done, so that its result is the same on any machine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from dunnage.model.plan import Plan
from dunnage.model.pods import PodShape
from dunnage.model.situation import Situation
from dunnage.planning.provisioning import Provisioner

# The work of each step, in units of about a millisecond.
_PER_ROUND, _PER_TYPE, _PER_POD = 5, 0.06, 0.008
_PER_TRIAL, _PER_NODE, _PER_MOVED_POD = 1, 0.03, 0.04
_PER_PACKED_SIZE, _MOST_SIZES = 6, 40


@dataclass
class Effort:
    """The work that has been done on one configuration, and the pods' costs that it has found."""

    on_work: Callable[[float], None] = lambda spent: None
    spent: float = 0.0
    pod_costs: dict[object, float] = field(default_factory=dict)

    def spend(self, work: float) -> None:
        self.spent += work
        self.on_work(self.spent)


class MeteredProvisioner(Provisioner):
    """A provisioner that counts its work, and shares the pods' costs with other rounds."""

    def __init__(self, situation: Situation, effort: Effort) -> None:
        super().__init__(situation)
        self._effort, self._node_count = effort, len(situation.cluster.nodes)
        types, pods = len(situation.catalog.types), len(situation.cluster.pods)
        effort.spend(_PER_ROUND + _PER_TYPE * types + _PER_POD * pods)

    def what_if(self, without: Sequence[str], **options: Any) -> Plan:
        plan = super().what_if(without, **options)
        packed = [pod for launch in plan.launches for pod in launch.pods]
        sizes = min(len({pod.shape.requests for pod in packed}), _MOST_SIZES)
        moved = len(packed) + len(plan.placed) + len(plan.unplaced)
        self._effort.spend(
            _PER_TRIAL
            + _PER_NODE * self._node_count
            + _PER_MOVED_POD * moved
            + _PER_PACKED_SIZE * sizes
        )
        return plan

    def worth(self, shape: PodShape) -> float:
        needs = shape.requests, shape.attachments
        key = needs, shape.node_terms, shape.volume_terms, shape.tolerations
        if key not in self._effort.pod_costs:
            self._effort.pod_costs[key] = super().worth(shape)
        return self._effort.pod_costs[key]
