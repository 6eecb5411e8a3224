"""Holds what a sandbox's commands act on: the simulated stack, its alarms and its faults."""

from collections.abc import Callable, Sequence
from datetime import datetime

from dunnage.config.faults import suggestion
from dunnage.kube.transport import Json
from dunnage.ledger.control import Control
from dunnage.ledger.table import Write
from dunnage.model.configuration import Config
from dunnage_cli.failures import BAD_INPUT, Failure, warn
from dunnage_cli.inputs.files import Found
from dunnage_cli.terminal import plain, show
from dunnage_sandbox.account.machines import Machine
from dunnage_sandbox.alarms import Alarms
from dunnage_sandbox.cluster.reading import is_terminating, node_of, owner_of
from dunnage_sandbox.cluster.store import key_of
from dunnage_sandbox.dead_letters import DeadLetters
from dunnage_sandbox.demo.own_objects import MOST_PODS, as_new, cluster_objects, left_out
from dunnage_sandbox.selected import Selected
from dunnage_sandbox.setups import Mend
from dunnage_sandbox.stack import Stack
from dunnage_sandbox.world import World

_FIRST_REFRESH_SECONDS = 3600


class Rehearsal:
    """A stack in a simulated world, whose clock moves only while a command waits."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.stack = Stack(world)
        self.selected = Selected(self.stack)
        self.alarms = Alarms(world)
        self.dead_letters = DeadLetters(world, self.alarms)
        self.mends: dict[str, Mend] = {}  # by the fault's name and argument
        self.last_output = ""  # of the last command that was not `expect`
        self.is_running = False  # whether the clock is being advanced
        self.is_interrupted = False  # by Ctrl-C, which takes effect between two simulated events
        self.alarms.listeners.append(self._announce)
        world.lambdas.tolerate = lambda _: True  # as Lambda does; `logs` shows the error
        world.table.write(Write("Update", "catalog", "current", {"refreshed_at": self.now()}))
        world.clock.after(_FIRST_REFRESH_SECONDS, lambda: world.lambdas.schedule("catalog"))

    def now(self) -> datetime:
        return self.world.clock.now()

    def run(self, seconds: float, until: Callable[[], object] = lambda: False) -> None:
        """Advances the clock by that much, or until the condition holds on a whole second."""
        clock = self.world.clock
        end = clock.elapsed + seconds
        was_interrupted, self.is_running = self.is_interrupted, True
        try:
            while clock.elapsed < end and not until():
                clock.sleep(min(1, end - clock.elapsed))
                if self.is_interrupted and not was_interrupted:  # a command may wait to clean up
                    raise KeyboardInterrupt
        finally:
            self.is_running = False

    def close(self) -> None:
        """Ends the invocations that are running, each of which would keep the world in memory."""
        self.world.lambdas.kill_running()

    def config(self) -> Config:
        """Returns the configuration in force."""
        control = Control(self.world.table)
        applied = control.applied(control.switches().config_version)
        return applied.config if applied else Config()

    def apply(self, sources: Sequence[Found], pods: int) -> None:
        """Applies those of the objects that are a cluster's, which come to that many pods."""
        objects = cluster_objects(sources)
        self.require_room(pods)
        for warning in left_out(objects):
            warn(warning)
        self.world.cluster.apply(*as_new(objects))

    def require_room(self, more_pods: int) -> None:
        """Refuses to have more pods than the simulation runs at a useful speed."""
        if more_pods > 0 and (total := len(self.world.cluster.pods) + more_pods) > MOST_PODS:
            cause = f"the sandbox runs up to {MOST_PODS:,} pods, not {total:,}: use `plan -f`"
            raise Failure(cause, BAD_INPUT)

    def machine(self, name: str) -> Machine:
        """Returns the instance that has this id or node name, unless it is terminated."""
        known = {key: one for one in self.world.ec2.live() for key in (one.id, one.name)}
        if name not in known:
            cause = f"there is no node or instance {name}; see `kubectl get nodes`"
            raise Failure(cause, BAD_INPUT)
        return known[name]

    def node_of(self, name: str) -> str:
        """Returns the node of a pod, or of a workload's first pod that has one.

        Unless something has that name, `newest` is the instance that was launched last.
        """
        pods = [pod for pod in self.world.cluster.pods if name in _names(pod)]
        if name == "newest" and not pods:
            if not self.world.ec2.machines:
                raise Failure("no instance has been launched yet")
            return next(reversed(self.world.ec2.machines))
        if not pods:
            names = {name for pod in self.world.cluster.pods for name in _names(pod)}
            raise Failure(f"there is no pod or workload {name}{suggestion(name, names)}", BAD_INPUT)
        for pod in sorted(pods, key=is_terminating):
            if node_of(pod):
                return node_of(pod)
        raise Failure(f"{name} is on no node yet; `wait` for one")

    def _announce(self, alarm: str, is_raised: bool) -> None:
        state, colour = ("is raised", "bold red") if is_raised else ("has ended", "green")
        show([plain(f"{self.now():%H:%M:%S}  alarm {alarm} {state}", colour)], stderr=True)


def _names(pod: Json) -> tuple[str, ...]:
    """Returns the names of a pod and of its workload, each with and without the namespace."""
    metadata = pod["metadata"]
    owner = owner_of(pod).get("name", metadata["name"])
    return metadata["name"], key_of(pod), owner, f"{metadata['namespace']}/{owner}"
