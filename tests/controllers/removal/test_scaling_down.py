"""Saving money, with the real handlers in the sandbox."""

import pytest

from dunnage.kube.transport import KubeError
from dunnage.model.claims import Reason
from dunnage.model.labels import ZONE
from dunnage_sandbox import manifests as m
from tests.controllers.removal.stages import (
    HOUR,
    MINUTE,
    has_ended,
    is_tainted,
    kinds,
    least_serving,
    pool,
    reasons,
    serving,
    settled,
)
from tests.controllers.worlds import configure, slots, told


def test_a_workload_scaled_to_zero_leaves_no_instance_node_or_slot():
    world = settled(pool(), m.daemon_set("agent"), m.deployment("web", 4, alone=True))
    world.cluster.scale("default/web", 0)
    world.run(12 * MINUTE)
    assert (world.ec2.live(), world.cluster.nodes, slots(world)) == ([], [], 0)
    assert list(reasons(world).values()) == [Reason.EMPTY] * 4
    assert not world.cluster.evictions


def test_consolidate_after_counts_from_the_last_pod_to_leave():
    world = settled(pool(disruption={"consolidateAfter": "10m"}), m.deployment("web", 1))
    (machine,) = world.ec2.live()
    world.run(20 * MINUTE)
    world.cluster.scale("default/web", 0)
    world.run(10 * MINUTE)
    assert not is_tainted(world, machine)
    assert world.run_until(has_ended(machine), within=2 * MINUTE)


def test_a_shrunken_workload_moves_to_a_smaller_node_within_its_budget():
    web = m.deployment("web", 15), m.pod_budget("web", maxUnavailable=1)
    world = settled(pool("m5.4xlarge"), *web)
    configure(world, pool())
    world.cluster.scale("default/web", 3)
    world.run(1)
    least = least_serving(world)
    world.run(30 * MINUTE)
    assert (kinds(world), serving(world), least) == (["m5.xlarge"], 3, [2])
    assert len(world.cluster.evictions) == 3


def test_a_drain_that_a_budget_paces_is_not_given_up_for_taking_long():
    web = m.deployment("web", 28, cpu="100m", memory="100Mi"), m.pod_budget("web", maxUnavailable=1)
    world = settled(pool("m5.4xlarge"), *web)
    (large,) = world.ec2.live()
    world.cluster.lifecycle.start_seconds = 50
    configure(world, pool())
    assert world.run_until(has_ended(large), within=HOUR)
    assert len(world.cluster.evictions) == 28
    assert not told(world, "DrainCalledOff") | told(world, "DrainStuck")


def spread(name, replicas, **pods):
    rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    rule["labelSelector"] = {"matchLabels": {"app": name}}
    return m.deployment(name, replicas, topologySpreadConstraints=[rule], **pods)


def test_a_steady_workload_sees_no_launch_and_no_eviction_in_a_day():
    world = settled(
        pool(),
        m.daemon_set("agent"),
        spread("web", 9, cpu="700m", memory="2Gi"),
        m.deployment("cache", 3, cpu="500m", memory="6Gi", alone=True),
        m.deployment("batch", 14, cpu="1500m"),
        types=("c5.large", "c5.xlarge", "c5.2xlarge", "m5.large", "m5.xlarge", "r5.large"),
    )
    world.cluster.scale("default/batch", 5)
    world.run(2 * HOUR)
    so_far = len(world.ec2.machines), len(world.cluster.evictions)
    assert all(so_far)
    world.run(24 * HOUR)
    assert (len(world.ec2.machines), len(world.cluster.evictions)) == so_far
    assert not world.cluster.pending


def test_a_cheaper_type_that_is_never_in_stock_moves_no_pod():
    world = settled(pool("m5.4xlarge"), m.deployment("web", 1))
    world.account.market.limit(0, instance_type="m5.large")
    configure(world, pool("m5.4xlarge", "m5.large"))
    world.run(24 * HOUR)
    assert len(world.account.fleet.requests) > 1
    assert (kinds(world), len(world.ec2.machines), world.cluster.evictions) == (
        ["m5.4xlarge"],
        1,
        [],
    )


@pytest.mark.parametrize("delay", [0, 1])
def test_a_protected_pod_that_lands_as_the_node_is_tainted_keeps_it(delay):
    world = settled(pool(), m.deployment("web", 1))
    (machine,) = world.ec2.live()
    late = [m.pod("precious", protected=True, nodeName=machine.name)]

    def bind_at_the_taint(call, send):
        if call.operation == "PATCH" and late:
            manifest = late.pop()
            world.clock.after(delay, lambda: world.cluster.apply(manifest))
        return send()

    world.gates.append(bind_at_the_taint)
    world.cluster.scale("default/web", 0)
    world.run(30 * MINUTE)
    assert "default/precious" in told(world, "DrainCalledOff")[machine.name]
    assert (machine.state, is_tainted(world, machine)) == ("running", False)
    assert not world.cluster.evictions


@pytest.mark.parametrize(
    "fails",
    [
        lambda path, query: path.endswith("/nodes"),
        lambda path, query: path.endswith("/pods"),
        lambda path, query: path.endswith("/pods") and "continue" in query,
        lambda path, query: "spec.nodeName=ip" in query.get("fieldSelector", ""),
    ],
    ids=["nodes", "pods", "a later page of pods", "the node's own pods"],
)
def test_nothing_is_removed_on_a_read_that_fails(fails):
    world = settled(pool(), m.daemon_set("one"), m.daemon_set("two"), m.deployment("web", 1))
    (machine,) = world.ec2.live()
    world.cluster.api.page_size = 1

    def gate(call, send):
        if call.operation == "GET" and fails(call.arguments["path"], call.arguments["query"] or {}):
            raise KubeError(500, "etcd is unavailable")
        return send()

    world.gates.append(gate)
    world.cluster.scale("default/web", 0)
    world.run(10 * MINUTE)
    assert machine.state == "running"
    world.gates.remove(gate)
    assert world.run_until(has_ended(machine))


def test_when_a_pool_is_renamed_its_empty_nodes_go_and_its_busy_ones_stay():
    world = settled(pool(), m.deployment("web", 2, alone=True))
    configure(world, pool(name="other"))
    world.cluster.scale("default/web", 1)
    world.run(10 * MINUTE)
    assert list(reasons(world).values()) == [Reason.EMPTY]
    assert (len(world.ec2.live()), world.cluster.evictions) == (1, [])
