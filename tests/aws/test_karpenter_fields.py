"""Each of Karpenter's fields and labels reaches the request, the user data or the Node.

One world has a pool, a class and a pod for each row, and the real handlers launch them all.
"""

import base64
import copy
from types import SimpleNamespace

import botocore.session
import pytest
from botocore.validate import validate_parameters

from dunnage.config.parsing import dig
from dunnage.config.schema.node_class import EC2NodeClassSpec
from dunnage.config.schema.node_labels import WELL_KNOWN
from dunnage.ledger.ledger import Ledger
from dunnage.model import labels
from dunnage_sandbox import manifests as m
from dunnage_sandbox.account.account import Account, document_of
from dunnage_sandbox.account.replies import tags_for
from dunnage_sandbox.timeline import Timeline
from dunnage_sandbox.world import World
from tests.storage.builders import node_config, parts, toml_settings

TRAIT = labels.INSTANCE_PREFIX
ZONE_A, ZONE_B, LOCAL_ZONE = "us-east-1a", "us-east-1b", "us-east-1-bos-1a"
TYPES = (
    "m5.large",
    "m5.xlarge",
    "m6id.large",
    "m6g.large",
    "g5.xlarge",
    "inf2.xlarge",
    "p4d.24xlarge",
)
FIRST_GROUP, SECOND_GROUP = "pg-00000000000000001", "pg-00000000000000002"
INTERRUPTIBLE = "interruptible-capacity-reservation"
RESERVATIONS = {
    "plain": {},
    "block": {"ReservationType": "capacity-block"},
    "lent": {"Interruptible": True},
    "alone": {"Tenancy": "dedicated"},
}
BOTTLEROCKET = {"amiSelectorTerms": [{"alias": "bottlerocket@latest"}]}
KUBELET = {
    "maxPods": 21,
    "kubeReserved": {"cpu": "200m", "memory": "500Mi", "ephemeral-storage": "2Gi"},
    "systemReserved": {"memory": "100Mi"},
    "evictionHard": {"memory.available": "5%", "nodefs.available": "5%", "nodefs.inodesFree": "4%"},
    "evictionSoft": {"memory.available": "500Mi"},
    "evictionSoftGracePeriod": {"memory.available": "1m"},
    "evictionMaxPodGracePeriod": 60,
    "imageGCHighThresholdPercent": 70,
    "imageGCLowThresholdPercent": 50,
    "clusterDNS": ["10.0.0.53"],
    "cpuCFSQuota": False,
    "maxParallelImagePulls": 5,
    "featureGates": {"KubeletTracing": True},
}
EBS = {
    "volumeSize": "50Gi",
    "volumeType": "gp3",
    "iops": 4000,
    "throughput": 250,
    "kmsKeyID": "alias/nodes",
    "snapshotID": "snap-0abc",
    "volumeInitializationRate": 200,
    "deleteOnTermination": False,
}
EBS_SENT = {
    "VolumeSize": 50,
    "VolumeType": "gp3",
    "Iops": 4000,
    "Throughput": 250,
    "Encrypted": True,
    "KmsKeyId": "alias/nodes",
    "SnapshotId": "snap-0abc",
    "VolumeInitializationRate": 200,
    "DeleteOnTermination": False,
}


def row(expected, node_class=None, allowed=None, pod=None, select=None, pool=None, **template):
    """`expected` maps paths, into what `seen` returns, to values or to tests of them."""
    return SimpleNamespace(**locals())


def selecting(values, **given):
    """A row whose pod selects these labels, which its Node must then have."""
    on_node = {f"labels {key}": value for key, value in values.items()}
    return row(on_node | given.pop("expected", {}), select=values, **given)


def traits(**values):
    return selecting({TRAIT + name.replace("_", "-"): value for name, value in values.items()})


