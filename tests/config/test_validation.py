import json
from textwrap import dedent

import pytest

from dunnage.config.faults import InvalidConfig
from dunnage.config.loader import load_config
from dunnage_cli.inputs.files import Found
from dunnage_cli.inputs.validation import validated
from dunnage_sandbox.manifests import deployment, node_class, node_pool, pod, settings
from tests.config.documents import (
    ARCH,
    TRAIT,
    TYPE,
    ZONE,
    labelled,
    requiring,
    volume,
    with_class,
    with_pool,
)

X86_ONLY = {"amiFamily": "AL2023", "amiSelectorTerms": [{"name": "eks-node-al2023-x86_64-*"}]}


def other(api, kind, **spec):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": "x"}, "spec": spec}


def budget(**fields):
    return with_pool(disruption={"budgets": [fields]})


def test_every_fault_comes_at_once_with_file_line_object_and_field(refused):
    text = """\
        apiVersion: karpenter.sh/v1
        kind: NodePool
        metadata: {name: web}
        spec:
          wieght: 3
          template:
            spec:
              nodeClassRef: {name: defualt}
              requirements:
                - key: node.kubernetes.io/instance-type
                  operator: In
                  values:
                    - m5.large
                    - m5.xlareg
        ---
        apiVersion: karpenter.k8s.aws/v1
        kind: EC2NodeClass
        metadata: {name: default}
        spec:
          role: nodes
          amiSelectorTerms: [{alias: al2023@latest}]
          subnetSelectorTerms: [{id: subnet-1}]
          securityGroupSelectorTerms: [{id: sg-1}]
          blockDeviceMappings:
            - deviceName: /dev/xvda
              volumeSize: 50Gi
        ---
        kind: Pod
        metadata: {name: api, namespace: shop}
        spec:
          containers:
            - resources: {requests: {memory: 2GB}}
        """
    faults = [line.split(": ", 4)[1:] for line in refused(dedent(text)).splitlines()]
    assert [fault[:3] for fault in faults] == [
        ["in.yaml:5", "NodePool/web", "spec.wieght"],
        ["in.yaml:8", "NodePool/web", "spec.template.spec.nodeClassRef.name"],
        ["in.yaml:14", "NodePool/web", "spec.template.spec.requirements[0].values[1]"],
        ["in.yaml:25", "EC2NodeClass/default", "spec.blockDeviceMappings[0].ebs"],
        ["in.yaml:26", "EC2NodeClass/default", "spec.blockDeviceMappings[0].volumeSize"],
        ["in.yaml:32", "Pod/shop/api", "spec.containers[0].resources.requests.memory"],
    ]
    advice = ("weight?", "default?", "m5.xlarge?", "is required", "under ebs:", "20Gi")
    assert all(fault[3].endswith(end) for fault, end in zip(faults, advice, strict=True))


