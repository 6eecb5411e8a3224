"""Tests that one bad object stops nothing else, with the real handlers in the sandbox."""

import pytest

from dunnage.kube.reader import Reader
from dunnage_sandbox import manifests as m
from tests.controllers.removal.stages import MINUTE, ask_to_drain, has_ended, pool, serving, settled
from tests.controllers.worlds import configure, runs_all, told, world_of
from tests.kube.builders import thing

ANY_TEAM = {"requirements": [{"key": "team", "operator": "Exists"}]}


def requiring_team(*values):
    term = {"matchExpressions": [{"key": "team", "operator": "In", "values": list(values)}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    return {"nodeAffinity": required}


def problems(world):
    reader = Reader(world.cluster.api)
    return "\n".join(reader.cluster(reader.nodes()).problems)


def test_pods_get_nodes_despite_a_negative_limit_range():
    world = world_of()
    limits = [{"type": "Container", "default": {"cpu": "-1"}}]
    world.cluster.store.put(
        thing("LimitRange", "odd", {"namespace": "shop"}, spec={"limits": limits})
    )
    world.cluster.apply(m.deployment("web", 2))
    assert runs_all(world)
    assert "LimitRange shop/odd" in problems(world)


def test_pods_get_nodes_despite_a_daemon_set_that_requires_an_invalid_label_value():
    world = world_of()
    agent = m.daemon_set("agent", affinity=requiring_team("a,b"))
    world.cluster.apply(agent, m.deployment("web", 2))
    assert world.run_until(lambda: serving(world) == 2, within=5 * MINUTE)


def test_a_pod_that_requires_an_invalid_label_value_is_named_and_holds_up_no_other():
    world = world_of(m.node_pool(node=ANY_TEAM))
    world.cluster.apply(
        m.pod("odd", affinity=requiring_team("a,b")), m.pod("web", affinity=requiring_team("a"))
    )
    world.run(5 * MINUTE)
    assert [node["metadata"]["labels"]["team"] for node in world.cluster.nodes] == ["a"]
    assert (len(world.ec2.live()), serving(world)) == (1, 1)
    assert "'a,b', which is not a valid label value" in told(world, "Unsupported")["odd"]


def test_a_pod_that_requests_an_absurd_amount_holds_up_no_other():
    world = world_of()
    requests = {"ephemeral-storage": "1e99", "example.com/dongle": "1e99"}
    world.cluster.apply(m.pod("odd", cpu="1e99", memory="1e99", requests=requests), m.pod("web"))
    world.run(5 * MINUTE)
    assert (len(world.ec2.live()), serving(world)) == (1, 1)
    assert "odd" in told(world, "TooLarge")


def test_an_absurd_grace_period_stops_no_other_drain():
    slow = m.deployment("slow", 1, cpu="1500m", terminationGracePeriodSeconds=999_999_999_999)
    world = settled(pool("m5.large"), slow, m.deployment("web", 1, cpu="1500m"))
    nodes = {
        pod["metadata"]["labels"]["app"]: pod["spec"]["nodeName"] for pod in world.cluster.pods
    }
    machines = {machine.name: machine for machine in world.ec2.live()}
    world.cluster.lifecycle.stop_seconds = 60 * MINUTE  # each pod takes its whole grace period
    for machine in machines.values():
        ask_to_drain(world, machine)
    assert world.run_until(has_ended(machines[nodes["web"]]), within=10 * MINUTE)
    assert len(world.cluster.evictions) == 2
    assert machines[nodes["slow"]].state == "running"


def spoil_pod(world):
    (pod,) = world.cluster.pods
    world.cluster.store.patch(pod, {"metadata": {"annotations": {"dunnage/image-size": "huge"}}})


def spoil_node(world):
    (node,) = world.cluster.nodes
    world.cluster.store.patch(node, {"status": {"capacity": {"example.com/dongle": "1e999"}}})


def spoil_budget(world):
    world.cluster.apply(m.pod_budget("web", maxUnavailable="150%"))


@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        (lambda world: None, ""),
        (spoil_pod, "Pod default/web"),
        (spoil_node, "Node ip-"),
        (spoil_budget, "PodDisruptionBudget default/web"),
    ],
    ids=["nothing", "pod", "node", "budget"],
)
def test_an_oversized_node_is_replaced_unless_something_on_it_cannot_be_read(spoil, named):
    world = settled(pool("m5.4xlarge"), m.deployment("web", 1))
    (machine,) = world.ec2.live()
    spoil(world)
    configure(world, pool())
    assert world.run_until(has_ended(machine), within=25 * MINUTE) == (not named)
    assert named in problems(world)
