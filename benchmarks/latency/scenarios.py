"""The loads that the benchmark puts on a cluster, and the waits that each one yields."""

import math
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from random import Random

from benchmarks.latency.recorder import Recorder, longest_gap, waits_for_fleet
from benchmarks.latency.seeding import deployment
from dunnage.ledger.status import read_status
from dunnage.model.pods import EPOCH
from dunnage_sandbox.world import World

CHANGE_EVERY = 5  # seconds, on average
LIFETIME = 300
WAVE = 50
WARNING_EVERY = 45
URGENT_AFTER = 15
_TO_SETTLE = 150  # the longest that a run goes on for the pods and nodes that it has measured


class Churn:
    """Changes to Deployments at random times, each of which is undone after `LIFETIME`.

    Six in ten are a new Deployment of 2 to 10 pods of 0.5 to 4 CPUs. Half of those spread over
    zones, and a quarter keep to one pod a node. The rest add 2 to 10 pods to a running Deployment,
    half to one of the new ones, and half to one that the cluster began with.
    """

    def __init__(self, world: World, seed: int = 0) -> None:
        self._world = world
        self._random = Random(seed)
        self._first = [key for key in world.cluster.store["deployments"] if "/app-" in key]
        self._new: list[str] = []
        self._change()

    def _change(self) -> None:
        random, draw = self._random, self._random.random()
        if draw < 0.6 or not self._new:
            key = self._create()
        else:
            key = random.choice(self._new[-20:] if draw < 0.8 else self._first or self._new)
        pods = random.randint(2, 10)
        self._grow(key, pods)
        self._world.clock.after(LIFETIME, partial(self._grow, key, -pods))
        self._world.clock.after(random.expovariate(1 / CHANGE_EVERY), self._change)

    def _create(self) -> str:
        random, app = self._random, f"new-{len(self._new)}"
        millicores = random.choice((500, 1000, 2000, 4000))
        manifest = deployment(
            app,
            0,
            is_spread=random.random() < 0.5,
            alone=random.random() < 0.25,
            cpu=f"{millicores}m",
            memory=f"{millicores * random.choice((1, 2, 4)) + len(self._new)}Mi",
        )
        self._world.cluster.apply(manifest)
        self._new.append(f"default/{app}")
        return self._new[-1]

    def _grow(self, key: str, pods: int) -> None:
        cluster = self._world.cluster
        cluster.scale(key, cluster.store["deployments"][key]["spec"]["replicas"] + pods)


@dataclass(frozen=True)
class Steady:
    """The waits, in seconds, under steady churn and then a wave of spot warnings."""

    refused: int  # pods
    to_fleet: list[float]  # of the pods that no node already bought had room for
    with_later_calls: list[float]  # also of the pods that had such room, and lost it to others
    ready_to_open: list[float]
    joined_to_open: list[float]
    to_eviction: list[float]
    reviews: int


@dataclass(frozen=True)
class Burst:
    """The waits, in seconds, of a burst of varied pods and of an urgent pod that comes after."""

    nodes: int
    calls: int  # to Fleet
    to_last_call: float
    urgent: float


@dataclass(frozen=True)
class NeverQuiet:
    """What went on under churn and regular spot warnings. Gaps and waits are in seconds."""

    nodes: int
    to_fleet: list[float]
    to_eviction: list[float]
    metrics_gap: float
    passes_gap: float
    reviews: int


def _last_review(world: World) -> datetime:
    """Returns when the last review began, or EPOCH if that one failed or there has been none."""
    status = read_status(world.table)
    return EPOCH if status.review_error else status.review_began_at


def warm_up(world: World) -> None:
    """Runs until the reconciler has first read all of a seeded cluster, and stored what it saw."""
    seeded_at = world.clock.now()
    for _ in range(900):
        world.run(2)
        if _last_review(world) >= seeded_at:
            return
    raise RuntimeError("no review of the seeded cluster finished in half an hour")


