"""Finds the nodes that a plan may remove: ours, ready at some time, and awaited by no pod."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from dunnage.model.buffers import is_placeholder
from dunnage.model.claims import Claim, Reason, State
from dunnage.model.nodes import Node
from dunnage.model.pods import EPOCH, Pod
from dunnage.model.pools import Consolidation, Pool
from dunnage.model.removal_policy import RemovalPolicy, policy_for
from dunnage.model.situation import Situation
from dunnage.planning.disks import size_disk
from dunnage.planning.removal.blockers import movable, restarting
from dunnage.planning.removal.prices import overlay_on_claim

ROTATION_PERIOD = timedelta(minutes=5)
# Karpenter's scales for a pod's priority and its deletion cost, and its bound on their sum.
_PRIORITY_UNIT, _DELETION_COST_UNIT, _MOST_EVICTION_WEIGHT = 2**25, 2**27, 10.0
_LEAST_EVICTION_WEIGHT = 0.1


@dataclass(frozen=True, slots=True, eq=False)
class Candidate:
    """A node that a plan may remove, with its claim, its pool and its pods."""

    claim: Claim
    node: Node
    pool: Pool  # a pool of defaults, if its own has left the configuration
    pods: tuple[Pod, ...]
    moving: tuple[Pod, ...]  # the pods that a drain would evict, and buffers' placeholders
    cost: float  # the dollars an hour that removing it would save
    last_finished: datetime = EPOCH  # when a pod last finished on it

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def launched_at(self) -> datetime:
        return self.claim.launched_at or self.claim.created_at

    @property
    def evicted(self) -> tuple[Pod, ...]:
        """The moving pods that exist, which a buffer's placeholders do not."""
        return tuple(pod for pod in self.moving if not is_placeholder(pod))

    @property
    def displaced(self) -> tuple[Pod, ...]:
        """The pods that need room elsewhere if the node goes, evicted or about to be recreated."""
        return self.moving + restarting(self.pods)

    @property
    def runs_only_jobs(self) -> bool:
        """Whether all its pods run to completion, so that it will become empty by itself."""
        return bool(self.moving) and all(map(runs_to_completion, self.moving))

    @property
    def consolidatable_at(self) -> datetime:
        """When `consolidateAfter` will have passed since a pod last came, went or finished."""
        quiet_since = self.claim.quiet_since or self.claim.ready_at or self.launched_at
        return max(quiet_since, self.last_finished) + (self.pool.consolidate_after or timedelta(0))

    @property
    def consolidation_blocker(self) -> str:
        """Why its pool does not let it go to save money or to make room, or "" if it does."""
        if self.pool.replicas is not None:
            return f"pool {self.pool.name} is static"
        if self.pool.consolidate_after is None:
            return f"pool {self.pool.name} has consolidateAfter: Never"
        if self.evicted and self.pool.consolidation is Consolidation.WHEN_EMPTY:
            return f"pool {self.pool.name} removes only empty nodes"
        return ""

    @property
    def disruption_cost(self) -> float:
        """The number of pods that a drain would evict, each counted by its eviction weight."""
        return sum(map(eviction_weight, self.moving))

    def policy(self, reason: Reason) -> RemovalPolicy:
        """Returns the rules for removing this node for that reason."""
        return policy_for(reason, self.claim.notice)


def find_candidates(situation: Situation) -> Iterator[Candidate]:
    """Yields the candidates by name, so that the order of the input changes nothing."""
    cluster = situation.cluster
    claims = {
        claim.instance_id: claim
        for claim in situation.claims
        if claim.state is State.READY and not claim.is_awaited
    }
    for node in sorted(cluster.nodes, key=lambda node: node.name):
        if node.instance_id and (claim := claims.get(node.instance_id)):
            pool = situation.config.pool_of(claim)
            pods = cluster.pods_on(node.name)
            cost = _cost_today(situation, claim) + pool.node_cost
            last_finished = cluster.last_finished.get(node.name, EPOCH)
            yield Candidate(claim, node, pool, pods, movable(pods), cost, last_finished)


def runs_to_completion(pod: Pod) -> bool:
    """Returns whether evicting the pod would lose the work that it has done so far."""
    return pod.runs_to_completion or pod.owner_kind == "Job"


def eviction_weight(pod: Pod) -> float:
    """Returns 1 for an ordinary pod, and more for one with a high priority or deletion cost."""
    weight = 1 + pod.shape.priority / _PRIORITY_UNIT + pod.deletion_cost / _DELETION_COST_UNIT
    return min(max(weight, _LEAST_EVICTION_WEIGHT), _MOST_EVICTION_WEIGHT)


def rotated(ranked: Sequence[Candidate], per_period: int, now: datetime) -> list[Candidate]:
    """Returns the best `per_period` candidates, then the rest from a point that moves with time.

    A pass can try only a few nodes. Without the rotation, some that look promising and can never
    go would hide the others for ever.
    """
    rest = ranked[per_period:]
    periods = int(now.timestamp() // ROTATION_PERIOD.total_seconds())
    start = periods * per_period % max(1, len(rest))
    return [*ranked[:per_period], *rest[start:], *rest[:start]]


def _cost_today(situation: Situation, claim: Claim) -> float:
    """Returns the dollars an hour that ending a claim's instance would save at today's prices.

    Replacements are priced today, so the node must be too, or any fall in spot prices would look
    like a saving. A reservation is paid for whether or not it is used.
    """
    node_class = situation.config.classes.get(claim.node_class)
    instance_type = situation.catalog.types.get(claim.instance_type)
    price = situation.catalog.price(claim.instance_type, claim.zone, claim.capacity_type)
    smallest_disk = (
        size_disk(node_class, instance_type, 0) if node_class and instance_type else None
    )
    if price is None or smallest_disk is None:
        return claim.hourly_cost
    # A claim does not say how much of its cost is the disk's, but its size puts bounds on that.
    ceiling = smallest_disk.hourly_cost * max(
        1.0, claim.disk_gib / max(1, smallest_disk.filesystem_gib)
    )
    disk_cost = min(max(claim.hourly_cost - price, smallest_disk.hourly_cost), ceiling)
    if claim.reservation:
        return disk_cost
    return price + overlay_on_claim(situation, claim) + disk_cost
