"""The stand-in kubelet works out a Node from user data as the node images do."""

import base64

import pytest

from dunnage.bootstrap.boot import Boot
from dunnage.bootstrap.user_data import user_data
from dunnage.config.builtin_catalog import builtin_document
from dunnage.config.catalog import parse_catalog
from dunnage.model.disks import Aggregate, StoragePolicy
from dunnage.model.node_classes import Family, KubeletConfig
from dunnage.model.quantity import GIB
from dunnage.model.resources import CPU, MEMORY, NVIDIA_GPU, PODS, STORAGE, Resources
from dunnage.model.supply import ClusterInfo, Subnet
from dunnage.model.taints import Taint
from dunnage.planning.allocatable import make_option
from dunnage.planning.disks import size_disk
from dunnage_sandbox.kubelet import BootFailure, Machine, node_for
from tests.builders import ZONE_A, node_class, pool, situation

DOCUMENT = builtin_document()
CATALOG = parse_catalog(DOCUMENT)
DESCRIPTIONS = {item["InstanceType"]: item for item in DOCUMENT["instanceTypes"]}
CLUSTER = ClusterInfo("shop", "https://127.0.0.1:1", "Y2E=", "10.100.0.0/16", "1.34")


def boot(text, kind="m5.large", **volumes):
    template = {
        "UserData": base64.b64encode(text.encode()).decode(),
        "BlockDeviceMappings": [
            {"DeviceName": f"/dev/{device}", "Ebs": {"VolumeSize": gib}}
            for device, gib in volumes.items()
        ],
    }
    return node_for(Machine("i-1", "ip-10-0-0-1", ZONE_A, "use1-az1", template, DESCRIPTIONS[kind]))


def mime(*parts):
    body = "".join(f"--B\nContent-Type: {kind}\n\n{text}\n" for kind, text in parts)
    return f'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="B"\n\n{body}--B--\n'


def node_config(kubelet="{}", cluster="{name: shop}"):
    return "application/node.eks.aws", f"spec: {{cluster: {cluster}, kubelet: {kubelet}}}"


@pytest.mark.parametrize(("kind", "memory"), [("m5.large", "6903Mi"), ("m6g.large", "6844Mi")])
def test_an_image_left_to_its_defaults_offers_what_karpenter_documents(kind, memory):
    offered = boot(mime(node_config()), kind)["status"]["allocatable"]
    assert offered == {"cpu": "1930m", "memory": memory, "pods": "29", STORAGE: "17Gi"}


def test_later_node_configs_win_and_their_labels_add_up():
    first = node_config("{config: {maxPods: 10}, flags: ['--node-labels=a=1,b=1']}")
    second = node_config("{config: {maxPods: 20}, flags: ['--node-labels=b=2']}")
    node = boot(mime(first, second))
    assert node["status"]["capacity"]["pods"] == "20"
    assert [node["metadata"]["labels"][key] for key in "ab"] == ["1", "2"]


def test_a_volume_that_no_script_mounts_adds_nothing():
    assert boot(mime(node_config()), xvda=30, xvdb=500)["status"]["capacity"][STORAGE] == "30Gi"


STRIPING = (
    "text/x-shellscript",
    "mdadm -C md0 /dev/xvdb /dev/xvdc; mkfs md0; mount /var/lib/kubelet",
)


def test_a_users_own_array_is_the_sum_of_its_members():
    node = boot(mime(STRIPING, node_config()), xvda=20, xvdb=40, xvdc=40)
    assert node["status"]["capacity"][STORAGE] == "80Gi"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (mime(node_config(cluster="{}")), "no cluster"),
        (mime(node_config("{flags: ['--node-labels=node-role.kubernetes.io/x=']}")), "may not set"),
        (mime(node_config("{flags: ['--node-labels=a=b/c']}")), "no value"),
        (mime(node_config("{config: {kubeReserved: {memory: 9Gi}}}")), "reserves more"),
        (mime(STRIPING, node_config()), "xvdb, xvdc"),
        ("[settings", "cannot read"),
    ],
)
def test_a_node_that_could_not_start_does_not_join(text, cause):
    with pytest.raises(BootFailure, match=cause):
        boot(text)


@pytest.mark.parametrize("family", [Family.AL2023, Family.AL2, Family.BOTTLEROCKET])
@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"instance_store_raid": True},
        {"storage": StoragePolicy(aggregate=Aggregate.RAID0, stripes=3)},
        {
            "kubelet": KubeletConfig(
                max_pods=40,
                kube_reserved={"cpu": "300m"},
                system_reserved={"memory": "200Mi", STORAGE: "2Gi"},
                eviction_hard={"memory.available": "5%", "nodefs.available": "15%"},
            )
        },
    ],
    ids=["plain", "instance store", "striped", "reservations"],
)
@pytest.mark.parametrize("kind", ["m5.large", "m6gd.4xlarge", "g5.12xlarge"])
def test_our_user_data_delivers_the_node_that_was_planned(family, fields, kind):
    booted = node_class(f"{family}-{list(fields)}", family=family, **fields)
    owner = pool(node_class=booted.name)
    world = situation(pools=[owner], classes=[booted], catalog=CATALOG)
    disk = size_disk(booted, CATALOG.types[kind], 100 * GIB)
    planned = make_option(world, owner, CATALOG.types[kind], Subnet("a", ZONE_A), "on-demand", disk)
    taints = (Taint("team", "NoSchedule", "ml"),)
    text = user_data(Boot(CLUSTER, booted, {"team": "ml"}, taints, planned.kubelet, disk))

    node = boot(text, kind, **{v.device.removeprefix("/dev/"): v.size_gib for v in disk.volumes})

    offered = Resources.parse(node["status"]["allocatable"])
    for name in (CPU, MEMORY, PODS, STORAGE, NVIDIA_GPU):
        assert planned.allocatable[name] <= offered[name] <= planned.allocatable[name] * 1.01
    assert node["metadata"]["labels"]["team"] == "ml"
    assert node["spec"]["taints"] == [
        {"key": "dunnage/unregistered", "effect": "NoExecute"},
        {"key": "team", "effect": "NoSchedule", "value": "ml"},
    ]
