"""Models a Kubernetes Node."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from dunnage.model.holds import Hold
from dunnage.model.labels import COMPUTE_TYPE
from dunnage.model.pods import EPOCH
from dunnage.model.resources import NOTHING, Resources
from dunnage.model.taints import Taint


@dataclass(frozen=True, slots=True)
class Node:
    """A Kubernetes Node, reduced to what scheduling and removal depend on."""

    name: str
    labels: Mapping[str, str] = field(default_factory=dict, hash=False)
    allocatable: Resources = NOTHING
    capacity: Resources = NOTHING
    taints: tuple[Taint, ...] = ()
    instance_id: str | None = None  # from providerID
    uid: str = ""
    created_at: datetime = EPOCH
    ready: bool = True
    ready_changed_at: datetime = EPOCH
    cordoned: bool = False
    deleting: bool = False
    protected: bool = False  # it is annotated `karpenter.sh/do-not-disrupt`, or is unreadable
    attachment_limits: tuple[tuple[str, int], ...] = ()  # CSI driver, volumes; from its CSINode
    unreadable: str = ""  # the fields that could not be read, and why
    hold: Hold | None = None  # its label, cordon and taint are left out of the fields above
    # The node monitoring agent's conditions that are False, each with the time it became so.
    failed_conditions: tuple[tuple[str, datetime], ...] = ()

    @property
    def is_fargate(self) -> bool:
        return self.labels.get(COMPUTE_TYPE) == "fargate"
