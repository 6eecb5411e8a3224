"""Digests and row ids are stored, so they must stay those that the first release computed.

A pool or class whose digest changes has every node replaced on upgrade. A pod shape whose digest
changes loses its place on the node that was launched for it. Never update a value here.
"""

import pytest

from dunnage.config.loader import load_config
from dunnage.ledger.launch_history import LaunchHistory
from dunnage.model.constraints import Affinity, HostPort, PodSelector, Spread
from dunnage.model.labels import HOSTNAME, ZONE
from dunnage.model.pods import PodShape
from dunnage.model.supply import ANY, Build, Stock
from dunnage.model.taints import Toleration
from dunnage_sandbox import manifests as m
from tests.builders import NOW, ZONE_A, ZONE_B, affinity, requires, resources, spread

SMALL = resources("250m", "512Mi", pods=1)
SHAPES = {
    "plain": PodShape(SMALL),
    "resources": PodShape(resources("1500m", "3Gi", "10Gi", 1, 2, {"example.com/fpga": 1})),
    "node terms": PodShape(
        SMALL,
        node_terms=(
            requires((ZONE, "In", ZONE_B, ZONE_A), ("team", "NotIn", "b", "a")),
            requires(("a", "Exists"), ("b", "DoesNotExist"), ("c", "Gt", 2), ("d", "Lt", 9)),
            requires(("a", "Gte", 2), ("a", "Lte", 9), ("a", "NotIn", 5)),
            requires(("a", "Exists"), ("a", "NotIn", "x"), ("b", "NotIn"), ("c", "In")),
        ),
    ),
    "volumes": PodShape(
        SMALL,
        node_terms=(requires(("team", "In", "a")),),
        volume_terms=(requires((ZONE, "In", ZONE_A)), requires((ZONE, "NotIn", ZONE_B))),
        attachments=(("ebs.csi.aws.com", 2), ("efs.csi.aws.com", 1)),
    ),
    "topology": PodShape(
        SMALL,
        spreads=(spread(ZONE, "web"), Spread(HOSTNAME, PodSelector(None, frozenset()))),
        affinities=(affinity(ZONE, "cache"),),
        anti_affinities=(
            Affinity(HOSTNAME, PodSelector(requires(("app", "Exists")), frozenset("cab"))),
        ),
    ),
    "tolerations": PodShape(
        SMALL,
        tolerations=(Toleration(operator="Exists"), Toleration("team", "Equal", "a", "NoSchedule")),
    ),
    "host ports": PodShape(SMALL, host_ports=(HostPort(80), HostPort(53, "UDP", "10.0.0.1"))),
    "images and priority": PodShape(SMALL, images=("web:1", "proxy:2"), priority=1000),
}
SHAPE_DIGESTS = {
    "plain": "908970b3930a",
    "resources": "c9d3d0772da8",
    "node terms": "52bc501ddd9b",
    "volumes": "0d479bfde806",
    "topology": "74e6549fe1eb",
    "tolerations": "21be3509873f",
    "host ports": "18402ba00445",
    "images and priority": "5ff5f28ca338",
}

TAINTS = [
    {"key": "team", "value": "a", "effect": "NoSchedule"},
    {"key": "batch", "effect": "NoExecute"},
    {"key": "batch", "effect": "PreferNoSchedule"},
]
METADATA = {"labels": {"team": "a", "empty": ""}, "annotations": {"example.com/owner": "Zoë"}}
POOLS = {
    "taints": ({}, {"taints": TAINTS}),
    "metadata": (METADATA, {}),
    "everything": (
        METADATA,
        {
            "taints": TAINTS,
            "startupTaints": [{"key": "cni", "value": "starting", "effect": "NoExecute"}],
            "requirements": [{"key": ZONE, "operator": "In", "values": [ZONE_A]}],
            "expireAfter": "48h",
            "terminationGracePeriod": "1h",
        },
    ),
}
POOL_DIGESTS = {
    "taints": "c4519ca9a6fb3020",
    "metadata": "8b0f17e42e2c21d1",
    "everything": "d38199028165a5da",
}