REFUSALS = [
    (requiring(TYPE, "In", "m5.large", "z99.mega"), "z99.mega is not an instance type"),
    (requiring(TRAIT + "family", "In", "m55"), "m55 is not an instance family"),
    (requiring(TRAIT + "cpu", "Gt", "5000"), "matches no instance type"),
    (requiring(TRAIT + "cpu", "Gt", "many"), "Gt takes exactly one whole number"),
    (requiring(TRAIT + "famly", "In", "m5"), f"did you mean {TRAIT}family?"),
    (requiring(ARCH, "In", "x86_64"), "none of amd64, arm64"),
    (requiring(ARCH, "in", "amd64"), "did you mean In?"),
    (requiring(ZONE, "In", "use1-az1"), "no zone of the catalog"),
    (requiring("kubernetes.io/os", "In", "windows"), "Windows nodes are not supported"),
    (requiring("karpenter.sh/capacity-type", "In", "ondemand"), "did you mean on-demand?"),
    (requiring("karpenter.sh/capacity-type", "In", "reserved"), "selects no reservation"),
    (requiring(TYPE, "In", "m5.large", minValues=2), "only 1 are listed"),
    (with_pool(allowed={TYPE: ["m6g.large"], ARCH: ["amd64"]}), "matches no instance type"),
    (labelled({"topology.kubernetes.io/zones": "a"}), "did you mean topology.kubernetes.io/zone?"),
    (labelled({"karpenter.sh/nodepool": "x"}), "Dunnage sets this label itself"),
    (labelled({"team": "a b"}), "not a valid label value"),
    (labelled({"team": "a"}, allowed={"team": ["b"]}), "a requirement wants it in [b]"),
    (labelled({ARCH: "arm64"}, allowed={ARCH: ["amd64"]}), "cannot all hold"),
    ([node_pool()], "no EC2NodeClass named default"),
    ([node_pool(allowed={ARCH: ["arm64"]}), node_class(**X86_ONLY)], "runs on its arm64"),
    (
        [node_pool(allowed={TYPE: ["m5.large", "m6g.large"]}), node_class(**X86_ONLY)],
        "runs on m6g.large (arm64)",
    ),
    ([other("karpenter.sh/v1beta1", "NodePool")], "write it as karpenter.sh/v1"),
    ([other("karpenter.k8s.aws/v1beta1", "EC2NodeClass")], "write it as karpenter.k8s.aws/v1"),
    ([other("karpenter.sh/v1alpha5", "Provisioner")], "karpenter.sh/v1 NodePool"),
    ([other("karpenter.k8s.aws/v1alpha1", "AWSNodeTemplate")], "karpenter.k8s.aws/v1 EC2NodeClass"),
    ([other("karpenter.sh/v1", "Nodepool")], "did you mean NodePool?"),
    ([other("carpenter.sh/v1", "NodePool")], "must be karpenter.sh/v1"),
    ([other("apps/v1", "Deploymnet")], "did you mean Deployment?"),
    (with_pool(limits={"resources": {"cpu": 10}}), "in v1 write limits.cpu"),
    (with_pool(limits={"nodes": -1}), "must not be negative"),
    (with_pool(limits={"nodes": 2.5}), "whole number"),
    (with_pool(limits={"hourlyCost": "lots"}), "must be a number"),
    (with_pool(limits={"nodesPerZone": {"useast-1a": 2}}), "not among the catalog's zones"),
    (with_pool(node={"expireAfter": "30d"}), "not a duration"),
    (with_pool(disruption={"expireAfter": "1h"}), "spec.template.spec.expireAfter"),
    (budget(nodes="120%"), "up to 100%"),
    (budget(schedule="@daily"), "is required with schedule"),
    (budget(schedule="61 * * * *", duration="1h"), "not a cron schedule"),
    (budget(schedule="@daily", duration="1h", timeZone="Mars/Base"), "not a time zone"),
    ([*with_pool(), node_pool(weight=3)], "another NodePool of this name"),
    ([settings(), settings(nodeCost=1) | {"metadata": {"name": "b"}}], "another Settings"),
    (with_class(amiSelectorTerms=[{"alias": "windows2022@latest"}]), "Windows nodes are not"),
    (with_class(amiSelectorTerms=[{"id": "ami-1"}]), "amiFamily: is required"),
    (with_class(instanceProfile="p"), "not both"),
    (with_class(enclaveOptions={"enabled": True}), "enclaveOptions: is not supported"),
    (with_class(tags={"karpenter.sh/nodepool": "x"}), "Karpenter would take"),
    (with_class(blockDeviceMappings=[volume(volumeSize=100)]), "give a unit"),
    (with_class(blockDeviceMappings=[volume(volumeSize="9Gi", iops=10**6)]), "[0].ebs.iops"),
    (with_class(userData="#!/bin/bash\n" + "#" * 17_000), "EC2 takes 16 KB"),
    (with_class(userData="#!/bin/bash\n" + "#" * 15_500), "the rest to join the cluster"),
    (with_class(ephemeralStorage={"perCpu": "1Gi"}), "did you mean perCPU?"),
    ([deployment("web", -1)], "spec.replicas: must be a whole number"),
]


