"""Models pods, reduced to what placement and eviction depend on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from functools import cached_property
from hashlib import sha256

from dunnage.model.constraints import Affinity, HostPort, Spread
from dunnage.model.requirements import UNCONSTRAINED, Requirements
from dunnage.model.resources import Resources
from dunnage.model.taints import Toleration

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
FOREVER = datetime.max.replace(tzinfo=UTC)
# The API server takes any 64-bit grace period, and adding the largest to a time would overflow.
MAX_GRACE_SECONDS = 10 * 365 * 24 * 3600


@dataclass(frozen=True)
class PodShape:
    """The requests and scheduling constraints that interchangeable pods have in common.

    Readers intern shapes, so equal shapes are usually the same object.
    """

    requests: Resources  # effective requests, with one pod slot
    node_terms: tuple[Requirements, ...] = (UNCONSTRAINED,)  # alternatives, with the selector
    volume_terms: tuple[Requirements, ...] = (UNCONSTRAINED,)  # alternatives that suit its volumes
    preferred_terms: tuple[tuple[int, Requirements], ...] = ()  # weight, term
    tolerations: tuple[Toleration, ...] = ()
    spreads: tuple[Spread, ...] = ()
    affinities: tuple[Affinity, ...] = ()
    anti_affinities: tuple[Affinity, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    attachments: tuple[tuple[str, int], ...] = ()  # CSI driver, volumes
    images: tuple[str, ...] = ()
    image_bytes: int = 0  # from the `dunnage/image-size` annotation: all its images together
    priority: int = 0
    unsupported: str = ""  # why its needs cannot be modelled

    @cached_property
    def digest(self) -> str:
        """A short name for the shape, the same in every process. The ledger stores it."""
        terms = [str(term) for term in self.node_terms + self.volume_terms]
        rules = [
            (rule.key, str(rule.selector.labels), sorted(rule.selector.namespaces))
            for rule in self.spreads + self.affinities + self.anti_affinities
        ]
        parts = (self.requests, terms, rules, self.tolerations, self.host_ports, self.attachments)
        return sha256(repr((parts, self.images, self.priority)).encode()).hexdigest()[:12]

    @cached_property
    def _hash(self) -> int:
        return hash(tuple(getattr(self, attribute.name) for attribute in fields(self)))

    def __hash__(self) -> int:
        return self._hash


@dataclass(frozen=True, slots=True)
class Pod:
    """A pod that has not finished, whether it is bound to a node or not."""

    namespace: str
    name: str
    shape: PodShape
    labels: Mapping[str, str] = field(default_factory=dict, hash=False)
    uid: str = ""
    node: str | None = None
    pending: bool = False  # unschedulable, and neither gated, preempting nor a daemon
    owner_kind: str = ""  # of its controller; "Node" for a static pod; empty when it has none
    created_at: datetime = EPOCH
    ready: bool = False
    terminating: bool = False
    protected_until: datetime | None = None  # `karpenter.sh/do-not-disrupt`; FOREVER for "true"
    grace_seconds: int = 30  # readers keep it within MAX_GRACE_SECONDS
    nominated_node: str | None = None  # where the scheduler means to put this unbound pod
    selected_node: str | None = None  # the node that a volume of this unbound pod is being made for
    runs_to_completion: bool = False  # it is a Job's, or its restartPolicy is Never or OnFailure
    deletion_cost: int = 0  # `controller.kubernetes.io/pod-deletion-cost`
    unschedulable_since: datetime | None = None  # when its PodScheduled condition turned False
    scheduler_message: str = ""  # the start of that condition's message
    deletion_deadline: datetime | None = None  # when a terminating pod's grace period ends
    unreadable: str = ""  # the fields that could not be read, and why; its shape is unsupported
    reserved_node: str = ""  # `Claim.short_id` of the node that guided placement last gave it
    times_reserved: int = 0  # how many nodes guided placement has given it
    # The CSI driver and `namespace/name` of each attached claim that other pods could mount too.
    volume_claims: tuple[tuple[str, str], ...] = ()
    owner_name: str = field(default="", compare=False)  # of its controller
    exclusive_claims: tuple[str, ...] = ()  # `namespace/name` of each that is ReadWriteOncePod
    # The same for each claim whose volume will be made in the zone of the first pod to mount it.
    zoneless_claims: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        """The pod's `namespace/name`."""
        return f"{self.namespace}/{self.name}"

    @property
    def belongs_to_node(self) -> bool:
        """Whether it is a daemon or static pod, which ends with its node and is never moved."""
        return self.owner_kind in ("DaemonSet", "Node")

    def is_protected(self, now: datetime) -> bool:
        """Returns whether its `karpenter.sh/do-not-disrupt` annotation is in force."""
        return self.protected_until is not None and now < self.protected_until

    def is_incoming_to(self, node_name: str) -> bool:
        """Returns whether the scheduler has chosen that node for the pod, but not yet bound it."""
        return not self.terminating and node_name in (self.nominated_node, self.selected_node)
