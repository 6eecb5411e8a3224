"""Tests when the watcher wakes the reconciler."""

from datetime import timedelta

import pytest

from dunnage.aws.errors import AwsError
from dunnage.controllers.telemetry import Telemetry
from dunnage.controllers.watcher import LIFETIME, Watcher
from dunnage.kube.transport import KubeError
from tests.kube.builders import UNSCHEDULABLE, Server, node, pending, pod, running

JOINING = [{"key": "dunnage/unregistered", "effect": "NoExecute"}]
REGISTERED = {"labels": {"karpenter.k8s.aws/instance-family": "m5"}}


@pytest.fixture
def server():
    return Server()


def at(server, seconds, *things):
    server.clock.after(seconds, lambda: server.put(*things))


def watch(server, failures=0, log=None):
    """Runs one watcher, and returns the second and the reason of each wake-up."""
    clock, wakes, refusals = server.clock, [], iter(range(failures))
    start = clock.elapsed

    def wake(why):
        if next(refusals, None) is not None:
            raise AwsError("TooManyRequestsException", "slow down")
        wakes.append((clock.elapsed - start, why))

    telemetry = Telemetry("watcher", "prod", ([] if log is None else log).append)
    Watcher(server, clock, wake, telemetry).run(clock.now() + LIFETIME)
    return wakes


def test_a_burst_is_one_wake_up_a_second_after_it_ends(server):
    at(server, 5, pending("a"))
    at(server, 5.5, pending("b"))
    assert watch(server) == [(6.5, "unschedulable pods: 2")]


def test_a_node_that_joins_ends_the_batch_at_once(server):
    at(server, 5, pending())
    at(server, 5.25, node(taints=JOINING))
    assert watch(server) == [(5.25, "unschedulable pods: 1, joined nodes: 1")]


def test_a_wave_of_nodes_is_one_wake_up_a_second(server):
    for step in range(8):
        at(server, 5 + step / 4, node(f"node-{step}", taints=JOINING))
    assert [second for second, _ in watch(server)] == [5, 6, 7]


def test_a_node_that_joined_between_two_watchers_is_found_without_listing_registered_ones(server):
    server.api.page_size = 1
    server.put(*(node(f"old-{number}", REGISTERED) for number in range(9)), node(taints=JOINING))
    server.clock.sleep(3)
    assert watch(server) == [(0, "joined nodes: 1")]
    assert server.sent("GET").count("/api/v1/nodes") == 1


def test_a_node_that_joins_with_the_labels_of_a_registered_one_is_seen_by_the_watch(server):
    at(server, 5, node("custom", REGISTERED, taints=JOINING))
    assert watch(server) == [(5, "joined nodes: 1")]


def test_a_slow_list_of_other_nodes_holds_up_no_pod_and_hides_no_node(server):
    server.api.page_size = 1
    server.put(*(node(f"foreign-{number}") for number in range(20)))
    server.before = lambda method, path, _: server.clock.sleep(path.endswith("nodes"))
    at(server, 2.5, pending(), node(taints=JOINING))
    assert watch(server) == [(4, "unschedulable pods: 1"), (21.25, "joined nodes: 1")]


def test_a_throttled_watch_waits_as_it_is_told_while_the_other_goes_on(server):
    def throttle(method, path, query):
        if path.endswith("nodes") and server.clock.elapsed < 1:
            raise KubeError(429, "busy", retry_after=7)

    server.before = throttle
    at(server, 2, pending(), node(taints=JOINING))
    assert watch(server) == [(3, "unschedulable pods: 1"), (7, "joined nodes: 1")]


def test_a_node_that_joins_with_karpenters_taint_wakes_the_reconciler(server):
    at(server, 5, node(taints=[{"key": "karpenter.sh/unregistered", "effect": "NoExecute"}]))
    assert watch(server) == [(5, "joined nodes: 1")]


