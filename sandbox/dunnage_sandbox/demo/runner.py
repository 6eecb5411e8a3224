"""Runs a world from one step of a demo to the next, and shows what came of each."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dunnage.config.loader import load_config
from dunnage.ledger.nodes import Nodes
from dunnage.model.caps import CLUSTER_NODES, Cap
from dunnage.model.claims import State
from dunnage.model.labels import TAG_POOL
from dunnage_cli.terminal import counted, show, working
from dunnage_sandbox.account.machines import Machine
from dunnage_sandbox.cluster.store import key_of
from dunnage_sandbox.demo import screens
from dunnage_sandbox.world import World

_LOOKS_EVERY = 5
_TO_REACT = 15  # for the watcher to wake the reconciler, and for its pass
_TO_RECORD = 120  # for Fleet to answer, or for a later pass to find the instance


class DemoRunner:
    """A configured world, and the launches and removals that have yet to be shown."""

    def __init__(self, world: World, documents: Sequence[Mapping[str, Any]]) -> None:
        self.world = world
        self._config = load_config(documents)
        self._launched: list[Machine] = []
        self._ended: list[Machine] = []
        self._most: Counter[Cap] = Counter()
        world.ec2.listeners.append(self._notice)
        world.configure(documents)

    def announce(self, text: str) -> None:
        """Shows the heading of the next step."""
        show(screens.heading(self.world, text))

    def run_step(self, until: Callable[[], object] = lambda: True, *, minutes: float = 30) -> None:
        """Runs until the condition holds and no node is coming or going, and shows the result.

        It stops after `minutes` in any case, once the ledger knows what EC2 has launched.
        """
        world = self.world
        end = world.clock.elapsed + 60 * minutes
        with working("Simulating"):
            world.run(_TO_REACT)
            while world.clock.elapsed < end and not (self._is_still() and until()):
                world.run(_LOOKS_EVERY)
            world.run(1)  # for the scheduler
            world.run_until(self._are_launches_recorded, within=_TO_RECORD)
        show(screens.launches(world, self._launched))
        show(screens.removals(world, self._ended))
        show(screens.status(world))
        self._launched, self._ended = [], []

    def show_ledger(self) -> None:
        if lines := list(screens.ledger(self.world)):
            self.announce("The ledger in DynamoDB")
            show(lines)

    def delete_workloads(self) -> None:
        """Deletes every workload, runs until the nodes have gone, and says why any remain."""
        cluster = self.world.cluster
        self.announce("Every workload is deleted")
        for resource in ("deployments", "statefulsets", "jobs", "pods"):
            for workload in list(cluster.store[resource].values()):
                if not workload["metadata"].get("ownerReferences"):
                    cluster.delete(workload["kind"], key_of(workload))
        self.run_step(until=lambda: not self.world.ec2.live(), minutes=45)
        show(screens.remaining_nodes(self.world, self._config))

    def show_summary(self) -> None:
        """Shows the totals, and the most nodes that EC2 held under each cap."""
        world = self.world
        caps = [CLUSTER_NODES, *(Cap(pool=name) for name in self._config.pools)]
        limits = {cap: limit for cap in caps if (limit := self._config.limit(cap)) is not None}
        self.announce(
            f"{counted(len(world.ec2.machines), 'instance')} launched"
            f" and {len(world.ec2.live()):,} left,"
            f" after {counted(len(world.lambdas.invocations), 'Lambda invocation')}"
        )
        show(screens.peaks(self._most, limits))

    def _is_still(self) -> bool:
        return all(claim.state is State.READY for claim in Nodes(self.world.table).live())

    def _are_launches_recorded(self) -> bool:
        claims = screens.claims_by_instance(self.world)
        return all(machine.id in claims for machine in self._launched)

    def _notice(self, machine: Machine) -> None:
        if machine.state == "terminated":
            self._ended.append(machine)
        elif machine.state == "pending":
            self._launched.append(machine)
            live = self.world.ec2.live()
            self._most |= Counter(Cap(pool=instance.tags[TAG_POOL]) for instance in live)
            self._most |= Counter({CLUSTER_NODES: len(live)})
