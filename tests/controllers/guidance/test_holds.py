"""A new node is kept for the pods that it was bought for, and for no longer than they need."""

import pytest

from dunnage.ledger.status import read_status
from dunnage.model.labels import CAPACITY_TYPE, ZONE
from dunnage_sandbox import manifests as m
from dunnage_sandbox.delays import Delays
from dunnage_sandbox.joining import Boot
from tests.controllers.guidance.stages import (
    MIXED,
    apps_by_node,
    at_stage,
    guided_world,
    history,
    marked,
    reach,
    tolerated,
)
from tests.controllers.test_large_clusters import LargeCluster
from tests.controllers.worlds import pending_apps, runs_all

AS_PLANNED = [{"small": 1, "large": 1}] * 3
URGENT = {"priority": 1000}


def pods_of(world, app):
    return [pod for pod in world.cluster.pods if pod["metadata"]["labels"]["app"] == app]


@pytest.mark.parametrize("is_large", [False, True])
def test_each_node_gets_the_pods_that_it_was_bought_for(is_large):
    world = guided_world()
    if is_large:
        LargeCluster(world, seconds=60)
    stages = history(world)
    world.cluster.apply(*MIXED)
    assert runs_all(world, within=90)
    world.run(5)

    assert read_status(world.table).is_large == is_large
    assert list(apps_by_node(world).values()) == AS_PLANNED
    assert len(world.ec2.machines) == 3
    assert all(len(tolerated(pod)) == 1 for pod in world.cluster.pods)
    for node in world.cluster.nodes:
        name = node["metadata"]["name"]
        assert [stage for of, stage in stages if of == name] == ["cordon", "taint", None]
    assert not marked(world)


def test_without_the_setting_no_pod_is_patched_and_no_node_is_marked():
    world = guided_world(m.settings(placement="Scheduler"))
    stages = history(world)
    world.cluster.apply(*MIXED)
    assert runs_all(world)
    assert len(world.ec2.machines) > 3
    assert not stages
    assert not any(map(tolerated, world.cluster.pods))


@pytest.mark.parametrize(("watcher", "seconds"), [(True, 3), (False, 5)])
def test_pods_are_bound_soon_after_their_node_turns_ready(watcher, seconds):
    world = guided_world(watcher=watcher, delays=Delays(), boot={"ready_after": 35})
    world.cluster.apply(m.pod("web"))
    node = reach(world, "cordon")
    assert world.run_until(lambda: world.cluster.lifecycle.is_ready(node))
    assert world.run_until(lambda: not world.cluster.pending, within=seconds)
    assert world.run_until(lambda: not marked(world), within=5)


def test_daemons_land_under_the_cordon_before_any_other_pod():
    world = guided_world()
    world.cluster.apply(m.daemon_set("agent"), m.pod("web"))
    reach(world, "taint")
    assert pods_of(world, "agent")


def test_a_node_stays_cordoned_until_its_gpus_show():
    world = guided_world(types=("g4dn.xlarge",), boot={"gpus_after": 40})
    world.cluster.apply(m.pod("train", requests={"nvidia.com/gpu": "1"}))
    reach(world, "cordon")
    world.run(45)
    assert at_stage(world, "cordon")
    assert runs_all(world, within=8)


@pytest.mark.parametrize("is_large", [False, True])
def test_a_later_pod_that_is_planned_onto_an_arriving_node_is_guided_too(is_large):
    world = guided_world()
    if is_large:
        LargeCluster(world, seconds=60)
    world.cluster.apply(m.pod("first"))
    reach(world, "cordon")
    world.cluster.apply(m.pod("later"))
    assert runs_all(world, within=13)
    first, later = map(tolerated, world.cluster.pods)
    assert first == later != []
    assert len(world.ec2.machines) == 1


def test_a_hold_ends_when_its_pods_have_gone():
    world = guided_world()
    stages = history(world)
    world.cluster.apply(m.pod("web"))
    reach(world, "cordon")
    world.cluster.delete("Pod", "default/web")
    world.run(13)
    assert [stage for _, stage in stages] == ["cordon", None]


def test_a_hold_ends_at_its_deadline_if_the_scheduler_refuses_its_pod():
    world = guided_world()
    world.cluster.refuse("web")
    world.cluster.apply(m.pod("web"))
    reach(world, "taint")
    world.run(15)
    assert marked(world)
    world.run(10)
    assert not marked(world)
    assert len(world.ec2.machines) == 1