def test_a_pod_with_a_time_that_cannot_be_read_still_wakes_the_reconciler(server):
    refusal = UNSCHEDULABLE | {"lastTransitionTime": "0000-01-01T00:00:00Z"}
    at(server, 5, pod(status={"phase": "Pending", "conditions": [refusal]}))
    assert watch(server) == [(6, "unschedulable pods: 1")]


def test_a_steady_stream_wakes_the_reconciler_every_two_seconds(server):
    for step in range(12):
        at(server, 1 + step / 2, pending(f"web-{step}"))
    assert [second for second, _ in watch(server)] == [3, 5.5, 7.5]


def test_pods_and_nodes_that_need_nothing_wake_nobody(server):
    at(server, 5, running("a"), pod("untried", status={"phase": "Pending"}), node())
    assert watch(server) == []
    assert server.clock.elapsed == 60


def test_a_pod_that_stays_unplaceable_does_not_keep_the_reconciler_awake(server):
    at(server, 5, pending())
    for second in range(10, 240, 10):  # the scheduler tries again
        retried = {"status": {"message": f"attempt {second}"}}
        server.clock.after(
            second,
            lambda news=retried: server.store.patch(server.store["pods"]["default/web"], news),
        )
    assert [len(watch(server)) for _ in range(4)] == [1, 1, 0, 0]


def test_a_pod_that_came_between_two_watchers_is_noticed(server):
    server.put(pending())
    server.clock.sleep(3)
    assert watch(server) == [(1, "unschedulable pods: 1")]


@pytest.mark.parametrize(
    ("subresource", "why"), [("status", "unschedulable pods"), ("", "joined nodes")]
)
def test_an_old_object_that_began_to_wait_between_two_watchers_is_noticed(server, subresource, why):
    server.put(pending(), node(taints=JOINING))
    server.clock.sleep(3600)
    writes = [{"time": server.clock.now().isoformat(), "subresource": subresource}]
    for raw in (server.store["pods"]["default/web"], server.store["nodes"]["node-1"]):
        server.store.patch(raw, {"metadata": {"managedFields": writes}})
    assert [reason for _, reason in watch(server)] == [f"{why}: 1"]


def test_an_old_pod_whose_gate_lifts_is_news(server):
    created = (server.clock.now() - timedelta(hours=1)).isoformat()
    server.put(pending("web", {"creationTimestamp": created}, schedulingGates=[{"name": "quota"}]))
    lifted = {"spec": {"schedulingGates": None}}
    server.clock.after(5, lambda: server.store.patch(server.store["pods"]["default/web"], lifted))
    assert watch(server) == [(6, "unschedulable pods: 1")]


def test_a_pod_that_came_while_the_server_was_down_is_noticed(server):
    server.refuse(503, lambda *_: server.clock.elapsed < 20)
    at(server, 5, pending())
    ((second, _),) = watch(server)
    assert 20 < second < 30
    assert len(server.requests) < 20


@pytest.mark.parametrize("news", [[{"type": "ERROR", "object": {"code": 410}}], None])
def test_a_watch_that_breaks_is_resumed(server, monkeypatch, news):
    def take_once(_):
        monkeypatch.undo()
        if news is None:
            raise KubeError(0, "the watch has ended")
        return news

    broken = "dunnage_sandbox.cluster.api.Watch.take"
    server.clock.after(5, lambda: monkeypatch.setattr(broken, take_once))
    at(server, 5, pending())
    assert watch(server) == [(6.25, "unschedulable pods: 1")]


def test_a_wake_up_that_fails_is_tried_again(server):
    at(server, 5, pending())
    assert watch(server, failures=2) == [(8, "unschedulable pods: 1")]


def test_the_last_batch_is_sent_before_the_watcher_ends(server):
    at(server, 59.5, pending())
    assert watch(server) == [(60, "unschedulable pods: 1")]


def test_without_permission_the_watcher_says_so_and_ends_at_once(server):
    log = []
    server.refuse(403)
    watch(server, log=log)
    assert server.clock.elapsed == 0
    assert "rbac.yaml" in log[0]
