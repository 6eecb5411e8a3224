"""Tests what a reading says of a pod besides its shape, and of pods that have finished."""

from datetime import UTC, datetime, timedelta

import pytest

from dunnage.kube.manifests import cluster_from
from dunnage.kube.reader import Reader
from dunnage.model.pods import FOREVER, MAX_GRACE_SECONDS
from dunnage.model.resources import MEMORY
from tests.kube.builders import (
    UNSCHEDULABLE,
    Server,
    container,
    owned_by,
    pending,
    pod,
    running,
    thing,
    workload,
)

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
USES_DATA = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
USES_SCRATCH = [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}}]


def read(raw):
    """Reads a pod twice, since the first of a shape and its replicas are parsed differently."""
    replica = raw | {"metadata": raw["metadata"] | {"name": "replica"}}
    return Server(raw, replica).read().pods


def nominated(name, node):
    return pod(name, status={"phase": "Pending", "nominatedNodeName": node})


def claim_selecting(node, name="data", **spec):
    meta = {"namespace": "default", "annotations": {"volume.kubernetes.io/selected-node": node}}
    return thing("PersistentVolumeClaim", name, meta, spec=spec)


def finished(name, *minutes, node="node-1", phase="Succeeded", meta=None):
    times = [(NOON + timedelta(minutes=minute)).isoformat() for minute in minutes]
    containers = [{"state": {"terminated": {"finishedAt": time}}} for time in times]
    return pod(name, meta, {"phase": phase, "containerStatuses": containers}, nodeName=node)


def test_pods_that_are_nominated_to_a_node_or_await_a_volume_for_it_are_incoming():
    server = Server(
        nominated("preemptor", "node-1"),
        nominated("elsewhere", "node-2"),
        pending("db", volumes=USES_DATA),
        claim_selecting("node-1"),
        pending("build", volumes=USES_SCRATCH),
        claim_selecting("node-1", "build-scratch"),
        pending("stuck"),
    )
    for incoming in (server.read().incoming("node-1"), Reader(server).incoming("node-1")):
        assert [(pod.name, pod.nominated_node, pod.selected_node) for pod in incoming] == [
            ("preemptor", "node-1", None),
            ("db", None, "node-1"),
            ("build", None, "node-1"),
        ]


def test_a_bound_claim_and_a_bound_pod_keep_their_marks_but_bring_nothing_to_a_node():
    landed = running("landed", volumes=USES_SCRATCH)
    landed["status"]["nominatedNodeName"] = "node-1"
    server = Server(
        pending("db", volumes=USES_DATA),
        claim_selecting("node-1", volumeName="pv"),
        landed,
        claim_selecting("node-1", "landed-scratch"),
    )
    cluster = server.read()
    assert cluster.incoming("node-1") == Reader(server).incoming("node-1") == ()
    assert {(pod.nominated_node, pod.selected_node) for pod in cluster.pods} == {(None, None)}


def test_looking_for_incoming_pods_is_one_request_when_no_unbound_pod_has_a_claim():
    server = Server(pending(), *(running(f"db-{i}", volumes=USES_DATA) for i in range(9)))
    server.api.page_size = 2
    assert Reader(server).incoming("node-1") == ()
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("owner", "policy", "expected"),
    [
        ("ReplicaSet", "Always", False),
        ("ReplicaSet", None, False),
        ("Workflow", "Never", True),
        ("EphemeralRunner", "OnFailure", True),
        ("Job", None, True),
    ],
)
def test_a_pod_runs_to_completion_by_its_restart_policy_or_its_job(owner, policy, expected):
    pods = read(running(meta=owned_by(owner, "a"), restartPolicy=policy))
    assert [pod.runs_to_completion for pod in pods] == [expected] * 2


def test_the_replicas_of_a_job_in_a_file_run_to_completion():
    pods = cluster_from([workload("Deployment"), workload("Job", "train")]).pods
    assert [pod.runs_to_completion for pod in pods] == [False, True]


