"""Classes, types and boots for the storage tests, and readers for the user data they yield."""

import email
import shlex
import tomllib

import yaml

from dunnage.bootstrap.boot import Boot
from dunnage.bootstrap.user_data import user_data
from dunnage.config.schema.node_class import EC2NodeClass
from dunnage.model.catalog import Catalog, InstanceType, Offering
from dunnage.model.cluster import Cluster
from dunnage.model.configuration import Config, Settings
from dunnage.model.pools import Pool
from dunnage.model.situation import Situation
from dunnage.model.supply import ClassSupply, ClusterInfo, Image, Subnet, Supply
from dunnage.planning.allocatable import make_option
from dunnage.planning.disks import size_disk

CLUSTER = ClusterInfo("prod", "https://api.example", "Q0VSVA==", "10.100.0.0/16", "1.34")
SUBNET = Subnet("subnet-a", "us-east-1a")


def a_type(name="m5.large", vcpus=2, gib=8, arch="amd64", **fields):
    shape = {"interfaces": 3, "addresses_per_interface": 10, "attachment_slots": 27}
    return InstanceType(name, vcpus, gib * 1024, arch, **shape | fields)


M5_LARGE = a_type()


def mapping(device, gib, root=False, **ebs):
    size = {"volumeSize": f"{gib}Gi"} if gib else {}
    return {"deviceName": f"/dev/{device}", "rootVolume": root, "ebs": size | ebs}


def mappings(**sizes):
    return [mapping(device, gib) for device, gib in sizes.items()]


def a_class(family="AL2023", volumes=(), storage=None, **spec):
    """Compiled from what a user would write, but not yet put through `check_class`."""
    image = {"id": "ami-0abc"} if family == "Custom" else {"alias": f"{family.lower()}@latest"}
    usual = {
        "amiFamily": family,
        "amiSelectorTerms": [image],
        "instanceProfile": "nodes",
        "subnetSelectorTerms": [{"id": "subnet-0abc"}],
        "securityGroupSelectorTerms": [{"id": "sg-0abc"}],
        "blockDeviceMappings": list(volumes),
        "ephemeralStorage": storage or {},
    }
    document = {
        "apiVersion": "karpenter.k8s.aws/v1",
        "kind": "EC2NodeClass",
        "metadata": {"name": "default"},
        "spec": usual | spec,
    }
    return EC2NodeClass.model_validate(document).compiled()


def sizes(disk):
    return {volume.device.removeprefix("/dev/"): volume.size_gib for volume in disk.volumes}


def a_situation(node_class, instance_type=M5_LARGE, observed=None, **settings):
    offerings = {(instance_type.name, SUBNET.zone): Offering(0.096)}
    types = {instance_type.name: instance_type}
    return Situation(
        now=None,
        cluster=Cluster(),
        config=Config({}, {"default": node_class}, Settings(**settings)),
        catalog=Catalog("us-east-1", "", {SUBNET.zone: "use1-az1"}, types, offerings),
        supply=Supply(
            {"default": ClassSupply((SUBNET,), (Image("ami-1"),))}, observed=observed or {}
        ),
    )


def an_option(node_class, instance_type=M5_LARGE, requested=0, **situation):
    return make_option(
        a_situation(node_class, instance_type, **situation),
        Pool("default", "default"),
        instance_type,
        SUBNET,
        "on-demand",
        size_disk(node_class, instance_type, requested),
    )


def rendered(node_class, instance_type=M5_LARGE, labels=None, taints=(), **situation):
    option = an_option(node_class, instance_type, **situation)
    return user_data(Boot(CLUSTER, node_class, labels or {}, taints, option.kubelet, option.disk))


def parts(text):
    return [
        (part.get_content_type(), part.get_payload(decode=True).decode())
        for part in email.message_from_bytes(text.encode()).get_payload()
    ]


def node_config(text):
    content_type, body = parts(text)[-1]
    assert content_type == "application/node.eks.aws"
    return yaml.safe_load(body)["spec"]


def bootstrap_options(text):
    """The options that AL2's bootstrap.sh gets, and the kubelet flags among them."""
    program, _, *words = shlex.split(parts(text)[-1][1].replace("\\\n", ""), comments=True)
    assert program == "/etc/eks/bootstrap.sh"
    options = dict(zip(words[::2], words[1::2], strict=True))
    return options | dict(flag.split("=", 1) for flag in options["--kubelet-extra-args"].split())


def toml_settings(text):
    return tomllib.loads(text)["settings"]