def test_the_cordon_of_a_node_that_is_slow_to_start_has_a_deadline():
    world = guided_world()
    world.cluster.apply(m.pod("first", cpu="3"))
    assert runs_all(world)
    world.kubelets.boot = lambda _: Boot(ready_after=400)
    world.cluster.apply(m.pod("second", cpu="3"))
    reach(world, "cordon")
    world.run(230)
    assert marked(world)
    world.run(15)
    assert not marked(world)


def test_with_no_node_to_run_on_the_first_cordon_is_short():
    world = guided_world(boot={"ready_after": 400})
    world.cluster.apply(m.pod("web"))
    reach(world, "cordon")
    assert world.run_until(lambda: not marked(world), within=95)


@pytest.mark.parametrize("key", ["node.kubernetes.io/not-ready", "network/agent-not-ready"])
@pytest.mark.parametrize("is_late", [False, True])
def test_an_empty_cluster_comes_up_though_its_network_operator_tolerates_no_cordon(key, is_late):
    """No node starts until the operator runs, and the operator can run only on a starting node."""
    needs_taint = key.startswith("network")
    startup = {"startupTaints": [{"key": key, "effect": "NoSchedule"}]} if needs_taint else {}
    world = guided_world(m.node_pool(node=startup), boot={"ready_after": 5 if needs_taint else 1e6})
    operator = m.deployment("operator", 1, tolerations=[{"key": key, "operator": "Exists"}])
    world.cluster.apply(m.pod("web"), *([] if is_late else [operator]))
    assert world.run_until(lambda: world.cluster.nodes)
    if is_late:
        world.run(8)
        assert at_stage(world, "cordon")
        world.cluster.apply(operator)
    world.run(7)
    assert pending_apps(world) == ["web"]

    (node,) = world.cluster.nodes
    world.cluster.store.patch(node, {"spec": {"taints": []}})
    world.kubelets.set_ready(node["metadata"]["name"], True)
    assert runs_all(world, within=1)


def test_the_tolerations_that_every_pod_is_given_do_not_lift_a_cordon():
    default = {"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute"}
    world = guided_world()
    world.cluster.apply(m.pod("web", tolerations=[default]))
    assert reach(world, "taint")


@pytest.mark.parametrize("limits", [{}, {"nodes": "1"}])
def test_a_pod_of_higher_priority_that_comes_later_is_not_kept_out(limits):
    world = guided_world(m.node_pool(limits=limits))
    world.cluster.apply(m.pod("batch", cpu="3"))
    node = reach(world, "cordon")
    world.cluster.apply(m.pod("urgent", cpu="3", **URGENT))
    assert world.run_until(lambda: world.cluster.lifecycle.is_ready(node))
    world.run(2)
    assert pending_apps(world) == ["batch"]


def test_a_pod_of_higher_priority_ends_a_hold_that_has_its_taint():
    world = guided_world()
    world.cluster.refuse("batch")
    world.cluster.apply(m.pod("batch", cpu="3"))
    reach(world, "taint")
    world.cluster.apply(m.pod("urgent", cpu="3", **URGENT))
    world.run(3)
    assert pending_apps(world) == ["batch"]


def test_a_pod_of_higher_priority_that_cannot_run_on_the_node_ends_no_hold():
    world = guided_world()
    world.cluster.apply(*MIXED, m.pod("urgent", cpu="100", **URGENT))
    world.run(80)
    assert [apps for node, apps in apps_by_node(world).items() if node] == AS_PLANNED


def slow_first_launch(world, seconds):
    delays = iter([seconds])
    world.kubelets.boot = lambda _: Boot(joins_after=next(delays, 30))


def test_a_hold_lasts_while_a_pod_that_could_preempt_waits_for_its_own_node():
    world = guided_world()
    slow_first_launch(world, 65)
    world.cluster.apply(m.pod("urgent", cpu="3", **URGENT), m.pod("batch", cpu="3"))
    reach(world, "taint")
    world.run(30)
    assert pending_apps(world) == ["urgent"]
    assert at_stage(world, "taint")
    assert runs_all(world, within=10)
    assert world.run_until(lambda: not marked(world), within=5)


def test_no_hold_waits_longer_than_a_minute_for_another_node():
    world = guided_world()
    slow_first_launch(world, 500)
    world.cluster.apply(m.pod("urgent", cpu="3", **URGENT), m.pod("batch", cpu="3"))
    reach(world, "taint")
    assert world.run_until(lambda: not marked(world), within=64)


SELECTOR = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": ZONE}
SPREAD = SELECTOR | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
AFFINITY = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [SELECTOR]}}