KUBELET = {
    "maxPods": 58,
    "podsPerCore": 10,
    "kubeReserved": {"cpu": "200m", "memory": "1Gi", "ephemeral-storage": "2Gi"},
    "systemReserved": {"memory": "100Mi", "pid": "1000"},
    "evictionHard": {"memory.available": "5%", "nodefs.available": "1Gi"},
    "evictionSoft": {"memory.available": "500Mi"},
    "evictionSoftGracePeriod": {"memory.available": "1m30s"},
    "evictionMaxPodGracePeriod": 60,
    "imageGCHighThresholdPercent": 85,
    "imageGCLowThresholdPercent": 70,
    "cpuCFSQuota": False,
    "clusterDNS": ["10.100.0.10"],
}
TUNED_EBS = {
    "volumeSize": "100Gi",
    "iops": 4000,
    "throughput": 250,
    "kmsKeyID": "alias/nodes",
    "snapshotID": "snap-0abc",
    "volumeInitializationRate": 200,
    "deleteOnTermination": False,
}
PLAIN_EBS = {"volumeSize": "50G", "volumeType": "gp2", "encrypted": False}
EVERY_FAMILY = {
    "kubelet": KUBELET,
    "tags": {"team": "a", "empty": ""},
    "metadataOptions": {
        "httpProtocolIPv6": "enabled",
        "httpPutResponseHopLimit": 2,
        "httpTokens": "optional",
    },
    "associatePublicIPAddress": False,
    "detailedMonitoring": True,
    "ipPrefixCount": 1,
    "context": "context-1",
}
CLASSES = {
    "AL2023": {
        "userData": "#!/bin/bash\necho ready\n",
        "blockDeviceMappings": [{"deviceName": "/dev/xvda", "rootVolume": True, "ebs": TUNED_EBS}],
        "ephemeralStorage": {
            "base": "10Gi",
            "perCPU": "2Gi",
            "perMemoryGi": "512Mi",
            "imageHeadroom": "30Gi",
            "max": "500Gi",
        },
        "instanceStorePolicy": "RAID0",
        "elasticIPSelectorTerms": [{"tags": {"use": "nodes"}}],
    },
    "AL2": {
        "amiSelectorTerms": [{"alias": "al2@latest"}],
        "blockDeviceMappings": [{"deviceName": "/dev/xvda", "ebs": PLAIN_EBS}],
        "ephemeralStorage": {"aggregate": "RAID0", "stripes": 2},
    },
    "Bottlerocket": {
        "amiSelectorTerms": [{"alias": "bottlerocket@latest"}],
        "userData": '[settings]\nmotd = "ready"\n',
        "blockDeviceMappings": [
            {"deviceName": "/dev/xvda", "ebs": PLAIN_EBS},
            {"deviceName": "/dev/xvdb", "ebs": TUNED_EBS},
        ],
        "ephemeralStorage": {"sizing": "Fixed"},
        "role": None,
        "instanceProfile": "nodes",
    },
    "Custom": {
        "amiFamily": "Custom",
        "amiSelectorTerms": [{"id": "ami-0123456789abcdef0"}],
        "userData": "#!/bin/bash\n/opt/join\n",
        "blockDeviceMappings": [
            {"deviceName": f"/dev/xvd{letter}", "ebs": PLAIN_EBS} for letter in "abc"
        ],
        "ephemeralStorage": {
            "capacity": "90Gi",
            "aggregate": "External",
            "devices": ["/dev/xvdb", "/dev/xvdc"],
        },
    },
}
CLASS_DIGESTS = {
    "AL2023": "c9bcd9bf3fd43d25",
    "AL2": "dfcd19008858f916",
    "Bottlerocket": "ccacff1ab18f906b",
    "Custom": "c15666c3d1e280d7",
}


def pool_digest(name):
    metadata, spec = POOLS[name]
    document = m.node_pool(node=spec)
    document["spec"]["template"]["metadata"] = metadata
    return load_config([document, m.node_class()]).pools["default"].digest


def class_digest(family):
    document = m.node_class(**EVERY_FAMILY | CLASSES[family])
    return load_config([m.node_pool(), document]).classes["default"].digest


@pytest.mark.parametrize("name", SHAPES)
def test_a_pod_shape_keeps_its_digest(name):
    assert SHAPES[name].digest == SHAPE_DIGESTS[name]


@pytest.mark.parametrize("name", POOLS)
def test_a_pool_keeps_its_digest(name):
    assert pool_digest(name) == POOL_DIGESTS[name]


@pytest.mark.parametrize("family", CLASSES)
def test_a_class_keeps_its_digest(family):
    assert class_digest(family) == CLASS_DIGESTS[family]


@pytest.mark.parametrize(
    ("scope", "row_id"),
    [
        ({"zone": ZONE_A, "subnet": "subnet-a", "pool": "web"}, "us-east-1a spot subnet-a web"),
        ({"zone": ANY}, "* spot * *"),
    ],
)
def test_a_shortage_keeps_its_row_id(table, scope, row_id):
    stock = Stock(instance_type="m5.large", capacity_type="spot", **scope)
    LaunchHistory(table).ran_short(stock, "InsufficientInstanceCapacity", NOW)
    assert [row["id"] for row in table.rows("stock")] == [f"m5.large {row_id}"]
    assert list(LaunchHistory(table).shortages(NOW)) == [stock]


@pytest.mark.parametrize(
    ("disk", "row_id"), [({}, "abc m5.large ami-1 0"), ({"disk_gib": 40}, "abc m5.large ami-1 40")]
)
def test_an_observed_allocatable_keeps_its_row_id(table, disk, row_id):
    build = Build(class_digest="abc", instance_type="m5.large", image="ami-1", **disk)
    LaunchHistory(table).observe(build, 1000, NOW)
    assert [row["id"] for row in table.rows("observed")] == [row_id]
    assert LaunchHistory(table).observed == {build: 1000}