@pytest.mark.parametrize(("documents", "cause"), REFUSALS, ids=[cause for _, cause in REFUSALS])
def test_a_fault_is_refused_with_its_cause(refused, documents, cause):
    assert cause in refused(documents)


AUTO_MODE = {"nodeClassRef": {"group": "eks.amazonaws.com", "kind": "NodeClass", "name": "x"}}
WARNINGS = [
    ([node_pool(node=AUTO_MODE)], "belongs to EKS Auto Mode"),
    ([other("batch/v1", "CronJob")], "stands for no pods"),
    (with_class(ephemeralStorage={"aggregate": "RAID0", "stripes": 8}), "EBS bandwidth"),
    (with_pool(replicas=2, weight=5), "weight: has no effect"),
    (with_pool(replicas=3, limits={"nodes": 2}), "holds the pool to 2"),
    (with_pool(limits={"nodesPerZone": {"us-east-1f": 2}}), "not among the catalog's zones"),
    (requiring(TYPE, "NotIn", "m5.lagre"), "excludes nothing"),
    (requiring(TYPE, "In", "d3en.4xlarge"), "the built-in catalog lacks d3en.4xlarge"),
    ([node_pool(allowed={ARCH: ["arm64", "amd64"]}), node_class(**X86_ONLY)], "its arm64"),
]


@pytest.mark.parametrize(("documents", "cause"), WARNINGS, ids=[cause for _, cause in WARNINGS])
def test_what_would_have_no_effect_is_warned_of(warned, documents, cause):
    assert cause in warned(documents)


def test_a_sound_input_draws_no_remark(warned):
    strangers = [other("hypershift.openshift.io/v1beta1", "NodePool"), other("v1", "Service")]
    twice = with_pool() + with_pool()
    assert warned([*twice, *strangers, other("karpenter.sh/v1", "NodeClaim"), pod("a")]) == ""


def test_a_given_catalog_has_the_last_word(refused, warned, exact):
    assert "has no instance type c6i.large" in refused(requiring(TYPE, "In", "c6i.large"), *exact)
    assert "no zone of the catalog" in refused(requiring(ZONE, "In", "eu-west-1a"), *exact)
    assert "have only 5" in refused(requiring(TRAIT + "family", "Exists", minValues=6), *exact)
    assert "no prices" in warned(requiring("karpenter.sh/capacity-type", "In", "spot"), *exact)


def test_one_fault_does_not_breed_others(refused):
    volumes = [volume(volumeSize="20Gi"), volume("/dev/xvdb", volumeSize="x")]
    policy = {"aggregate": "RAID0", "devices": ["/dev/xvdb"]}
    assert "\n" not in refused(with_class(blockDeviceMappings=volumes, ephemeralStorage=policy))
    assert "\n" not in refused(with_class(role=None))


def test_faults_are_also_given_as_json(dunnage):
    verdict = json.loads(dunnage("validate", with_pool(weight=101), "-o", "json", status=2).out)
    [fault] = verdict["faults"]
    assert not verdict["valid"]
    assert (fault["object"], fault["field"]) == ("NodePool/default", "spec.weight")
    assert json.loads(dunnage("validate", with_pool(), "-o", "json").out)["valid"]


def test_a_stored_configuration_needs_its_classes_too():
    with pytest.raises(InvalidConfig, match=r"NodePool/default: .* no EC2NodeClass named default"):
        load_config([node_pool()])


