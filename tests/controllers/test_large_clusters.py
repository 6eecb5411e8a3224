"""On a large cluster, quick passes do the urgent work while a review reads all the pods."""

import pytest

from dunnage.ledger.ledger import Ledger
from dunnage.ledger.status import read_status
from dunnage.model.labels import CAPACITY_TYPE, ZONE
from dunnage_sandbox import manifests as m
from dunnage_sandbox.dynamodb.client import refusal
from dunnage_sandbox.joining import Boot
from dunnage_sandbox.timeline import Killed
from tests.controllers.worlds import configure, launch_times, runs_all, slots, told, world_of

MINUTE = 60


def is_list_of_all_pods(call):
    query = call.arguments.get("query") or {}
    selector, path = query.get("fieldSelector", ""), call.arguments.get("path")
    is_unfinished = selector.startswith("status.phase") and "labelSelector" not in query
    return path == "/api/v1/pods" and is_unfinished


class LargeCluster:
    """A gate under which a small cluster counts 30,000 more pods, and is as slow to list."""

    def __init__(self, world, seconds):
        self.seconds = seconds
        self.lists = []  # when each list of all pods began
        self._clock = world.clock
        world.gates.append(self)

    def __call__(self, call, send):
        reply = send()
        if is_list_of_all_pods(call):
            self.lists.append(self._clock.elapsed)
            for _ in range(self.seconds // 20):  # A real list is paged, and pages come in time.
                self._clock.sleep(20)
        elif call.arguments.get("query") == {"limit": "1"}:
            count = reply["metadata"].get("remainingItemCount", 0) + 30_000
            reply = reply | {"metadata": reply["metadata"] | {"remainingItemCount": count}}
        return reply


def large_world(*documents, seconds=60, **options):
    world = world_of(*documents, **{"watcher": True} | options)
    return world, LargeCluster(world, seconds)


def until_a_list_begins(world, cluster):
    before = len(cluster.lists)
    assert world.run_until(lambda: len(cluster.lists) > before)


def test_a_pod_gets_its_launch_and_its_node_is_opened_in_the_middle_of_a_list_of_all_pods():
    world, cluster = large_world(seconds=80)
    until_a_list_begins(world, cluster)
    launched, began_at = launch_times(world), world.clock.elapsed
    world.cluster.apply(m.pod("web"))
    assert runs_all(world, within=70)
    assert launched[0] - began_at < 5
    assert len(cluster.lists) == 1


def test_quick_passes_buy_once_and_keep_a_spread_even_with_the_pods_that_run():
    world, _ = large_world()
    selector = {"matchLabels": {"app": "web"}}
    spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    rules = {"topologySpreadConstraints": [spread | {"labelSelector": selector}]}
    world.cluster.apply(m.deployment("web", 1, cpu="1500m", **rules))
    for replicas in range(2, 7):
        assert runs_all(world)
        world.run(MINUTE)
        world.cluster.scale("default/web", replicas)
    assert runs_all(world)
    zones = [machine.zone for machine in world.ec2.machines.values()]
    assert sorted(map(zones.count, set(zones))) == [2, 2, 2]


def test_empty_and_drifted_nodes_are_removed_through_reviews():
    world, _ = large_world(watcher=False)
    world.cluster.apply(m.deployment("web", 3, alone=True))
    assert runs_all(world)
    world.cluster.scale("default/web", 1)
    assert world.run_until(lambda: len(world.ec2.live()) == 1, within=15 * MINUTE)
    (old,) = world.ec2.live()
    configure(world, m.node_class(userData="#!/bin/sh\necho changed\n"))
    assert world.run_until(lambda: old.state == "terminated", within=15 * MINUTE)
    world.run(3 * MINUTE)
    assert (len(world.ec2.machines), slots(world), len(world.cluster.pending)) == (4, 1, 0)


def test_a_review_does_not_remove_a_node_that_was_protected_while_it_read():
    world, cluster = large_world(watcher=False)
    world.cluster.apply(m.deployment("web", 1))
    assert runs_all(world)
    world.run(4 * MINUTE)
    world.cluster.scale("default/web", 0)
    world.run(35)  # for the pod to stop
    until_a_list_begins(world, cluster)
    (node,) = world.cluster.nodes
    protection = {"karpenter.sh/do-not-disrupt": "true"}
    world.cluster.store.patch(node, {"metadata": {"annotations": protection}})
    world.run(3 * MINUTE)
    assert not told(world, "Removing")


def test_an_instance_that_ends_during_a_review_is_not_adopted_from_its_old_list():
    world, cluster = large_world(seconds=80)
    world.cluster.apply(m.pod("web"))
    assert runs_all(world)
    until_a_list_begins(world, cluster)
    world.ec2.end(world.ec2.live()[0].id)
    assert world.run_until(lambda: slots(world) == 0, within=75)
    assert not world.run_until(lambda: slots(world), within=2 * MINUTE)


def test_a_review_adopts_an_instance_that_has_no_row_and_no_node():
    world, _ = large_world(watcher=False)
    world.cluster.apply(m.pod("web"))
    assert runs_all(world)
    (machine,) = world.ec2.live()
    world.kubelets.boot = lambda _: Boot(joins_after=None)
    tags = {**machine.tags, "dunnage:launch": "forgotten"}
    world.ec2.launch("m5.large", machine.subnet, machine.template, tags)
    assert world.run_until(lambda: slots(world) == 2, within=8 * MINUTE)


def test_a_taint_that_is_never_lifted_is_bounded_under_quick_passes_too():
    world, _ = large_world(watcher=False)
    world.kubelets.boot = lambda _: Boot(taints=["agent=starting:NoSchedule"])
    world.cluster.apply(m.deployment("web", 5, alone=True))
    world.run(60 * MINUTE)
    assert 10 < len(world.ec2.machines) <= 15


def test_on_a_cluster_that_is_never_quiet_launches_metrics_and_reviews_all_go_on():
    world, cluster = large_world(m.node_pool(allowed={CAPACITY_TYPE: ["spot", "on-demand"]}))
    world.cluster.apply(m.deployment("web", 4, alone=True))
    assert runs_all(world)
    launched, began_at, published = launch_times(world), world.clock.elapsed, [0]
    for step in range(120):
        if step % 9 == 0:
            world.reclaim(list(world.ec2.machines)[step // 9])
        world.lambdas.invoke("reconciler")
        world.run(5)
        lines = (line for invocation in world.lambdas.invocations for line in invocation.lines)
        published.append(sum('"Passes":[' in line for line in lines))
    assert len(launched) >= 13
    assert all(later > earlier for earlier, later in zip(published, published[12:], strict=False))
    assert sum(time > began_at for time in cluster.lists) >= 5
    status = read_status(world.table)
    assert (world.clock.now() - status.reviewed_at).total_seconds() < 3 * MINUTE
    assert status.succeeded_at == status.passed_at


def test_a_slow_list_makes_a_cluster_large_and_a_quick_one_makes_it_small_again():
    world, is_slow = world_of(), [True]

    def gate(call, send):
        if is_slow and is_list_of_all_pods(call):
            world.clock.sleep(20)
        return send()

    world.gates.append(gate)
    world.run(MINUTE)
    assert read_status(world.table).is_large
    is_slow.clear()
    world.run(7 * MINUTE)
    assert not read_status(world.table).is_large


@pytest.mark.parametrize("fault", ["refused", "too slow"])
def test_when_reviews_cannot_finish_launches_go_on_nothing_is_removed_and_status_says_why(fault):
    world, _ = large_world(watcher=False, seconds=0)

    def gate(call, send):
        if call.operation == "describe_instances" and "Filters" in call.arguments:
            if fault == "refused":
                raise refusal("describe_instances", "InternalError", "Sorry", status=500)
            world.clock.sleep(85)
        elif is_list_of_all_pods(call) or "csinodes" in call.arguments.get("path", ""):
            world.clock.sleep(85)
        return send()

    world.gates.append(gate)
    world.cluster.apply(m.deployment("web", 2, alone=True))
    assert runs_all(world)
    world.cluster.scale("default/web", 0)
    world.run(40 * MINUTE)
    assert len(world.ec2.live()) == 2
    problem = read_status(world.table).problems[-1]
    assert "no review has finished" in problem
    assert ("InternalError" if fault == "refused" else "ReconcilerTimeout") in problem


def test_passes_that_follow_each_other_list_all_nodes_twice_a_minute_and_still_see_new_ones():
    world, _ = large_world(seconds=0)
    world.cluster.apply(m.deployment("web", 1, alone=True))
    assert runs_all(world)
    lists = []

    def keep_the_lease_busy(call, send):
        query = call.arguments.get("query") or {}
        if call.function == "reconciler" and call.arguments.get("path") == "/api/v1/nodes":
            world.clock.sleep(0.5)
            world.lambdas.invoke("reconciler")
            if not query.get("labelSelector") and not query.get("fieldSelector"):
                lists.append(call.invocation)
        return send()

    world.gates.append(keep_the_lease_busy)
    world.lambdas.invoke("reconciler")
    world.run(2)
    world.cluster.scale("default/web", 3)
    assert runs_all(world, within=52)
    world.run(10)
    assert max(map(lists.count, lists)) <= 3
    assert not any(claim.is_awaited for claim in Ledger(world.table).claims.values())
    assert len(world.ec2.machines) == 3


def slow_lists_of_nodes(world, seconds):
    def gate(call, send):
        query = call.arguments.get("query") or {}
        is_list = call.arguments.get("path") == "/api/v1/nodes" and query.keys() == {"limit"}
        reply = send()
        if is_list and call.function == "reconciler":
            world.clock.sleep(seconds)
        return reply

    world.gates.append(gate)


def test_while_nodes_arrive_only_the_first_launch_waits_for_a_list_of_all_nodes():
    world, _ = large_world(seconds=20)
    world.run(2 * MINUTE + 25)
    slow_lists_of_nodes(world, 8)
    launched, waits = launch_times(world), []
    for number in range(16):
        created_at = world.clock.elapsed
        world.cluster.apply(m.pod(f"web-{number}", cpu="1900m"))
        world.run(11)
        waits.append(launched[number] - created_at)
    assert waits[0] > 8
    assert max(waits[1:]) < 3


def test_a_pass_learns_of_a_change_to_a_settled_node_from_the_list_that_runs_beside_it():
    world, _ = large_world(seconds=0)
    world.cluster.apply(m.pod("web"))
    assert runs_all(world)
    world.run(2 * MINUTE)
    assert world.run_until(lambda: world.clock.elapsed % MINUTE < 1)
    (node,), read_by_name = world.cluster.nodes, []

    def gate(call, send):
        query = call.arguments.get("query") or {}
        if query.get("fieldSelector") == f"metadata.name={node['metadata']['name']}":
            read_by_name.append(call)
        return send()

    world.gates.append(gate)
    for number in range(10):
        world.cluster.apply(m.pod(f"more-{number}", cpu="1900m"))
        world.run(5)
        if number == 2:
            world.cluster.store.patch(node, {"spec": {"unschedulable": True}})
    assert len(read_by_name) == 1


def test_an_idle_cluster_is_reviewed_only_every_few_minutes_in_whatever_order_nodes_are_listed():
    world, cluster = large_world(seconds=0, watcher=False)
    world.cluster.apply(m.deployment("web", 2, alone=True))
    assert runs_all(world)

    def reversing(call, send):
        reply = send()
        if call.arguments.get("path") != "/api/v1/nodes":
            return reply
        by_name = sorted(reply["items"], key=lambda node: node["metadata"]["name"])
        return reply | {"items": by_name[::-1]}

    world.gates.append(reversing)
    world.run(6 * MINUTE)
    before = len(cluster.lists)
    world.run(10 * MINUTE)
    assert 1 <= len(cluster.lists) - before <= 3


def test_a_pending_pod_is_not_left_to_wait_for_the_slot_of_a_draining_node():
    world, _ = large_world(m.node_pool(limits={"nodes": 1}), seconds=0, watcher=False)
    world.cluster.apply(m.deployment("web", 1, alone=True), m.pod_budget("web", maxUnavailable=1))
    assert runs_all(world)
    world.cluster.scale("default/web", 2)
    world.run(3 * MINUTE)
    world.schedule_retirement(world.ec2.live()[0].id)
    assert world.run_until(
        lambda: any(c.state == "held" for c in Ledger(world.table).claims.values())
    )
    configure(world, m.node_pool(limits={"nodes": 2}))
    assert runs_all(world, within=5 * MINUTE)


def test_a_node_that_is_registered_long_after_it_turned_ready_is_not_bought_again():
    def lose_the_reply_and_then_ec2(call, send):
        reply = send()
        if call.operation == "create_fleet" and len(world.ec2.machines) == 1 and not lost:
            lost.append(call)
            world.outages.begin("ec2", seconds=15 * MINUTE)
            raise Killed
        return reply

    (world, _), lost = large_world(seconds=20, watcher=False), []
    world.gates.append(lose_the_reply_and_then_ec2)
    world.cluster.apply(m.deployment("web", 1))
    assert runs_all(world, within=20 * MINUTE)
    assert len(world.ec2.machines) == 1