def reserved(name, kind, interruptible, bought_as, market, also=None):
    return selecting(
        {labels.RESERVATION_TYPE: kind, labels.RESERVATION_INTERRUPTIBLE: interruptible},
        node_class={"capacityReservationSelectorTerms": [{"tags": {"name": name}}]},
        allowed={labels.CAPACITY_TYPE: ["reserved", "on-demand"]},
        expected={
            f"labels {labels.CAPACITY_TYPE}": "reserved",
            f"labels {labels.RESERVATION_ID}": f"cr-{list(RESERVATIONS).index(name) + 1:017x}",
            "request TargetCapacitySpecification DefaultTargetCapacityType": bought_as,
            "template InstanceMarketOptions MarketType": market,
            "template CapacityReservationSpecification CapacityReservationTarget": bool,
            **(also or {}),
        },
    )


def interface(card, device, kind):
    return {"networkCardIndex": card, "deviceIndex": device, "interfaceType": kind}


ROWS = {
    "pool-template": row(
        {
            "labels team": "ci",
            "labels node-role.kubernetes.io/ci": "",
            "labels node-restriction.kubernetes.io/team": "ci",
            "labels app.kubernetes.io/part-of": "ci",
            "node metadata annotations note": "ours",
            "config kubelet flags 0": lambda flag: (
                "team=ci" in flag and "kubernetes.io" not in flag
            ),
            "config kubelet config registerWithTaints 1": {
                "key": "soft",
                "effect": "PreferNoSchedule",
            },
            "config kubelet config registerWithTaints 2": {
                "key": "start",
                "effect": "PreferNoSchedule",
            },
        },
        metadata={
            "labels": {
                "team": "ci",
                "node-role.kubernetes.io/ci": "",
                "node-restriction.kubernetes.io/team": "ci",
                "app.kubernetes.io/part-of": "ci",
            },
            "annotations": {"note": "ours"},
        },
        select={"node-role.kubernetes.io/ci": ""},
        taints=[{"key": "soft", "effect": "PreferNoSchedule"}],
        startupTaints=[{"key": "start", "effect": "PreferNoSchedule"}],
    ),
    "min-values": row(
        {"types": lambda types: len({name.split(".")[0] for name in types}) >= 4},
        requirements=[{"key": TRAIT + "family", "operator": "Exists", "minValues": 4}],
    ),
    "limits": row({"types": lambda types: "m5.xlarge" not in types}, pool={"limits": {"cpu": 2}}),
    "selectors": row(
        {
            f"labels {labels.ZONE}": ZONE_B,
            "template NetworkInterfaces 0 Groups": lambda groups: len(groups) == 2,
            "template IamInstanceProfile Name": "nodes",
        },
        {
            "subnetSelectorTerms": [{"tags": {"tier": "other"}}],
            "securityGroupSelectorTerms": [{"name": "demo-nodes"}, {"tags": {"tier": "other"}}],
            "role": "nodes",
        },
    ),
    "profile": row(
        {"template IamInstanceProfile Name": "mine"}, {"role": None, "instanceProfile": "mine"}
    ),
    "al2": row(
        {"user_data": lambda text: "/etc/eks/bootstrap.sh demo" in parts(text)[-1][1]},
        {"amiSelectorTerms": [{"alias": "al2@latest"}], "amiFamily": "AL2"},
    ),
    "user-data": row(
        {"user_data": lambda text: "echo mine" in parts(text)[0][1]}, {"userData": "echo mine"}
    ),
    "kubelet": row(
        {f"config kubelet config {name}": value for name, value in KUBELET.items()},
        {"kubelet": KUBELET},
    ),
    "pods-per-core": row({"config kubelet config maxPods": 6}, {"kubelet": {"podsPerCore": 3}}),
    "volumes": row(
        {"template BlockDeviceMappings 1": {"DeviceName": "/dev/xvdb", "Ebs": EBS_SENT}},
        {"blockDeviceMappings": [{"deviceName": "/dev/xvdb", "ebs": EBS, "rootVolume": True}]},
    ),
    "instance-store": row(
        {"config instance localStorage strategy": "RAID0"},
        {"instanceStorePolicy": "RAID0"},
        allowed={labels.INSTANCE_TYPE: ["m6id.large"]},
    ),
    "instance-options": row(
        {
            "template MetadataOptions HttpProtocolIpv6": "enabled",
            "template MetadataOptions HttpPutResponseHopLimit": 2,
            "template MetadataOptions HttpTokens": "optional",
            "template Monitoring Enabled": True,
            "template NetworkInterfaces 0 AssociatePublicIpAddress": False,
            "template NetworkInterfaces 0 Ipv4PrefixCount": 2,
            "request Context": "ctx-1",
        },
        {
            "metadataOptions": {
                "httpProtocolIPv6": "enabled",
                "httpPutResponseHopLimit": 2,
                "httpTokens": "optional",
            },
            "detailedMonitoring": True,
            "associatePublicIPAddress": False,
            "ipPrefixCount": 2,
            "context": "ctx-1",
        },
    ),
    "tags-on-spot": row(
        {
            f"tags {resource} {key}": value
            for resource in (
                "fleet",
                "instance",
                "volume",
                "network-interface",
                "spot-instances-request",
            )
            for key, value in (("team", "ci"), ("eks:eks-cluster-name", "demo"))
        }
        | {f"labels {labels.CAPACITY_TYPE}": "spot"},
        {"tags": {"team": "ci"}},
        allowed={labels.CAPACITY_TYPE: ["spot"]},
    ),
    "nothing-asked": row(
        {
            "tags spot-instances-request": {},
            "template Placement": None,
            "template CpuOptions": None,
            f"labels {labels.TENANCY}": "default",
        }
    ),
    "network-interfaces": row(
        {
            "interfaces": [(0, 0, "interface"), (0, 1, "efa-only"), (1, 0, "efa-only")],
            "template NetworkInterfaces 0 Ipv4PrefixCount": 1,
            "template NetworkInterfaces 1": lambda efa: (
                "Ipv4PrefixCount" not in efa and "ConnectionTrackingSpecification" not in efa
            ),
            "config kubelet config maxPods": 14 * 49 + 2,
            "node status allocatable vpc.amazonaws.com/efa": "2",
        },
        {
            "networkInterfaces": [
                interface(1, 0, "efa-only"),
                interface(0, 0, "interface"),
                interface(0, 1, "efa-only"),
            ],
            "connectionTracking": {"udpTimeout": 40},
            "ipPrefixCount": 1,
        },
    ),
    "efa-for-a-pod": row(
        {"interfaces": [(None, 0, "efa"), (1, 1, "efa"), (2, 1, "efa"), (3, 1, "efa")]},
        pod={"requests": {"vpc.amazonaws.com/efa": "1"}},
    ),
    "connection-tracking": row(
        {
            "template NetworkInterfaces 0 ConnectionTrackingSpecification": {
                "TcpEstablishedTimeout": 300,
                "UdpStreamTimeout": 120,
                "UdpTimeout": 45,
            }
        },
        {
            "connectionTracking": {
                "tcpEstablishedTimeout": 300,
                "udpStreamTimeout": 120,
                "udpTimeout": 45,
            }
        },
    ),
    "nested-virtualization": row(
        {"template CpuOptions NestedVirtualization": "enabled", "types": ["m5.xlarge"]},
        {"cpuOptions": {"nestedVirtualization": "enabled"}},
    ),
    "group-by-name": selecting(
        {labels.PLACEMENT_GROUP_ID: FIRST_GROUP},
        node_class={"placementGroupSelector": {"name": "close"}},
        expected={"template Placement": {"GroupId": FIRST_GROUP}},
    ),
    "partition": selecting(
        {labels.PLACEMENT_PARTITION: "3"},
        node_class={"placementGroupSelector": {"id": SECOND_GROUP}},
        expected={"template Placement": {"GroupId": SECOND_GROUP, "PartitionNumber": 3}},
    ),
    "tenancy-of-a-pool": row(
        {"template Placement Tenancy": "dedicated", f"labels {labels.TENANCY}": "dedicated"},
        allowed={labels.TENANCY: ["dedicated"]},
    ),
    "tenancy-of-a-pod": selecting(
        {labels.TENANCY: "dedicated"}, expected={"template Placement Tenancy": "dedicated"}
    ),
    "reservation": reserved("plain", "default", "false", "on-demand", None),
    "capacity-block": reserved(
        "block",
        "capacity-block",
        "false",
        "capacity-block",
        "capacity-block",
        also={"request OnDemandOptions": None},
    ),
    "interruptible": reserved(
        "lent",
        "default",
        "true",
        "reserved-capacity",
        INTERRUPTIBLE,
        also={"request ReservedCapacityOptions ReservationTypes 0": INTERRUPTIBLE},
    ),
    "dedicated-reservation": reserved(
        "alone",
        "default",
        "false",
        "on-demand",
        None,
        also={"template Placement Tenancy": "dedicated"},
    ),
    "huge-pages": row(
        {
            "user_data": lambda text: toml_settings(text)["kernel"]["sysctl"],
            "node status allocatable hugepages-2Mi": "4Gi",
            f"labels {labels.INSTANCE_TYPE}": "m5.xlarge",
        },
        BOTTLEROCKET | {"userData": '[settings.kernel.sysctl]\n"vm.nr_hugepages" = "2048"'},
        pod={"memory": "4Gi", "requests": {"hugepages-2Mi": "1Gi"}},
    ),
    "local-zone": selecting(
        {labels.ZONE: LOCAL_ZONE, labels.ZONE_ID: "use1-bos1-az1", labels.REGION: "us-east-1"},
        node_class={"subnetSelectorTerms": [{"tags": {"tier": "edge"}}]},
    ),
    "standard-labels": selecting(
        {labels.ARCH: "arm64", labels.OS: "linux", labels.INSTANCE_TYPE: "m6g.large"}
    ),
    "beta-labels": selecting(
        {"beta.kubernetes.io/arch": "amd64", "failure-domain.beta.kubernetes.io/zone": ZONE_B}
    ),
    "instance-labels": traits(
        category="m",
        family="m5",
        generation="5",
        size="xlarge",
        cpu="4",
        memory="16384",
        cpu_manufacturer="intel",
        cpu_sustained_clock_speed_mhz="3100",
        ebs_bandwidth="4750",
        network_bandwidth="1250",
        pods="58",
        hypervisor="nitro",
        capability_flex="false",
        encryption_in_transit_supported="false",
    ),
    "gpu-labels": traits(
        gpu_name="a10g",
        gpu_manufacturer="nvidia",
        gpu_count="1",
        gpu_memory="22888",
        local_nvme="250",
    ),
    "accelerator-labels": traits(
        accelerator_name="inferentia2", accelerator_manufacturer="aws", accelerator_count="1"
    ),
}


