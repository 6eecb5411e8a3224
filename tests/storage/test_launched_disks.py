"""From requests to a launch template, and from that alone to the Node that would join."""

import math
from fractions import Fraction
from types import SimpleNamespace

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from dunnage.aws.templates import Templates, TemplateSpec
from dunnage.bootstrap.boot import Boot
from dunnage.bootstrap.user_data import user_data
from dunnage.config.builtin_catalog import builtin_document
from dunnage.config.catalog import parse_catalog
from dunnage.config.checks_storage import check_class
from dunnage.model.quantity import GIB, MIB
from dunnage.model.resources import CPU, MEMORY, PODS, STORAGE, Resources
from dunnage.planning.provisioning import Provisioner
from dunnage_sandbox.kubelet import Machine, node_for
from tests import builders
from tests.storage.builders import CLUSTER, a_class, mapping

NAMES = ("m5.large", "c6g.xlarge", "r5.4xlarge", "m5d.2xlarge")
DOCUMENT = builtin_document()
DESCRIPTIONS = {item["InstanceType"]: item for item in DOCUMENT["instanceTypes"]}
TYPES = parse_catalog(DOCUMENT).types
CATALOG = builders.catalog({TYPES[name]: TYPES[name].vcpus / 20 for name in NAMES})
VOLUME_KINDS = [{}, {"volumeType": "gp2"}, {"volumeType": "io2", "iops": 1000}]


@st.composite
def classes(draw):
    """A class, with the volumes behind its filesystem and their sizes as written."""
    family = draw(st.sampled_from(["AL2023", "AL2", "Bottlerocket"]))
    striped = draw(st.booleans())
    if family == "Bottlerocket":
        devices = ["xvdda", "xvddb", "xvddc", "xvddd"] if striped else ["xvdb"]
    else:
        devices = ["xvdb", "xvdc", "xvdd", "xvde"] if striped else ["xvda"]
    gibs = draw(st.lists(st.integers(8, 90), min_size=1, max_size=len(devices)))
    written = dict(zip(devices, gibs, strict=False))
    volumes = [
        mapping(*device_and_size, **draw(st.sampled_from(VOLUME_KINDS)))
        for device_and_size in written.items()
    ]
    storage = {
        "aggregate": "RAID0" if striped else "None",
        "base": f"{draw(st.integers(0, 40))}Gi",
        "perCPU": f"{draw(st.integers(0, 9000))}Mi",
        "perMemoryGi": f"{draw(st.integers(0, 900))}Mi",
        "imageHeadroom": f"{draw(st.integers(0, 30))}Gi",
        "max": "16Ti",
    }
    kubelet = {
        "evictionHard": {"nodefs.available": f"{draw(st.integers(1, 30))}%"},
        "kubeReserved": {"ephemeral-storage": f"{draw(st.integers(0, 4))}Gi"},
    } | draw(st.sampled_from([{}, {"maxPods": 17}, {"systemReserved": {"memory": "300Mi"}}]))
    return a_class(family, volumes, storage, kubelet=kubelet), written


def launch_template(node_class, option):
    created = []
    ec2 = SimpleNamespace(
        describe_launch_templates=lambda **_: {"LaunchTemplates": []},
        create_launch_template=lambda **request: created.append(request["LaunchTemplateData"]),
    )
    text = user_data(Boot(CLUSTER, node_class, {}, (), option.kubelet, option.disk))
    Templates(ec2, "prod").ensure(TemplateSpec(node_class, (), "ami-1", option.disk, text))
    return created[0]


def largest_term(node_class, written, instance_type, requested):
    policy, kubelet = node_class.storage, node_class.kubelet
    ratio = policy.base + policy.per_cpu * instance_type.vcpus
    ratio += policy.per_memory_gi * instance_type.memory_mib / 1024
    offered = 1 - Fraction(kubelet.eviction_hard["nodefs.available"][:-1]) / 100
    reserved = int(kubelet.kube_reserved[STORAGE][:-2]) * GIB
    fit = math.ceil((requested + reserved) / offered) + policy.image_headroom if requested else 0
    return max(sum(written.values()) * GIB, ratio, fit)


@settings(max_examples=60)
@given(classes(), st.lists(st.integers(0, 300_000), min_size=1, max_size=5), st.integers(0, 2))
def test_every_alternative_holds_its_pods_on_a_disk_that_is_little_too_large(drawn, mibs, agents):
    node_class, written = drawn
    assume(not check_class(node_class))
    pods = [
        builders.pod(f"job-{index}", "500m", storage=mib * MIB) for index, mib in enumerate(mibs)
    ]
    daemons = tuple(builders.daemon(f"agent-{index}", storage="3Gi") for index in range(agents))
    situation = builders.situation(pods, classes=[node_class], catalog=CATALOG, daemons=daemons)

    plan = Provisioner(situation).plan()

    assert sum(len(launch.pods) for launch in plan.launches) == len(pods)
    for launch in plan.launches:
        requests = Resources.total(pod.shape.requests for pod in launch.pods + daemons)
        for option in launch.options:
            template = launch_template(node_class, option)
            description = DESCRIPTIONS[option.instance_type.name]
            node = node_for(Machine("i-1", "node", "us-east-1a", "az1", template, description))
            offered = Resources.parse(node["status"]["allocatable"])
            assert requests.fits(offered)
            assert all(
                offered[resource] == option.allocatable[resource]
                for resource in (CPU, MEMORY, STORAGE, PODS)
            )

            gib = sum(
                mapped["Ebs"]["VolumeSize"]
                for mapped in template["BlockDeviceMappings"]
                if mapped["DeviceName"].removeprefix("/dev/") in written
            )
            term = largest_term(node_class, written, option.instance_type, requests[STORAGE])
            assert term <= gib * GIB <= 1.25 * term + len(written) * GIB
