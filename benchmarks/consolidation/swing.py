"""Plays a Deployment whose replicas go up and down through the real handlers."""

from dataclasses import dataclass

from benchmarks.churn.replay import Replay
from benchmarks.churn.traces import HOUR
from dunnage.model.pools import Consolidation
from dunnage_sandbox import manifests


@dataclass(frozen=True, slots=True)
class Swung:
    """What one policy cost in dollars, and how much it launched and evicted."""

    cost: float
    launches: int
    evictions: int


def swing(
    policy: Consolidation,
    *,
    replicas: tuple[int, int] = (10, 20),
    cpu: str = "1",
    minutes: float = 5,
    hours: float = 3,
) -> Swung:
    """Changes between the two numbers of replicas every so many minutes, starting at the first."""
    replay = Replay("32-vcpu", policy, consolidate_after="0s")
    world = replay.world
    world.cluster.apply(manifests.deployment("web", 0, cpu=cpu))
    for step in range(round(hours * 60 / minutes)):
        world.cluster.scale("default/web", replicas[step % 2])
        world.run(minutes * 60)
    cost = sum(bill.within(0, hours * HOUR) for bill in replay.bills())
    return Swung(cost, len(world.ec2.machines), len(world.cluster.evictions))
