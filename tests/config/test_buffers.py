"""CapacityBuffers are validated, sized and shown in a plan from files."""

import pytest

from dunnage.model.buffers import MAX_BUFFERS
from dunnage_cli.inputs.files import Found
from dunnage_cli.inputs.validation import validated
from dunnage_sandbox import manifests as m
from tests.buffers import buffer, pod_template, runners, scalable, window
from tests.config.documents import TYPE, node, running, with_pool

RUNNER = {"name": "runner"}
WEB = scalable("web")


def placeholders(plan):
    return [pod for launch in plan["launches"] for pod in launch["pods"] if "buffer:" in pod]


def buffer_notes(plan):
    return [note for note in plan["notes"] if note.startswith("Buffer ")]


REFUSALS = [
    ([buffer(replicas=1)], "podTemplateRef: is required, unless there is a scalableRef"),
    ([buffer(podTemplateRef=RUNNER, scalableRef=WEB, replicas=1)], "not be set together"),
    ([buffer(scalableRef=WEB)], "replicas: is required, unless percentage or limits"),
    ([buffer(podTemplateRef=RUNNER, percentage=5), pod_template()], "needs a scalableRef"),
    ([buffer(scalableRef=scalable("web", "Rollout"), replicas=1)], "must be Deployment"),
    ([buffer(scalableRef=WEB, replicas=1001)], "replicas: must be at most 1000"),
    ([buffer(scalableRef=WEB, replicas=1, provisioningStrategy="x")], "active-capacity"),
    ([buffer(scalableRef=WEB, limits={"cpu": "-1"})], "must not be negative"),
    ([buffer(scalableRef=WEB, replicas=1) | {"kind": "CapacityBufer"}], "mean CapacityBuffer?"),
    (runners()[:1], "there is no PodTemplate default/runner"),
    ([runners()[0], pod_template(namespace="ci")], "there is no PodTemplate default/runner"),
    (runners(cpu="two"), "template.spec.containers[0].resources.requests.cpu"),
    (runners(nodeSelectr={}), "did you mean nodeSelector?"),
    (runners(annotations={"dunnage/schedule": "@daily"}), "dunnage/duration: is required"),
    (runners(annotations={"dunnage/duration": "1h"}), "no effect without dunnage/schedule"),
    (runners(annotations={"dunnage/timezone": "UTC"}), "did you mean dunnage/time-zone?"),
    (runners(annotations=window("0 25 * * *", "1h")), "is not a cron schedule"),
    (runners(annotations=window("@daily", "1h", "Berlin")), "is not a time zone"),
    ([m.settings(bufferNamespaces=["ci"])], "has no effect without source: Cluster"),
    (
        [buffer(f"b{n}", scalableRef=WEB, replicas=1) for n in range(MAX_BUFFERS + 1)],
        "there may be at most 100 buffers",
    ),
]


@pytest.mark.parametrize(("documents", "cause"), REFUSALS, ids=[cause for _, cause in REFUSALS])
def test_a_faulty_buffer_is_refused_with_its_cause(refused, documents, cause):
    assert cause in refused([*with_pool(), *documents])


def test_a_pod_template_that_no_buffer_names_is_warned_of(warned):
    assert "no CapacityBuffer names it" in warned([*with_pool(), pod_template()])


def test_what_a_container_runs_is_not_stored():
    documents = runners()
    container = documents[1]["template"]["spec"]["containers"][0]
    container |= {"env": [{"name": "TOKEN", "value": "hunter2"}], "args": ["echo ${HOME}"]}
    inputs = validated([Found(document, "f") for document in documents], strict=True)
    assert "hunter2" not in str(inputs.documents)
    assert "hunter2" in str(documents)


@pytest.mark.parametrize(
    ("spec", "count"),
    [
        ({"replicas": 3}, 3),
        ({"percentage": 25}, 3),
        ({"percentage": 1}, 1),
        ({"percentage": 25, "replicas": 2}, 3),
        ({"percentage": 25, "replicas": 5}, 5),
        ({"limits": {"cpu": "4500m"}}, 4),
        ({"limits": {"cpu": 9, "memory": "2Gi"}, "replicas": 5}, 2),
        ({"limits": {"cpu": 9}, "replicas": 5}, 5),
        ({"replicas": 0}, 0),
    ],
)
def test_the_size_is_the_larger_of_replicas_and_percentage_within_the_limits(planned, spec, count):
    plan = planned([*with_pool(), m.deployment("web", 10), buffer(scalableRef=WEB, **spec)])
    assert len(placeholders(plan)) == count


@pytest.mark.parametrize(
    ("spec", "note", "count"),
    [
        ({"scalableRef": scalable("db"), "replicas": 1}, "there is no Deployment default/db", 0),
        ({"scalableRef": WEB, "limits": {"nvidia.com/gpu": 1}}, "requests nothing that", 0),
        ({"scalableRef": WEB, "limits": {"cpu": 10**6}}, "a buffer may have 1,000 pods", 1000),
    ],
)
def test_a_buffer_that_cannot_be_as_stated_says_why(planned, spec, note, count):
    plan = planned([*with_pool(), m.deployment("web", 0), buffer(**spec)])
    assert note in buffer_notes(plan)[0]
    assert len(placeholders(plan)) == count


