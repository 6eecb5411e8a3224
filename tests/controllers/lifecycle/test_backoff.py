"""Pods that no new node will take cost few launches, whatever the reason."""

import pytest

from dunnage.model.resources import NVIDIA_GPU
from dunnage_sandbox import manifests as m
from dunnage_sandbox.joining import Boot
from tests.controllers.worlds import (
    configure,
    launch_times,
    metric,
    pending_apps,
    runs_all,
    told,
    world_of,
)

MINUTE, HOUR = 60, 3600
TYPES = ("m5.large", "c5.large", "g4dn.xlarge")
TAINT = "agent=starting:NoSchedule"


def booting(**faults):
    def begin(world):
        world.kubelets.boot = lambda _: Boot(**faults)

    return begin


def dying(world):
    def boot(machine):
        world.clock.after(1, lambda: world.ec2.end(machine.id, "Client.InternalError"))
        return Boot(joins_after=None)

    world.kubelets.boot = boot


def removed_once_ready(world):
    """No diagnosis exists for this: someone ends each node just before its pods would land."""

    def boot(machine):
        world.clock.after(3 * MINUTE, lambda: world.ec2.end(machine.id))
        return Boot(taints=[TAINT])

    world.kubelets.boot = boot


def refusing(world):
    for number in range(5):
        world.cluster.refuse(f"app-{number}", on=lambda _: True)


def mend(world):
    world.kubelets.boot = lambda _: Boot()
    world.cluster.stop_refusing()


CAUSES = {
    "a taint": booting(taints=[TAINT]),
    "a cordon": booting(cordoned=True),
    "a missing label": booting(labels={"team": None}),
    "no room": booting(short={"cpu": "64"}),
    "a surprise daemon": booting(static_pod={"cpu": "1500m"}),
    "a missing device": booting(gpus_after=None),
    "no Node": booting(joins_after=None),
    "instances that die": dying,
    "instances that are ended": removed_once_ready,
    "the scheduler": refusing,
}


def pools(**more):
    """Two pools suit every pod, so that falling back from one to the other is bounded too."""
    return [m.node_pool(name, allowed={"team": ["a"]}, **more) for name in ("default", "other")]


def five_pods(world, *, workloads, gpu=False):
    """Each of them needs a node to itself."""
    for number in range(workloads):
        requests = {NVIDIA_GPU: "1"} if gpu else {}
        cpu = f"{1500 + number}m"
        pods = {"cpu": cpu, "requests": requests, "nodeSelector": {"team": "a"}}
        world.cluster.apply(m.deployment(f"app-{number}", 5 // workloads, **pods))


def failing_world(cause, *, workloads):
    gpu = cause == "a missing device"
    world = world_of(*pools(), types=TYPES if gpu else TYPES[:2])
    CAUSES[cause](world)
    times = launch_times(world)
    five_pods(world, workloads=workloads, gpu=gpu)
    return world, times


@pytest.mark.parametrize("workloads", [1, 5], ids=["one workload", "five workloads"])
@pytest.mark.parametrize("cause", CAUSES)
def test_five_pods_that_no_node_takes_cost_few_launches_and_run_once_the_cause_is_gone(
    cause, workloads
):
    world, times = failing_world(cause, workloads=workloads)
    world.run(2 * HOUR)
    assert len(world.cluster.pending) == 5
    assert 6 <= sum(time < HOUR for time in times) <= 15
    assert 1 <= sum(time >= HOUR for time in times) <= 5

    launched = len(times)
    assert world.run_until(lambda: len(times) > launched, within=30 * MINUTE)
    world.run(30)  # The worst moment is just after a trial node has booted with the fault.
    mend(world)
    assert runs_all(world, within=30 * MINUTE)
    world.cluster.scale("default/app-0", 12)
    assert runs_all(world, within=5 * MINUTE)


def test_a_back_off_names_its_cause_and_what_to_change_in_events_and_metrics():
    world, _ = failing_world("a taint", workloads=1)
    world.run(23 * MINUTE)
    messages = told(world, "BackingOff")
    assert len(messages) == 5
    assert all(TAINT in message and "startupTaints" in message for message in messages.values())
    assert any(name.startswith("app-0") for name in told(world, "DeliveryFailed"))
    assert sum(metric(world, "DeliveryFailures")) == 11
    assert metric(world, "BackedOffPods")[-1] == 5


@pytest.mark.parametrize("cause", ["a taint", "no Node"])
@pytest.mark.parametrize("during_a_trial", [False, True])
def test_an_apply_that_changes_the_pool_ends_the_back_off_at_once(cause, during_a_trial):
    world, times = failing_world(cause, workloads=1)
    assert world.run_until(lambda: len(times) > 10, within=HOUR)
    world.run(MINUTE if during_a_trial else 11 * MINUTE)
    mend(world)
    configure(world, *pools(weight=7))
    assert runs_all(world, within=5 * MINUTE)


def test_an_apply_that_changes_another_pool_leaves_the_back_off_in_force():
    world, times = failing_world("a taint", workloads=1)
    assert world.run_until(lambda: len(times) > 10, within=HOUR)
    configure(world, *pools(), m.node_pool("unrelated", allowed={"team": ["b"]}))
    world.run(10 * MINUTE)
    assert len(times) == 11


def test_a_rollout_of_a_new_image_does_not_reset_the_back_off():
    world, times = failing_world("a taint", workloads=1)
    assert world.run_until(lambda: len(times) > 10, within=HOUR)
    world.cluster.delete("Deployment", "default/app-0")
    world.cluster.apply(m.deployment("next", 5, cpu="1500m", nodeSelector={"team": "a"}))
    world.run(20 * MINUTE)
    assert len(times) == 12


def test_pods_that_are_made_anew_every_few_minutes_are_bounded_too():
    world, times = failing_world("a taint", workloads=1)
    for _ in range(20):
        world.run(3 * MINUTE)
        world.cluster.scale("default/app-0", 0)
        world.run(1)
        world.cluster.scale("default/app-0", 5)
    assert len(times) <= 15


@pytest.mark.parametrize("cause", ["a taint", "a missing label", "the scheduler"])
def test_other_pods_are_served_at_full_speed_meanwhile(cause):
    world, times = failing_world(cause, workloads=1)
    assert world.run_until(lambda: len(times) > 10, within=HOUR)
    tolerant = [{"key": "agent", "operator": "Exists"}]
    world.cluster.apply(m.deployment("others", 8, alone=True, tolerations=tolerant))
    world.run(3 * MINUTE)
    assert "others" not in pending_apps(world)


def test_pods_tied_to_a_family_that_never_joins_do_not_close_the_class_to_others():
    world = world_of(types=TYPES[:2])
    world.kubelets.never_join.add("c5.*")
    tied = {"karpenter.k8s.aws/instance-family": "c5"}
    world.cluster.apply(m.deployment("tied", 5, alone=True, nodeSelector=tied))
    world.run(35 * MINUTE)
    world.cluster.apply(m.deployment("others", 8, cpu="1500m"))
    world.run(2.5 * MINUTE)
    assert pending_apps(world) == ["tied"] * 5


def test_a_static_pool_whose_nodes_are_useless_backs_off_too():
    world = world_of(m.node_pool(replicas=5))
    booting(taints=[TAINT])(world)
    world.run(HOUR)
    assert 6 <= len(world.ec2.machines) <= 15
    mend(world)
    world.run(30 * MINUTE)
    assert len(world.ec2.live()) == 5
    assert not any(node["spec"].get("taints") for node in world.cluster.nodes)
