"""Lets the real handlers consolidate a cluster that unguided placement left, round by round.

Costs and evictions come from the simulated EC2 and cluster. Only the promises are Dunnage's.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256

from benchmarks.churn.replay import hourly_cost
from benchmarks.churn.traces import HOUR
from benchmarks.setting import catalog_document, configuration, daemon_sets
from benchmarks.workloads import NAMESPACE
from dunnage.kube.transport import Json
from dunnage.ledger.nodes import Nodes
from dunnage.model.claims import Claim, State
from dunnage_sandbox import manifests
from dunnage_sandbox.account.account import Account
from dunnage_sandbox.cluster.reading import node_of, owner_of
from dunnage_sandbox.cluster.simulated import SimulatedCluster
from dunnage_sandbox.timeline import Timeline
from dunnage_sandbox.world import World

# A promise is rounded to a tenth of a cent, and counts on a disk whose size is an estimate.
TOLERANCE = 0.02
_PROMISE = re.compile(r"saves \$([0-9.]+) an hour")
_LOOK_EVERY = 5  # seconds
_QUIET_FOR = HOUR
_AT_MOST = 24 * HOUR


@dataclass(frozen=True, slots=True)
class Round:
    """The moves that overlapped in time. Amounts are in dollars an hour."""

    moves: int
    promised: float
    saved: float
    evictions: int

    @property
    def has_kept_its_promise(self) -> bool:
        """Whether it saved what was promised. If not, all of its moves count as having failed."""
        return self.saved >= self.promised * (1 - TOLERANCE)


class Consolidating:
    """A sandbox whose pods have run for a day on the nodes that unguided placement gave them."""

    def __init__(
        self,
        pods: Sequence[Json],
        pool_size: str,
        cluster: Callable[[Timeline], SimulatedCluster] = SimulatedCluster,
    ) -> None:
        clock = Timeline()
        account = Account(clock, catalog_document())
        self.world = world = World(clock, account, watcher=False, cluster=cluster(clock))
        self._pool_size = pool_size
        self._configure("Never")
        world.cluster.apply(*daemon_sets(), *map(_deployment, pods))
        world.run(1)
        if not world.run_until(self._is_at_rest, within=HOUR):
            raise RuntimeError(f"{len(world.cluster.pending)} pods never got a node")
        world.run(10 * 60)
        # Nothing happens in the day that follows, so the functions are not run.
        delays, world.lambdas.delays = world.lambdas.delays, lambda *_: ()
        world.run(24 * HOUR)
        world.lambdas.delays = delays

    @property
    def hourly_cost(self) -> float:
        """What the instances and their volumes cost, in dollars an hour."""
        return sum(map(hourly_cost, self.world.ec2.live()))

    @property
    def digest(self) -> str:
        """A short name for which pods share a node of which type, to show that two runs agree."""
        nodes = sorted(
            (machine.instance_type, machine.zone, sorted(self._workloads_on(machine.name)))
            for machine in self.world.ec2.live()
        )
        return sha256(repr(nodes).encode()).hexdigest()[:8]

    def rounds(self, hours: float, *settings: Json) -> Iterator[Round]:
        """Turns consolidation on, and yields its rounds for so long, or until an idle hour."""
        self._configure("1m", *settings)
        world, end = self.world, self.world.clock.elapsed + hours * HOUR
        while world.clock.elapsed < end:
            cost, evictions = self.hourly_cost, len(world.cluster.evictions)
            if not self._run_until(lambda: bool(self._leaving()), _QUIET_FOR):
                return
            promises = self._follow_drains()
            evicted = len(world.cluster.evictions) - evictions
            yield Round(len(promises), sum(promises), cost - self.hourly_cost, evicted)

    def _follow_drains(self) -> list[float]:
        """Runs until the cluster is at rest, and returns what each move promised."""
        promises = {}

        def is_over() -> bool:
            for claim in self._leaving():
                assert claim.leaving
                leaving = claim.leaving
                promise = _PROMISE.search(leaving.message)
                # The nodes of one move share their message and their replacements.
                is_alone = not leaving.message.startswith("the pods of")
                move = claim.id if is_alone else "", leaving.message, leaving.waits_for
                promises[move] = float(promise[1]) if promise else claim.hourly_cost
            return self._is_at_rest()

        if not self._run_until(is_over, _AT_MOST):
            raise RuntimeError("a round never ended")
        return list(promises.values())

    def _run_until(self, condition: Callable[[], bool], seconds: float) -> bool:
        for _ in range(int(seconds / _LOOK_EVERY)):
            if condition():
                return True
            self.world.run(_LOOK_EVERY)
        return False

    def _leaving(self) -> list[Claim]:
        if not any(node["spec"].get("taints") for node in self.world.cluster.nodes):
            return []
        claims = Nodes(self.world.table).live()
        return [claim for claim in claims if claim.state is State.DRAINING]

    def _is_at_rest(self) -> bool:
        """Whether every pod has a node, and no node is coming or being drained."""
        if self.world.cluster.pending:
            return False
        live = {machine.id for machine in self.world.ec2.live() if machine.state == "running"}
        return all(
            claim.state is State.READY and claim.instance_id in live
            for claim in Nodes(self.world.table).live()
        )

    def _workloads_on(self, node: str) -> list[str]:
        return [owner_of(pod)["name"] for pod in self.world.cluster.pods if node_of(pod) == node]

    def _configure(self, consolidate_after: str, *settings: Json) -> None:
        pools = [pool for pool in configuration(self._pool_size) if pool["kind"] == "NodePool"]
        for pool in pools:
            pool["spec"]["disruption"] = {"consolidateAfter": consolidate_after}
        self.world.configure([*pools, manifests.node_class(), *settings])


def _deployment(pod: Json) -> Json:
    """Returns a Deployment of one replica, so that the pod comes back and may be moved."""
    template = {"metadata": {"labels": pod["metadata"]["labels"]}, "spec": pod["spec"]}
    metadata = {"name": pod["metadata"]["name"], "namespace": NAMESPACE}
    return {"kind": "Deployment", "metadata": metadata, "spec": {"template": template}}