def test_buffers_of_one_name_in_two_namespaces_are_two_buffers(planned):
    other = [
        buffer(namespace="ci", podTemplateRef=RUNNER, replicas=1),
        pod_template(namespace="ci"),
    ]
    assert len(placeholders(planned([*with_pool(), *runners(2), *other]))) == 3


def test_at_a_cap_real_pods_of_any_priority_get_the_nodes(planned):
    pods = m.deployment("web", 2, cpu="3", alone=True, priority=-(2**31))
    pool = with_pool(limits={"cpu": 8})
    plan = planned([*pool, pods, *runners(2, cpu="3")])
    assert (plan["unplaced"], placeholders(plan)) == ([], [])
    assert "there is no node for 2 (CapReached)" in buffer_notes(plan)[0]


def test_a_buffer_causes_no_growth_at_a_cap_where_a_real_pod_would(planned):
    full = [*with_pool(limits={"nodes": 1}), node("a"), running("web", "a", cpu="3")]
    assert planned([*full, *runners(1)])["removals"] == []
    [removal] = planned([*full, m.pod("late", cpu="1500m")])["removals"]
    assert removal["reason"] == "GrowAtCap"


def test_growth_at_a_cap_takes_a_buffers_room_for_a_real_pod(planned):
    pool = with_pool(limits={"nodes": 1, "cpu": 8})
    cluster = [node("a"), running("web", "a", cpu="2"), m.pod("late", cpu="5")]
    [launch] = planned([*pool, *cluster, *runners(1)])["launches"]
    assert sorted(launch["pods"]) == ["default/late", "default/web"]


def test_a_pending_pod_takes_the_room_and_the_buffer_gets_the_launch(planned):
    plan = planned([*with_pool(), node("a"), m.pod("web", cpu="3"), *runners(2)])
    assert plan["placed"] == [{"pod": "default/web", "node": "a"}]
    assert len(placeholders(plan)) == 2


def test_a_buffer_uses_a_busy_nodes_room_rather_than_keep_an_empty_node(planned):
    cluster = [node("a"), node("b"), running("web", "b", cpu="500m")]
    plan = planned([*with_pool(), *cluster, *runners(2)])
    assert [(r["node"], r["reason"]) for r in plan["removals"]] == [("a", "Empty")]
    assert buffer_notes(plan) == ["Buffer default/runners: room is ready for 2 of 2 pods"]


def test_no_pod_is_evicted_that_kube_scheduler_would_put_in_a_buffers_room(planned):
    def removed(*buffers):
        nodes = [node(name, creationTimestamp="2026-08-01T00:00:00Z") for name in "abc"]
        pods = [running("web", "b", cpu="1"), running("db", "c", cpu="2500m", protected=True)]
        pool = with_pool(allowed={TYPE: ["m5.xlarge"]}, disruption={"budgets": [{"nodes": "3"}]})
        plan = planned([*pool, *nodes, *pods, *buffers], "--now", "2026-08-03T12:00:00Z")
        return [removal["node"] for removal in plan["removals"]]

    assert removed() == ["a", "b"]
    assert removed(*runners(1, cpu="3500m")) == []


def test_a_dump_that_lacks_the_workload_sizes_its_buffer_by_its_pods(planned):
    pods = [running("web", "a", cpu="1900m") for _ in range(2)]
    pods[1]["metadata"]["name"] = "web-2"
    plan = planned([*with_pool(), node("a"), *pods, buffer(scalableRef=WEB, percentage=100)])
    assert len(placeholders(plan)) == 2


def test_a_disruption_budget_of_the_workload_does_not_hold_its_buffer(planned):
    old = node("a", "m5.4xlarge", creationTimestamp="2026-08-01T00:00:00Z")
    pool = with_pool(disruption={"consolidationPolicy": "WhenEmpty"})
    documents = [*pool, old, *runners(1), m.pod_budget("runner", maxUnavailable=0)]
    plan = planned(documents, "--now", "2026-08-03T12:00:00Z")
    assert [removal["node"] for removal in plan["removals"]] == ["a"]
    assert len(placeholders(plan)) == 1


CONTAINER = {"name": "main", "image": "main"}


@pytest.mark.parametrize(
    ("version", "kind", "spec"),
    [
        ("sparkoperator.k8s.io/v1beta2", "SparkApplication", {"executor": {"instances": 9}}),
        ("ray.io/v1", "RayCluster", {"headGroupSpec": {"template": m.template("head")}}),
        ("argoproj.io/v1alpha1", "Workflow", {"workflowTemplateRef": {"name": "nightly"}}),
        ("example.com/v1", "Pipeline", {"steps": [{"container": CONTAINER}]}),
        ("kubeflow.org/v1", "PyTorchJob", {"specs": {"Worker": {"template": m.template("w")}}}),
    ],
)
def test_another_projects_workload_is_said_to_stand_for_no_pods(warned, version, kind, spec):
    workload = {"apiVersion": version, "kind": kind, "metadata": {"name": "x"}, "spec": spec}
    assert f"a {kind} stands for no pods" in warned([*with_pool(), workload])


def test_another_projects_object_that_runs_nothing_gets_no_warning(warned):
    spec = {"dnsNames": ["example.com"]}
    other = {"apiVersion": "cert-manager.io/v1", "kind": "Certificate", "spec": spec}
    assert warned([*with_pool(), other | {"metadata": {"name": "x"}}]) == ""