def catalog():
    """A few built-in types, one with all that EC2 reports, and a Local Zone with its own price."""
    document = copy.deepcopy(document_of(TYPES))
    (item,) = (item for item in document["instanceTypes"] if item["InstanceType"] == "m5.xlarge")
    item["ProcessorInfo"] |= {
        "SustainedClockSpeedInGhz": 3.1,
        "SupportedFeatures": ["nested-virtualization"],
    }
    card = {"BaselineBandwidthInGbps": 1.25, "MaximumNetworkInterfaces": 4}
    item["NetworkInfo"]["NetworkCards"] = [card]
    item["EbsInfo"]["EbsOptimizedSupport"] = "default"
    item["EbsInfo"]["EbsOptimizedInfo"]["MaximumBandwidthInMbps"] = 4750
    document["zones"].append({"name": LOCAL_ZONE, "id": "use1-bos1-az1"})
    document["offerings"].append(
        {"instanceType": "m5.xlarge", "zone": LOCAL_ZONE, "onDemand": 0.24}
    )
    return document


@pytest.fixture(scope="module")
def world():
    clock = Timeline()
    account = Account(clock, catalog())
    account.network.add_subnet(ZONE_B, {"tier": "other"})
    account.network.add_subnet(LOCAL_ZONE, {"tier": "edge"})
    account.network.add_security_group("other", {"tier": "other"})
    account.add_role("others", profile="mine")
    account.ec2.placement.add("close", "cluster")
    account.ec2.placement.add("racks", "partition", 3)
    for name, fields in RESERVATIONS.items():
        account.market.reserve("m5.xlarge", ZONE_A, 1, {"name": name}, **fields)
    world = World(clock, account, watcher=False)
    documents = []
    for name, case in ROWS.items():
        template = dict(case.template)
        metadata = template.pop("metadata", {})
        pool = m.node_pool(
            name, class_name=name, allowed=case.allowed, node=template, **case.pool or {}
        )
        pool["spec"]["template"]["metadata"] = metadata
        documents += [pool, m.node_class(name, **case.node_class or {})]
        selector = {labels.POOL: name, **(case.select or {})}
        world.cluster.apply(m.pod(name, nodeSelector=selector, **case.pod or {}))
    world.configure(documents)
    world.run_until(lambda: not world.cluster.pending, within=200)
    return world