@pytest.mark.parametrize(
    ("rules", "lasts"),
    [({}, False), ({"topologySpreadConstraints": [SPREAD]}, True), ({"affinity": AFFINITY}, True)],
)
def test_a_hold_lasts_while_a_pod_that_is_tied_to_its_own_waits_for_another_node(rules, lasts):
    world = guided_world(seconds_apart=30)
    world.cluster.apply(m.deployment("web", 2, cpu="3", **rules))
    reach(world, "taint")
    world.run(25)
    assert bool(at_stage(world, "taint")) == lasts
    assert runs_all(world, within=10)
    assert world.run_until(lambda: not marked(world), within=5)


def test_the_nodes_of_a_static_pool_are_never_held():
    world = guided_world(m.node_pool(replicas=1))
    stages = history(world)
    world.cluster.apply(m.pod("web"))
    assert runs_all(world)
    assert not stages
    assert not any(map(tolerated, world.cluster.pods))


def test_the_replacement_for_pods_that_still_run_is_not_held():
    world = guided_world()
    world.cluster.apply(m.deployment("web", 1))
    assert runs_all(world)
    world.run(10)
    stages = history(world)
    (old,) = world.ec2.machines
    world.schedule_retirement(old)
    assert world.run_until(lambda: old not in [machine.id for machine in world.ec2.live()])
    assert len(world.ec2.live()) == 1
    assert not stages


def test_pods_that_are_evicted_before_their_replacement_is_ready_are_guided_to_it():
    world = guided_world(m.node_pool(allowed={CAPACITY_TYPE: ["spot"]}))
    world.cluster.apply(*MIXED)
    assert runs_all(world)
    world.run(10)
    for instance_id in list(world.ec2.machines):
        world.reclaim(instance_id)
    assert world.run_until(lambda: len(world.cluster.pending) == 6, within=130)
    assert runs_all(world)
    assert len(world.ec2.machines) == 6
    assert all(map(tolerated, world.cluster.pods))


def test_the_nodes_of_a_buffer_are_never_held():
    template = {"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "spare"}}
    buffer = {
        "apiVersion": "autoscaling.x-k8s.io/v1beta1",
        "kind": "CapacityBuffer",
        "metadata": {"name": "spare"},
        "spec": {"podTemplateRef": {"name": "spare"}, "replicas": 2},
    }
    world = guided_world(buffer, template | {"template": m.template("spare")})
    stages = history(world)
    world.run(70)
    assert len(world.cluster.nodes) == 1
    assert not stages


@pytest.mark.parametrize(("is_missing", "seconds"), [(False, 0), (True, 2)])
def test_the_taint_waits_briefly_for_a_daemon_that_has_not_landed(is_missing, seconds):
    world = guided_world()

    def hide_daemons(call, send):
        reply = send()
        selector = (call.arguments.get("query") or {}).get("fieldSelector", "")
        return reply | {"items": []} if is_missing and "nodeName=ip-" in selector else reply

    world.gates.append(hide_daemons)
    world.cluster.apply(m.daemon_set("agent"), m.pod("web"))
    node = reach(world, "cordon")
    assert world.run_until(lambda: world.cluster.lifecycle.is_ready(node))
    ready_at = world.clock.elapsed
    assert runs_all(world)
    assert seconds <= world.clock.elapsed - ready_at <= seconds + 1.5


@pytest.mark.parametrize(
    ("tolerations", "stage"), [([{"operator": "Exists"}], "taint"), ([], "cordon")]
)
def test_on_a_large_cluster_the_taint_comes_before_ready_once_all_daemons_have_landed(
    tolerations, stage
):
    world = guided_world(boot={"ready_after": 20})
    LargeCluster(world, seconds=60)
    world.cluster.apply(m.daemon_set("agent", tolerations=tolerations), *MIXED)
    assert world.run_until(lambda: world.cluster.nodes)
    world.run(15)
    assert world.cluster.nodes[0] in at_stage(world, stage)
    assert runs_all(world, within=90)
    assert list(apps_by_node(world).values()) == [{"agent": 1, "small": 1, "large": 1}] * 3


def test_the_watcher_wakes_the_reconciler_when_a_node_is_ready_and_when_its_pods_are_bound():
    world = guided_world()
    world.cluster.apply(m.pod("web"))
    reach(world, "cordon")
    before = len(world.lambdas.invocations)
    world.run(15)
    assert [invocation.function for invocation in world.lambdas.invocations[before:]] == [
        "reconciler"
    ] * 2
