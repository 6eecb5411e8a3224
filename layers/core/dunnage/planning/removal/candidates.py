"""The nodes that a plan may remove: ours, and ready at some time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from dunnage.model.claims import Claim, State
from dunnage.model.nodes import Node
from dunnage.model.pods import Pod
from dunnage.model.pools import Consolidation, Pool
from dunnage.model.situation import Situation
from dunnage.planning.disks import size_disk
from dunnage.planning.removal.blockers import movable

# Past this share, the fault more likely lies in the network or the control plane than in nodes.
MOST_UNREADY = 0.2
ROTATION_PERIOD = timedelta(minutes=5)


@dataclass(frozen=True, slots=True, eq=False)
class Candidate:
    claim: Claim
    node: Node
    pool: Pool  # with defaults, if it has left the configuration
    pods: tuple[Pod, ...]
    moving: tuple[Pod, ...]  # those that need a place elsewhere
    cost: float  # the dollars an hour that its going would save

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def launched_at(self) -> datetime:
        return self.claim.launched_at or self.claim.created_at

    @property
    def runs_only_jobs(self) -> bool:
        return bool(self.moving) and all(pod.owner_kind == "Job" for pod in self.moving)

    @property
    def consolidatable_at(self) -> datetime:
        """When `consolidateAfter` will have passed since a pod last came or went."""
        quiet_since = self.claim.quiet_since or self.claim.ready_at or self.launched_at
        return quiet_since + (self.pool.consolidate_after or timedelta(0))

    @property
    def consolidation_blocker(self) -> str:
        """Why its pool does not let it go to save money or to make room; empty when it does."""
        if self.pool.replicas is not None:
            return f"pool {self.pool.name} is static"
        if self.pool.consolidate_after is None:
            return f"pool {self.pool.name} has consolidateAfter: Never"
        if self.moving and self.pool.consolidation is Consolidation.WHEN_EMPTY:
            return f"pool {self.pool.name} removes only empty nodes"
        return ""


def find_candidates(situation: Situation) -> Iterator[Candidate]:
    """By name, so that the order of the input changes nothing."""
    cluster = situation.cluster
    ready = {claim.instance_id: claim for claim in situation.claims if claim.state is State.READY}
    for node in sorted(cluster.nodes, key=lambda node: node.name):
        if node.instance_id and (claim := ready.get(node.instance_id)):
            pool = situation.config.pools.get(claim.pool) or Pool(claim.pool, claim.node_class)
            pods = cluster.pods_on(node.name)
            cost = _cost_today(situation, claim) + pool.node_cost
            yield Candidate(claim, node, pool, pods, movable(pods), cost)


def outage(situation: Situation) -> str:
    """Says so when too many nodes are NotReady, of ours or of the whole cluster's."""
    states = {claim.instance_id: claim.state for claim in situation.claims if claim.instance_id}
    nodes = [node for node in situation.cluster.nodes if not node.is_fargate]
    ours = [node for node in nodes if states.get(node.instance_id or "") is State.READY]
    for group in (ours + [node for node in nodes if node.instance_id not in states], ours):
        unready = sum(not node.ready for node in group)
        if unready > math.ceil(len(group) * MOST_UNREADY):
            return f"{unready} of {len(group)} nodes are NotReady, which looks like an outage"
    return ""


def rotated(ranked: Sequence[Candidate], per_period: int, now: datetime) -> list[Candidate]:
    """The best `each` first, then the rest from a point that moves on `each` places a turn.

    A pass can try only a few nodes. Without turns, some that look promising and can never go
    would hide the others for ever.
    """
    rest = ranked[per_period:]
    start = int(now.timestamp() // ROTATION_PERIOD.total_seconds()) * per_period % max(1, len(rest))
    return [*ranked[:per_period], *rest[start:], *rest[:start]]


def _cost_today(situation: Situation, claim: Claim) -> float:
    """Replacements are priced today, so the node must be too, or any fall in spot prices would
    look like a saving. A reservation is paid for whether or not it is used."""
    node_class = situation.config.classes.get(claim.node_class)
    instance_type = situation.catalog.types.get(claim.instance_type)
    price = situation.catalog.price(claim.instance_type, claim.zone, claim.capacity_type)
    least = size_disk(node_class, instance_type, 0) if node_class and instance_type else None
    if price is None or least is None:
        return claim.hourly_cost
    # A claim does not say how much of its cost is the disk's, but its size puts bounds on that.
    most = least.hourly_cost * max(1.0, claim.disk_gib / max(1, least.filesystem_gib))
    disk_cost = min(max(claim.hourly_cost - price, least.hourly_cost), most)
    return disk_cost if claim.reservation else price + disk_cost
