"""Tests the scheduling constraints that are read from a pod and its volumes."""

import pytest

from dunnage.kube.manifests import cluster_from
from dunnage.model.constraints import HostPort
from dunnage.model.labels import HOSTNAME, ZONE
from dunnage.model.quantity import GIB
from tests.kube.builders import container, node, owned_by, pod, running, shape, thing

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
WEB = {"matchLabels": {"app": "web"}}
EBS = "ebs.csi.aws.com"
USES_DATA = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]


def term(key, *values):
    return {"matchExpressions": [{"key": key, "operator": "In", "values": list(values)}]}


def on_nodes(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


def apart(**fields):
    rule = {"topologyKey": HOSTNAME, "labelSelector": WEB} | fields
    return {"podAntiAffinity": {REQUIRED: [rule]}}


def by_revision():
    return [{"topologyKey": ZONE, "maxSkew": 1, "labelSelector": WEB, "matchLabelKeys": ["rev"]}]


def claim(meta=None, **spec):
    return thing("PersistentVolumeClaim", "data", meta, spec=spec)


def storage_class(mode="WaitForFirstConsumer", meta=None, **fields):
    return thing("StorageClass", "gp3", meta, provisioner=EBS, volumeBindingMode=mode, **fields)


def test_the_node_selector_is_part_of_every_affinity_term():
    old_zone = "failure-domain.beta.kubernetes.io/zone"
    parsed = shape(
        nodeSelector={"team": "a"}, affinity=on_nodes(term(old_zone, "x"), term("gpu", "y"))
    )
    assert list(map(str, parsed.node_terms)) == [
        f"team in [a]; {ZONE} in [x]",
        "gpu in [y]; team in [a]",
    ]


def test_an_empty_term_matches_no_node():
    assert shape(affinity=on_nodes({})).node_terms == ()


@pytest.mark.parametrize(
    ("scope", "reached"),
    [
        ({}, ["default"]),
        ({"namespaces": ["shop"]}, ["shop"]),
        ({"namespaceSelector": {}}, ["default", "shop"]),
        ({"namespaceSelector": {"matchLabels": {"name": "shop"}}}, ["shop"]),
    ],
)
def test_affinity_reaches_the_namespaces_that_it_names(scope, reached):
    (rule,) = shape(affinity=apart(**scope)).anti_affinities
    matched = [
        name
        for name in ("default", "shop")
        if rule.selector.matches(name, {"app": "web"}, {"name": name})
    ]
    assert matched == reached


def test_match_label_keys_take_each_pods_own_value():
    pods = [
        pod(name, {"labels": {"rev": name}}, topologySpreadConstraints=by_revision())
        for name in "ab"
    ]
    selectors = [str(parsed.shape.spreads[0].selector.labels) for parsed in cluster_from(pods).pods]
    assert selectors == ["app in [web]; rev in [a]", "app in [web]; rev in [b]"]


def test_on_the_hosts_network_every_port_is_a_host_port():
    ports = [{"containerPort": 53, "protocol": "UDP"}, {"hostPort": 80, "hostIP": "0.0.0.0"}]
    containers = [container(ports=ports)]
    assert shape(containers=containers).host_ports == (HostPort(80),)
    both = (HostPort(53, "UDP"), HostPort(80))
    assert shape(containers=containers, hostNetwork=True).host_ports == both


def test_priority_comes_from_the_class_or_the_default_class():
    classes = [
        thing("PriorityClass", "high", value=9),
        thing("PriorityClass", "usual", value=2, globalDefault=True),
    ]
    assert (shape(*classes, priorityClassName="high").priority, shape(*classes).priority) == (9, 2)


def test_pods_that_differ_in_any_one_thing_get_different_shapes():
    variations = [
        {},
        {"containers": [container("2")]},
        {"containers": [container("1", image="other")]},
        {"containers": [container("1", ports=[{"hostPort": 80}])]},
        {"initContainers": [container("3")]},
        {"initContainers": [container("3", restartPolicy="Always")]},
        {"nodeSelector": {"team": "a"}},
        {"tolerations": [{"operator": "Exists"}]},
        {"affinity": apart()},
        {"affinity": apart(), "meta": {"namespace": "shop"}},
        {"topologySpreadConstraints": by_revision()},
        {"priority": 5},
        {"resourceClaims": [{"name": "gpu"}]},
        {"volumes": USES_DATA},
        {"meta": {"annotations": {"dunnage/image-size": "9Gi"}}},
    ]
    pods = [pod(f"{copy}{i}", **spec) for copy in "ab" for i, spec in enumerate(variations)]
    shapes = [parsed.shape for parsed in cluster_from(pods).pods]
    assert len(set(shapes)) == len(set(map(id, shapes))) == len(variations)


def test_a_daemons_pods_share_a_shape_though_each_is_pinned_to_its_node():
    pinned = [
        running(name, owned_by("DaemonSet", "agent"), name, affinity=on_nodes(term(HOSTNAME, name)))
        for name in "ab"
    ]
    first, second = cluster_from(pinned).pods
    assert first.shape is second.shape


def test_images_are_sized_under_any_spelling_of_their_name():
    listed = [{"names": ["docker.io/library/app:latest", "x.io/y@sha256:1"], "sizeBytes": GIB}]
    images = [container(image=name) for name in ("app", "x.io/y:v2@sha256:1", "app:v2")]
    cluster = cluster_from([node(status={"images": listed}), pod(containers=images)])
    assert cluster.image_sizes == {"app": GIB, "x.io/y:v2@sha256:1": GIB}


def test_a_bound_volume_ties_its_pod_to_a_zone_and_takes_an_attachment():
    where = {"required": {"nodeSelectorTerms": [term("topology.ebs.csi.aws.com/zone", "b")]}}
    volume = thing("PersistentVolume", "pv", spec={"csi": {"driver": EBS}, "nodeAffinity": where})
    parsed = shape(claim(volumeName="pv"), volume, volumes=USES_DATA * 2)
    assert list(map(str, parsed.volume_terms)) == [f"{ZONE} in [b]"]
    assert parsed.attachments == ((EBS, 1),)


def test_a_generic_ephemeral_volume_follows_the_default_class():
    default = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    zones = [{"matchLabelExpressions": [{"key": ZONE, "values": ["a", "b"]}]}]
    scratch = [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}}]
    parsed = shape(storage_class(meta=default, allowedTopologies=zones), volumes=scratch)
    assert list(map(str, parsed.volume_terms)) == [f"{ZONE} in [a, b]"]
    assert parsed.attachments == ((EBS, 1),)


