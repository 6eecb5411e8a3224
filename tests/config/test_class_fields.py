"""What `validate` and `plan` say of a class's interfaces, placement, kubelet and user data."""

import re

import pytest

from dunnage.config.loader import load_config
from dunnage.model import labels
from dunnage_sandbox.manifests import node_class, node_pool, pod
from tests.config.documents import TRAIT, TYPE, labelled, requiring, with_class

BOTTLEROCKET = [{"alias": "bottlerocket@latest"}]


def interfaces(*entries):
    keys = ("networkCardIndex", "deviceIndex", "interfaceType")
    return {"networkInterfaces": [dict(zip(keys, entry, strict=True)) for entry in entries]}


def node_config(spec):
    return {"userData": f"apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: {spec}"}


def toml(text):
    return {"amiSelectorTerms": BOTTLEROCKET, "userData": text}


PRIMARY = (0, 0, "interface")
FAULTS = [
    (interfaces((0, 0, "efa-only")), "needs an entry of type interface at networkCardIndex 0"),
    (interfaces(PRIMARY, PRIMARY), "device 0 of network card 0 more than once"),
    (interfaces(PRIMARY, (1, 0, "efa-only"), (1, 1, "efa-only")), "more than one efa-only"),
    (interfaces(PRIMARY, (1, 0, "efa")), "[1].interfaceType: must be interface or efa-only"),
    (interfaces(PRIMARY, (0, 1, "interface")) | {"associatePublicIPAddress": True}, "several IP"),
    ({"connectionTracking": {"udpTimeout": 61}}, "udpTimeout: must be at most 60"),
    ({"connectionTracking": {"udpTimout": 40}}, "did you mean udpTimeout?"),
    ({"placementGroupSelector": {"id": "pg-1", "name": "a"}}, "either id or name"),
    ({"placementGroupSelector": "racks"}, "must be a mapping of fields"),
    ({"cpuOptions": {"nestedVirtualization": "on"}}, "must be enabled or disabled"),
    ({"kubelet": {"maxpods": 20}}, "did you mean maxPods?"),
    ({"kubelet": {"podPidsLimit": "many"}}, "podPidsLimit: must be a whole number"),
    ({"kubelet": {"registerNode": False}}, "would not join"),
    ({"kubelet": {"reservedSystemCPUs": "0"}}, "a plan cannot allow for it"),
    ({"kubelet": {"podPidsLimit": 9}, "amiSelectorTerms": BOTTLEROCKET}, "set it in userData"),
    ({"kubelet": {"imageGCHighThresholdPercent": 70}}, "LowThresholdPercent (80) must be less"),
    ({"kubelet": {"imageGCLowThresholdPercent": 85}}, "HighThresholdPercent (85); set both"),
    (node_config("{kubelet: {config: {imageGCHighThresholdPercent: 80}}}"), "(80); set both"),
    (node_config("{kubelet: {flags: [--image-gc-high-threshold=70]}}"), "(70); set both"),
    (toml('[settings.kubernetes]\nimage-gc-high-threshold-percent = "60"'), "(60); set both"),
    (node_config("{kubelet: {flags: [--node-labels=node-role.kubernetes.io/x]}}"), "may not set"),
    (toml('[settings.kubernetes.node-labels]\n"app.kubernetes.io/x" = "y"'), "may not set"),
    (node_config("{containerd: {config: {version: 2}}}"), "containerd.config that is not text"),
    (node_config("{containerd: {config: '[plugins'}}"), "containerd.config that is not TOML"),
    (node_config("{kubelet: {config: {shutdownGracePeriod: 30}}}"), "must be a duration"),
    (node_config("{instance: {localStorage: {strategy: raid0}}}"), "none of RAID0"),
    (toml('[settings.kernel.sysctl]\n"vm.nr_hugepages" = 512'), "not a quoted number"),
]


@pytest.mark.parametrize(("spec", "cause"), FAULTS, ids=[cause for _, cause in FAULTS])
def test_what_no_node_could_start_with_is_refused(refused, exact, spec, cause):
    assert cause in refused(with_class(**spec), *exact)


def test_image_thresholds_may_be_split_between_the_class_and_its_user_data(warned):
    low = node_config("{kubelet: {config: {imageGCLowThresholdPercent: 50}}}")
    assert warned(with_class(kubelet={"imageGCHighThresholdPercent": 70}, **low)) == ""


@pytest.mark.parametrize(
    "ignored",
    [
        {"networkInterfaces": [{"deviceIndex": 0}]},
        interfaces(PRIMARY, (1, 0, "efa-only")),
        {"connectionTracking": {"udpTimeout": 30}},
        {"connectionTracking": {"udpTimeout": "soon"}},
        {"placementGroupSelector": {}},
        {"cpuOptions": {"nestedVirtualization": "disabled"}},
        {"cpuOptions": {"nestedVirtualization": False}},
    ],
)
def test_a_stored_class_with_a_field_that_had_no_effect_opens_with_the_same_digest(ignored):
    def digest(**spec):
        return load_config([node_class(role="nodes", **spec)]).classes["default"].digest

    assert digest(**ignored) == digest() != digest(cpuOptions={"nestedVirtualization": "enabled"})


@pytest.mark.parametrize(
    "domain", ["node-role.kubernetes.io", "node-restriction.kubernetes.io", "app.kubernetes.io"]
)
def test_a_pool_may_give_a_label_that_kubelet_may_not(planned, domain):
    own = {f"{domain}/name": "ci"}
    (launch,) = planned([*labelled(own), pod("ci", nodeSelector=own)])["launches"]
    assert own.items() <= launch["node"]["metadata"]["labels"].items()


def test_a_family_or_type_that_the_region_lacks_is_a_warning_while_another_matches(
    warned, refused, exact
):
    assert "r7gn is not" in warned(requiring(TRAIT + "family", "In", "r5", "r7gn"), *exact)
    assert "no instance type c6i.large" in warned(
        requiring(TYPE, "In", "m5.large", "c6i.large"), *exact
    )
    assert "r7gn is not" in refused(requiring(TRAIT + "family", "In", "r7gn"), *exact)


def test_a_tenancy_that_ec2_fleet_cannot_launch_is_refused(refused):
    assert "one of default, dedicated" in refused(requiring(labels.TENANCY, "In", "host"))


def test_a_class_that_rules_out_all_of_a_pools_types_is_warned_of(warned):
    pool = node_pool(allowed={TRAIT + "family": ["m5"]})
    documents = [pool, node_class(**interfaces(PRIMARY, (0, 1, "efa-only")))]
    assert "m5.large has no EFA" in warned(documents)


def test_a_plan_from_files_assumes_the_partitions_that_a_pod_asks_for(planned):
    wanted = {labels.PLACEMENT_PARTITION: "2"}
    documents = with_class(placementGroupSelector={"id": "pg-0abc"})
    (launch,) = planned([*documents, pod("db", nodeSelector=wanted)])["launches"]
    assert (wanted | {labels.PLACEMENT_GROUP_ID: "pg-0abc"}).items() <= launch["node"]["metadata"][
        "labels"
    ].items()


def test_nested_virtualization_is_planned_from_a_catalog_that_lists_no_processor_features(planned):
    documents = with_class(cpuOptions={"nestedVirtualization": "enabled"})
    (launch,) = planned([*documents, pod("vm")])["launches"]
    assert all(
        re.match(r".[78]i", name) for name in [launch["instanceType"], *launch["alternatives"]]
    )