def seen(world, name):
    """What was sent for a row's one instance, and the Node that came of it."""
    (machine,) = (
        each for each in world.ec2.machines.values() if each.tags[labels.TAG_POOL] == name
    )
    (request,) = (
        each
        for each in world.account.fleet.requests
        if tags_for("fleet", each)[labels.TAG_POOL] == name
    )
    (node,) = (each for each in world.cluster.nodes if each["metadata"]["name"] == machine.name)
    template = machine.template
    text = base64.b64decode(template["UserData"]).decode()
    resources = ("fleet", "instance", "volume", "network-interface", "spot-instances-request")
    return {
        "request": request,
        "types": [
            each["InstanceType"]
            for config in request["LaunchTemplateConfigs"]
            for each in config["Overrides"]
        ],
        "template": template,
        "interfaces": [
            (each.get("NetworkCardIndex"), each["DeviceIndex"], each.get("InterfaceType"))
            for each in template["NetworkInterfaces"]
        ],
        "tags": {kind: tags_for(kind, template) | tags_for(kind, request) for kind in resources},
        "user_data": text,
        "config": node_config(text) if "kind: NodeConfig" in text else None,
        "node": node,
        "labels": node["metadata"]["labels"],
    }


@pytest.mark.parametrize("name", ROWS)
def test_a_field_or_label_is_honoured(world, name):
    assert name not in {pod["metadata"]["name"] for pod in world.cluster.pending}
    found = seen(world, name)
    for path, expected in ROWS[name].expected.items():
        value = dig(found, *(int(step) if step.isdecimal() else step for step in path.split()))
        assert expected(value) if callable(expected) else value == expected, (path, value)