@pytest.mark.parametrize(
    ("others", "cause"),
    [
        ([], "is not in the input"),
        ([claim(volumeName="pv")], "is bound to volume pv, which is not in the input"),
        ([claim({"deletionTimestamp": "2026-01-01T00:00:00Z"})], "is being deleted"),
        ([claim(storageClassName="gp3"), storage_class("Immediate")], "binds immediately"),
    ],
)
def test_a_claim_that_no_node_would_help_is_named(others, cause):
    obstacle = shape(*others, volumes=USES_DATA).unsupported
    assert obstacle.startswith("volume claim data ")
    assert obstacle.endswith(cause)


@pytest.mark.parametrize(
    ("operator", "values"),
    [
        ("In", ["a,b"]),
        ("In", ["a", "a b"]),
        ("In", ["x" * 64]),
        ("NotIn", ["a,b"]),
        ("Gt", ["-1"]),
        ("Lt", ["0"]),
    ],
)
def test_a_term_with_a_value_that_no_label_can_have_matches_no_node(operator, values):
    void = {"matchExpressions": [{"key": "team", "operator": operator, "values": values}]}
    stuck = shape(affinity=on_nodes(void))
    assert stuck.node_terms == ()
    assert stuck.unsupported.startswith("its node affinity compares team with")

    with_another = shape(affinity=on_nodes(void, term("team", "c", "")))
    assert list(map(str, with_another.node_terms)) == ["team in [, c]"]
    assert not with_another.unsupported

    preferred = [{"weight": 1, "preference": void}]
    preferring = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}
    assert shape(affinity=preferring) == shape()


def test_an_invalid_label_value_in_a_node_selector_or_in_storage_is_named():
    where = {"required": {"nodeSelectorTerms": [term("team", "a,b")]}}
    volume = thing("PersistentVolume", "pv", spec={"nodeAffinity": where})
    teams = [{"matchLabelExpressions": [{"key": "team", "values": ["a,b"]}]}]
    by_class = claim(storageClassName="gp3"), storage_class(allowedTopologies=teams)
    for stuck in (
        shape(nodeSelector={"team": "a,b"}),
        shape(claim(volumeName="pv"), volume, volumes=USES_DATA),
        shape(*by_class, volumes=USES_DATA),
    ):
        assert stuck.unsupported.endswith("team with 'a,b', which is not a valid label value")


def test_a_node_name_may_be_longer_than_a_label_value():
    by_name = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n" * 99]}]}
    assert len(shape(affinity=on_nodes(by_name)).node_terms) == 1