@pytest.mark.parametrize("written", ["${ROLE}", "$ROLE", "<<ROLE>>"])
def test_a_placeholder_is_filled_outside_user_data(written):
    document = node_class(role=f"x-{written}", userData=f"#!/bin/sh\necho {written}")
    filled = validated([Found(document, "f")], ["ROLE=a=b"], strict=True).config.classes["default"]
    assert (filled.role, filled.user_data) == ("x-a=b", f"#!/bin/sh\necho {written}")


def test_an_unfilled_placeholder_is_a_warning_offline_and_otherwise_an_error(warned):
    documents = [node_pool(allowed={ZONE: ["<<AZ>>"]}), node_class(role="${ROLE}")]
    warnings = warned(documents)
    assert "AZ is not filled in, so this is left out" in warnings
    assert "give --set ROLE=VALUE" in warnings
    with pytest.raises(InvalidConfig, match="ROLE is not filled in"):
        validated([Found(document, "f") for document in documents], ["AZ=us-east-1a"], strict=True)


def test_a_placeholder_that_a_document_cannot_do_without_is_an_error(refused):
    assert "give --set AMI=VALUE" in refused(with_class(amiSelectorTerms=[{"alias": "$AMI"}]))


def test_a_value_can_add_no_field_and_is_checked_like_any_other(refused):
    assert "not an IAM name" in refused(with_class(role="$R"), "--set", "R=x\nuserData: y")


def test_a_value_that_fills_nothing_is_remarked_on(warned, refused):
    assert "did you mean ROLE?" in warned(with_class(role="$ROLE"), "--set", "ROLL=x")
    assert "takes NAME=VALUE" in refused(with_class(), "--set", "ROLE")


def test_what_is_stored_loads_to_the_same_configuration():
    served = [
        document | {"status": {"instanceProfile": "karpenters"}} for document in with_pool(weight=2)
    ]
    inputs = validated([Found(document, "f") for document in served])
    assert load_config(inputs.documents) == inputs.config
    assert inputs.config.classes["default"].instance_profile is None


def test_only_what_a_running_node_cannot_change_is_in_a_digest():
    def digests(pool=None, **spec):
        config = load_config([node_pool(**(pool or {})), node_class(**spec)])
        return config.pools["default"].digest, config.classes["default"].digest

    harmless = {"weight": 5, "limits": {"nodes": 3}, "node": {"expireAfter": "1h", "taints": []}}
    assert digests(harmless, detailedMonitoring=False, amiFamily="AL2023") == digests()
    pool, changed = digests({"node": {"taints": [{"key": "a", "effect": "NoSchedule"}]}}, role="b")
    assert {pool, changed}.isdisjoint(digests())


@pytest.mark.parametrize(
    ("given", "warning"),
    [
        (requiring("eks.amazonaws.com/instance-category", "In", "m"), f"mean {TRAIT}category?"),
        (requiring("node.kubernetes.io/instance-typ", "In", "m5.large"), f"mean {TYPE}?"),
        (with_pool(limits={"memory": 1000}), "limits.memory: 1000 is in bytes"),
        (with_pool(instanceRequirements={"memory": {"min": 16}}), "min: 16 is in bytes"),
        (with_pool(node={"expireAfter": "0s"}), "Never turns expiry off"),
        (
            [*with_pool(), other("argoproj.io/v1alpha1", "Rollout", **deployment("a", 1)["spec"])],
            "a Rollout stands for no pods",
        ),
    ],
)
def test_what_is_valid_but_cannot_be_meant_gets_a_warning(warned, given, warning):
    assert warning in warned(given)


def test_labels_of_ones_own_and_a_limit_of_zero_get_no_warning(warned):
    assert warned(requiring("node.kubernetes.io/lifecycle", "In", "spot")) == ""
    assert warned(with_pool(limits={"memory": 0})) == ""


def test_a_label_that_no_node_has_is_not_blamed_on_the_catalog(refused):
    partition = requiring("karpenter.k8s.aws/placement-group-partition", "In", "1")
    assert "its class has no placementGroupSelector" in refused(partition)
