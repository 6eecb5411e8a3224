"""Disks and images travel in the Fleet request, so that few launch templates are needed."""

import botocore.session
import pytest
from botocore.validate import validate_parameters

from dunnage.ledger.ledger import Ledger
from dunnage.model.labels import ARCH, TAG_DISK_GIB
from dunnage_sandbox import manifests as m
from tests.controllers.worlds import runs_all, world_of


def disk_of(machine):
    return sum(device["Ebs"]["VolumeSize"] for device in machine.template["BlockDeviceMappings"])


def check_requests(world):
    model = botocore.session.get_session().get_service_model("ec2")
    for request in world.account.fleet.requests:
        validate_parameters(request, model.operation_model("CreateFleet").input_shape)


def test_nodes_that_differ_only_in_disk_and_image_share_one_template():
    world = world_of(
        m.node_pool(allowed={ARCH: ["amd64", "arm64"]}), types=("m5.large", "m6g.large")
    )
    for size, arch in ((30, "amd64"), (100, "arm64"), (300, "amd64"), (700, "arm64")):
        disk = {"ephemeral-storage": f"{size}Gi"}
        world.cluster.apply(
            m.pod(f"p{size}", cpu="1500m", requests=disk, nodeSelector={ARCH: arch})
        )
    assert runs_all(world)
    machines = world.ec2.live()
    assert len(world.account.templates.data) == 1
    assert len({machine.template["ImageId"] for machine in machines}) == 2
    assert len({disk_of(machine) for machine in machines}) > 2
    assert all(machine.tags[TAG_DISK_GIB] == str(disk_of(machine)) for machine in machines)
    check_requests(world)


@pytest.mark.parametrize("pick", [0, -1])
def test_when_the_disk_depends_on_the_type_the_tags_tell_of_the_one_that_fleet_picked(pick):
    node_class = m.node_class(ephemeralStorage={"perMemoryGi": "10Gi"})
    world = world_of(node_class, types=("c5.large", "m5.large"))
    world.account.fleet.prefer = lambda choices: [choices[pick]]
    world.cluster.apply(m.pod("web"))
    assert runs_all(world)
    (machine,), (claim,) = world.ec2.live(), Ledger(world.table).claims.values()
    assert disk_of(machine) == int(machine.tags[TAG_DISK_GIB]) == claim.disk_gib
    assert claim.disk_gib == (80 if pick else 40)


def test_a_volume_setting_that_fleet_has_no_field_for_stays_in_the_template():
    ebs = {"volumeSize": "50Gi", "snapshotID": "snap-0123456789abcdef0"}
    ebs["volumeInitializationRate"] = 200
    world = world_of(m.node_class(blockDeviceMappings=[{"deviceName": "/dev/xvda", "ebs": ebs}]))
    world.cluster.apply(m.pod("web"))
    assert runs_all(world)
    (machine,) = world.ec2.live()
    assert machine.template["BlockDeviceMappings"][0]["Ebs"]["VolumeInitializationRate"] == 200
    check_requests(world)