@pytest.mark.parametrize(
    ("value", "cost"),
    [("100", 100), ("-7", -7), ("dear", 0), ("1.5", 0), ("2147483648", 0), ("9" * 5000, 0)],
    ids=lambda value: str(value)[:10],
)
def test_a_deletion_cost_that_is_no_32_bit_integer_is_zero(value, cost):
    meta = {"annotations": {"controller.kubernetes.io/pod-deletion-cost": value}}
    pods = read(running(meta=meta))
    assert [(pod.deletion_cost, pod.shape.unsupported) for pod in pods] == [(cost, "")] * 2


def test_a_refused_pod_says_since_when_and_the_start_of_why():
    refusal = {"lastTransitionTime": NOON.isoformat(), "message": "0/3 nodes: " + "taint, " * 999}
    first, second = read(pod(status={"phase": "Pending", "conditions": [UNSCHEDULABLE | refusal]}))
    assert first.unschedulable_since == second.unschedulable_since == NOON
    assert first.scheduler_message == second.scheduler_message == refusal["message"][:512]


def test_a_terminating_stateful_pod_is_kept_with_its_deadline():
    meta = owned_by("StatefulSet", "db") | {"deletionTimestamp": NOON.isoformat()}
    facts = [(pod.owner_kind, pod.deletion_deadline) for pod in read(running("db-0", meta))]
    assert facts == [("StatefulSet", NOON)] * 2


def test_none_of_these_facts_changes_a_shape():
    meta = {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "5"}}
    pods = [running("plain"), running("job", meta, restartPolicy="Never"), nominated("new", "a")]
    assert len({pod.shape for pod in Server(*pods).read().pods}) == 1


@pytest.mark.parametrize(
    ("stated", "seconds"), [(0, 0), (-5, 1), (600, 600), (999_999_999_999, MAX_GRACE_SECONDS)]
)
def test_a_grace_period_is_bounded(stated, seconds):
    pods = read(running(terminationGracePeriodSeconds=stated))
    assert [pod.grace_seconds for pod in pods] == [seconds] * 2


@pytest.mark.parametrize("time", ["0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59Z"])
def test_extreme_times_and_durations_can_be_added_without_overflow(time):
    meta = {"deletionTimestamp": time, "annotations": {"karpenter.sh/do-not-disrupt": "999999h"}}
    raw = pod("web", meta, {"startTime": time}, terminationGracePeriodSeconds=2**63 - 1)
    for extreme in read(raw):
        grace = timedelta(seconds=extreme.grace_seconds)
        assert extreme.deletion_deadline - grace < extreme.protected_until + grace < FOREVER


def test_a_quantity_is_capped_as_kubernetes_caps_it():
    huge = container(resources={"requests": {MEMORY: "1e99"}})
    assert read(running(containers=[huge]))[0].shape.requests[MEMORY] == 2**63 - 1


def test_each_node_has_the_time_that_its_last_pod_finished_and_the_pods_are_not_kept():
    evicted = finished("evicted", node="node-3", phase="Failed")
    unready = {"type": "Ready", "status": "False", "lastTransitionTime": NOON.isoformat()}
    evicted["status"]["conditions"] = [unready]
    pods = [
        finished("late", 2, 7),
        finished("early", 3),
        finished("daemon", 9, meta=owned_by("DaemonSet", "agent")),
        finished("failed", 1, node="node-2", phase="Failed"),
        finished("timeless", node="node-4"),
        evicted,
        running(),
    ]
    for cluster in (Server(*pods).read(), cluster_from(pods)):
        minutes = {node: time.minute for node, time in cluster.last_finished.items()}
        assert minutes == {"node-1": 7, "node-2": 1, "node-3": 0}
        assert [pod.name for pod in cluster.pods] == ["web"]


def test_a_job_that_ran_between_two_passes_changes_the_count_of_pods():
    server = Server(running())
    before = Reader(server).pod_count()
    server.put(finished("job", 0))
    assert (before, Reader(server).pod_count()) == (1, 2)