def test_the_rows_cover_every_field_of_a_class_and_every_well_known_label():
    fields = {field.alias for field in EC2NodeClassSpec.model_fields.values()}
    not_karpenters = {"elasticIPSelectorTerms", "ephemeralStorage", "enclaveOptions"}
    written = {name for case in ROWS.values() for name in case.node_class or ()}
    assert written == fields - not_karpenters
    checked = {path.removeprefix("labels ") for case in ROWS.values() for path in case.expected}
    assert checked >= WELL_KNOWN


def test_a_local_zone_has_its_own_price(world):
    claims = Ledger(world.table).claims.values()
    (claim,) = (claim for claim in claims if claim.zone == LOCAL_ZONE)
    assert claim.hourly_cost == pytest.approx(0.24 + 20 * 0.08 / 730)


def test_every_request_is_valid_in_botocores_model(world):
    model = botocore.session.get_session().get_service_model("ec2")
    fleet = model.operation_model("CreateFleet").input_shape
    sent = [(request, fleet) for request in world.account.fleet.requests]
    template = model.shape_for("RequestLaunchTemplateData")
    sent += [(data, template) for data in world.account.templates.data.values()]
    assert len(sent) >= 2 * len(ROWS)
    for value, shape in sent:
        validate_parameters(value, shape)
        assert_enums_hold(value, shape)


def assert_enums_hold(value, shape):
    """Botocore's own validation does not look at enumerations."""
    if shape.type_name == "structure":
        for name, inner in value.items():
            assert_enums_hold(inner, shape.members[name])
    elif shape.type_name == "list":
        for inner in value:
            assert_enums_hold(inner, shape.member)
    elif shape.type_name == "string" and shape.enum:
        assert value in shape.enum
