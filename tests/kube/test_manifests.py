"""Tests building a cluster from files."""

from copy import deepcopy
from datetime import UTC, datetime

import pytest
from kubernetes.client import models

from dunnage.kube.manifests import BadManifests, cluster_from
from dunnage.model.pods import FOREVER
from tests.kube.builders import container, node, owned_by, paths, pod, running, thing, workload


def names(*objects):
    return [pod.name for pod in cluster_from(objects).pending]


def faults(*objects):
    with pytest.raises(BadManifests) as caught:
        cluster_from(objects)
    return str(caught.value).splitlines()


@pytest.mark.parametrize(
    ("kind", "spec", "expected"),
    [
        ("Deployment", {}, ["web-0"]),
        ("Deployment", {"replicas": 0}, []),
        ("StatefulSet", {"replicas": 2, "ordinals": {"start": 5}}, ["web-5", "web-6"]),
        ("Job", {"parallelism": 9, "completions": 2}, ["web-0", "web-1"]),
        ("Job", {"suspend": True}, []),
        ("Job", {"suspend": "No", "parallelism": "2.0"}, ["web-0", "web-1"]),
        ("DaemonSet", {}, []),
    ],
)
def test_a_workload_stands_for_its_replicas(kind, spec, expected):
    assert names(workload(kind, **spec)) == expected


@pytest.mark.parametrize("meta", [owned_by("ReplicaSet", "web-5d9c"), {"labels": {"app": "web"}}])
def test_a_workload_whose_pods_are_in_the_input_adds_none(meta):
    assert names(workload("Deployment", replicas=3), pod("one", meta)) == ["one"]


def test_each_replica_of_a_stateful_set_follows_its_own_claim():
    labels = {"labels": {"topology.kubernetes.io/zone": "b"}}
    cluster = cluster_from(
        [
            workload("StatefulSet", replicas=2, volumeClaimTemplates=[thing("", "data")]),
            thing("PersistentVolumeClaim", "data-web-0", spec={"volumeName": "pv"}),
            thing("PersistentVolume", "pv", labels, spec={"awsElasticBlockStore": {}}),
        ]
    )
    terms = [str(pod.shape.volume_terms[0]) for pod in cluster.pods]
    assert terms == ["topology.kubernetes.io/zone in [b]", ""]


def test_gated_preempting_finished_and_bound_pods_are_not_pending():
    pods = [
        pod("gated", schedulingGates=[{"name": "quota"}]),
        pod("preempting", status={"nominatedNodeName": "node-1"}),
        pod("done", status={"phase": "Succeeded"}),
        running("bound"),
        pod("waiting"),
    ]
    assert names(*pods) == ["waiting"]


def test_other_kinds_and_other_projects_jobs_are_skipped():
    volcano = thing("Job", "train", apiVersion="batch.volcano.sh/v1alpha1", spec={"tasks": []})
    assert names(thing("Service", "web"), volcano) == []


def test_dumps_may_overlap_but_not_disagree():
    assert names(pod(), pod()) == ["web"]
    assert "they differ" in faults(pod(), pod(priority=1))[0]


def test_every_fault_is_reported_with_its_field():
    misspelt = container(resources={"request": {"cpu": "1"}})
    lines = faults(
        pod(containers=[container("2 cores")], tolerations=[{"operator": "Equals"}]),
        workload("Deployment", "api", {"containers": [misspelt]}),
        node(meta={"labels": {"version": 1.10}}),
    )
    assert sorted(line.partition(": ")[0] for line in lines) == [
        "metadata.labels.version",
        "spec.containers[0].resources.requests.cpu",
        "spec.template.spec.containers[0].resources.request",
        "spec.tolerations[0].operator",
    ]


def test_workloads_of_different_kinds_may_share_a_name():
    alike = map(workload, ("Job", "Deployment", "StatefulSet"))
    assert names(*alike) == ["web-0", "web-deployment-0", "web-job-0"]


def test_a_misspelt_field_that_matters_is_not_passed_over():
    template = {"nodeSelecter": {}, "containers": [container(resource={})]}
    assert faults(workload("Deployment", template=template, replica=5)) == [
        "spec.replica: is not a field here; did you mean replicas?",
        "spec.template.spec.nodeSelecter: is not a field here; did you mean nodeSelector?",
        "spec.template.spec.containers[0].resource: is not a field here; did you mean resources?",
    ]


def test_no_real_field_is_taken_for_a_misspelling():
    def unset(model):
        return dict.fromkeys(
            field.serialization_alias or name for name, field in model.model_fields.items()
        )

    containers = [unset(models.V1Container) | container("1")]
    template = unset(models.V1PodSpec) | {"containers": containers}
    for kind in ("Deployment", "StatefulSet", "Job"):
        others = unset(getattr(models, f"V1{kind}Spec")) | {"template": template}
        assert names(workload(kind, **others)) == ["web-0"]


def test_an_absurd_number_of_replicas_is_refused_at_once():
    assert "at most 500,000 pods" in faults(workload("Deployment", replicas=2_000_000_000))[0]


@pytest.mark.parametrize(
    ("value", "until"),
    [
        ("true", FOREVER),
        (True, FOREVER),
        ("a while", FOREVER),
        ("false", None),
        ("1h30m", datetime(2026, 1, 1, 1, 30, tzinfo=UTC)),
    ],
)
def test_do_not_disrupt_protects_when_in_doubt(value, until):
    meta = {"annotations": {"karpenter.sh/do-not-disrupt": value}}
    (annotated,) = cluster_from([pod("web", meta, {"startTime": "2026-01-01T00:00:00Z"})]).pods
    assert annotated.protected_until == until


@pytest.mark.parametrize(
    ("spec", "allowed"),
    [({"minAvailable": 3}, 0), ({"minAvailable": "50%"}, 1), ({"maxUnavailable": "50%"}, 2)],
)
def test_a_budget_with_no_status_allows_what_its_controller_would(spec, allowed):
    budget = thing("PodDisruptionBudget", "all", spec={"selector": {}} | spec)
    (parsed,) = cluster_from([budget, *map(running, "abc")]).budgets
    assert parsed.allowed == allowed


META = owned_by("ReplicaSet", "a-1") | {
    "uid": "1",
    "labels": {"app": "a"},
    "annotations": {"dunnage/image-size": "1Gi"},
    "creationTimestamp": "2026-01-01T00:00:00Z",
}
SPEC = {
    "tolerations": [{"key": "a"}],
    "terminationGracePeriodSeconds": 5,
    "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
}


@pytest.mark.parametrize(
    "sound",
    [
        running("a", META, **SPEC),
        node("a", META, {"images": [{"names": ["a"], "sizeBytes": 1}]}, providerID="aws:///a/i-1"),
        workload("StatefulSet", "a", SPEC, volumeClaimTemplates=[thing("", "logs")]),
        workload("DaemonSet", "a", SPEC),
        thing("PodDisruptionBudget", "a", spec={"selector": {}, "minAvailable": 1}),
    ],
    ids=lambda sound: sound["kind"],
)
def test_a_value_of_the_wrong_type_is_never_a_crash(sound):
    twin = deepcopy(sound)  # read first, so that the damaged one meets the shortcut for replicas
    twin["metadata"]["name"] = "twin"
    refused = 0
    for *above, last in paths(sound):
        for wrong in (None, "text", 1.5, True, [], ["text"], {}, {"a": {}}):
            part = damaged = deepcopy(sound)
            for step in above:
                part = part[step]
            part[last] = wrong
            try:
                cluster_from([twin, damaged])
            except BadManifests:
                refused += 1
    assert refused