def _run_counting_reviews(world: World, seconds: float) -> int:
    """Runs for this long, and returns how many reviews finished meanwhile."""
    times = {_last_review(world)}
    for _ in range(math.ceil(seconds / 5)):
        world.run(5)
        times.add(_last_review(world))
    return len(times - {EPOCH}) - 1


def _settled_waits(world: World, recorder: Recorder) -> dict[str, float]:
    """Runs until the pods that have been refused so far are served, and returns their waits."""
    pods, end = list(recorder.pods.values()), world.clock.elapsed + _TO_SETTLE
    while True:
        waits = waits_for_fleet(list(recorder.pods.values()), recorder.nodes)
        measured = {pod.name: waits[pod.name] for pod in pods if pod.name in waits}
        if math.inf not in measured.values() or world.clock.elapsed >= end:
            return measured
        world.run(5)


def steady(world: World, seconds: float, wave: int = WAVE) -> Steady:
    """Runs churn for this long, and then warns `wave` of the first nodes at once."""
    first, recorder = world.ec2.live(), Recorder(world)
    Churn(world)
    with recorder.following_plans():
        reviews = _run_counting_reviews(world, seconds)
        ready = [node for node in recorder.nodes.values() if node.ready_at]
        refused, waits = len(recorder.pods), _settled_waits(world, recorder)
    running = [machine for machine in first if machine.state == "running"]
    for machine in Random(0).sample(running, wave):
        recorder.warn(machine.id)
    for _ in range(120):
        if math.inf in recorder.waits_for_eviction():
            world.run(1)
    return Steady(
        refused=refused,
        to_fleet=[wait for name, wait in waits.items() if not recorder.pods[name].had_room],
        with_later_calls=list(waits.values()),
        ready_to_open=[max(node.opened_at - (node.ready_at or 0), 0) for node in ready],
        joined_to_open=[node.opened_at - (node.joined_at or 0) for node in ready],
        to_eviction=recorder.waits_for_eviction(),
        reviews=reviews,
    )


def burst(world: World, pods: int = 400, shapes: int = 40) -> Burst:
    """Creates pods of many shapes, each with its own size of disk, and later an urgent one."""
    recorder, random = Recorder(world), Random(1)
    sizes = [(random.randint(5, 14), random.choice((1, 2, 4, 7))) for _ in range(shapes)]
    for number in range(pods):
        cpus, ratio = sizes[number % shapes]
        disk = {"ephemeral-storage": f"{random.randint(5, 1200)}Gi"}
        memory = f"{cpus * ratio * 900 + number % shapes}Mi"
        world.cluster.apply(
            deployment(f"burst-{number}", 1, cpu=str(cpus), memory=memory, requests=disk)
        )
    world.run(URGENT_AFTER)
    world.cluster.apply(deployment("urgent", 1, cpu="15", memory="16Gi", priority=1_000_000))
    world.run(1)
    _settled_waits(world, recorder)
    waits = waits_for_fleet(list(recorder.pods.values()), recorder.nodes)
    urgent = waits.pop("urgent-0")
    calls = {node.called_at for node in recorder.nodes.values()}
    return Burst(len(recorder.nodes), len(calls), max(waits.values()), urgent)


def never_quiet(world: World, seconds: float) -> NeverQuiet:
    """Runs churn for this long, with a spot warning every `WARNING_EVERY` seconds."""
    recorder, began_at = Recorder(world), world.clock.elapsed
    Churn(world)
    count = math.ceil(seconds / WARNING_EVERY) - 1
    for number, machine in enumerate(Random(0).sample(world.ec2.live(), count)):
        world.clock.after(number * WARNING_EVERY, partial(recorder.warn, machine.id))
    reviews = _run_counting_reviews(world, seconds)
    ended_at, nodes = world.clock.elapsed, len(recorder.nodes)
    return NeverQuiet(
        nodes=nodes,
        to_fleet=list(_settled_waits(world, recorder).values()),
        to_eviction=recorder.waits_for_eviction(),
        metrics_gap=longest_gap(recorder.metrics_at, began_at, ended_at),
        passes_gap=longest_gap(recorder.passes_at, began_at, ended_at),
        reviews=reviews,
    )
