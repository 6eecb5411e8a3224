import base64
from dataclasses import replace

import pytest

from dunnage.aws.errors import AwsError
from dunnage.aws.templates import Templates
from dunnage.model.disks import Disk, Volume
from dunnage.model.node_classes import MetadataOptions, SelectorTerm
from tests.aws.builders import DISK, launch, node_class, spec


def stored(account, **fields):
    """The template as moto gives it back."""
    ec2 = account.client("ec2")
    name = Templates(ec2, "demo").ensure(spec(account, **fields))
    versions = ec2.describe_launch_template_versions(LaunchTemplateName=name)
    return versions["LaunchTemplateVersions"][0]["LaunchTemplateData"]


def sizes(data):
    return {
        mapping["DeviceName"]: mapping["Ebs"]["VolumeSize"]
        for mapping in data["BlockDeviceMappings"]
    }


def test_by_default_a_node_is_encrypted_and_keeps_pods_from_its_metadata(account):
    data = stored(account, user_data="#!/bin/sh\necho é")

    ebs = {"VolumeSize": 20, "VolumeType": "gp3", "Encrypted": True, "DeleteOnTermination": True}
    assert data["BlockDeviceMappings"] == [{"DeviceName": "/dev/xvda", "Ebs": ebs}]
    assert data["MetadataOptions"]["HttpTokens"] == "required"
    assert data["MetadataOptions"]["HttpPutResponseHopLimit"] == 1
    assert data["IamInstanceProfile"] == {"Name": "nodes"}
    assert base64.b64decode(data["UserData"]).decode() == "#!/bin/sh\necho é"
    assert "AssociatePublicIpAddress" not in data["NetworkInterfaces"][0]


def test_every_setting_of_a_class_and_its_volumes_reaches_the_template(account):
    volume = Volume("/dev/xvdb", 100, "gp3", 6000, 500, True, "alias/k", "snap-1", 200, False)
    of = node_class(
        metadata=MetadataOptions(hop_limit=2),
        public_ip=False,
        detailed_monitoring=True,
        ip_prefix_count=2,
        instance_profile="arn:aws:iam::123456789012:instance-profile/nodes",
    )

    data = stored(account, of=of, disk=Disk((*DISK.volumes, volume), 100, 0.1))

    assert data["BlockDeviceMappings"][1]["Ebs"] == {
        "VolumeSize": 100,
        "VolumeType": "gp3",
        "Iops": 6000,
        "Throughput": 500,
        "Encrypted": True,
        "KmsKeyId": "alias/k",
        "SnapshotId": "snap-1",
        "VolumeInitializationRate": 200,
        "DeleteOnTermination": False,
    }
    (interface,) = data["NetworkInterfaces"]
    assert (interface["AssociatePublicIpAddress"], interface["Ipv4PrefixCount"]) == (False, 2)
    assert data["MetadataOptions"]["HttpPutResponseHopLimit"] == 2
    assert data["Monitoring"] == {"Enabled": True}
    assert data["IamInstanceProfile"] == {"Arn": of.instance_profile}


def test_efa_gets_an_interface_on_each_card_and_ipv6_an_address(account):
    interfaces = stored(account, efa=4, ipv6=True)["NetworkInterfaces"]

    assert [interface.get("NetworkCardIndex", 0) for interface in interfaces] == [0, 1, 2, 3]
    assert {interface["InterfaceType"] for interface in interfaces} == {"efa"}
    assert interfaces[0]["Ipv6AddressCount"] == 1


def test_a_class_with_reservations_keeps_its_other_launches_out_of_open_ones(account):
    data = stored(account, of=node_class(reservation_terms=(SelectorTerm(id="cr-1"),)))

    assert data["CapacityReservationSpecification"] == {"CapacityReservationPreference": "none"}


def test_equal_content_shares_a_template_even_between_racing_invocations(account, ec2):
    first, second = Templates(ec2, "demo"), Templates(ec2, "demo")
    plain = spec(account)
    larger = second.ensure(replace(plain, disk=Disk((Volume("/dev/xvda", 25),), 25, 0.003)))

    assert first.ensure(plain) == second.ensure(plain) != larger
    assert len(ec2.describe_launch_templates()["LaunchTemplates"]) == 2
    assert Templates(ec2, "other").ensure(plain) != first.ensure(plain)


def test_the_root_volume_takes_the_name_and_least_size_that_a_custom_image_has(account):
    image = account.images.add("ubuntu", volumes={"/dev/sda1": 50})
    fields = {"of": node_class(image_terms=(SelectorTerm(id=image),)), "image": image}

    assert sizes(stored(account, **fields)) == {"/dev/sda1": 50}
    assert launch(account, **fields).instances


def test_a_size_that_the_user_wrote_is_not_changed(account):
    image = account.images.add("large", volumes={"/dev/xvda": 50})
    of = node_class(image_terms=(SelectorTerm(id=image),), volumes=DISK.volumes)

    assert sizes(stored(account, of=of, image=image)) == {"/dev/xvda": 20}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"of": node_class(instance_profile=None)}, "dunnage apply"),
        ({"user_data": "x" * 17_000}, "InvalidUserData"),
        (
            {"of": node_class(image_terms=(SelectorTerm(id="ami-0dead"),)), "image": "ami-0dead"},
            "ami-0dead does not exist",
        ),
    ],
)
def test_a_template_that_cannot_be_made_says_why(account, fields, cause):
    with pytest.raises(AwsError, match=cause):
        stored(account, **fields)


def test_only_our_own_old_unused_templates_are_removed(account, ec2, clock):
    plain = spec(account)

    def make(cluster, user_data):
        return Templates(ec2, cluster).ensure(replace(plain, user_data=user_data))

    unused, used, others = make("demo", "a"), make("demo", "b"), make("other", "c")
    clock.sleep(3601)
    young = make("demo", "d")
    first, second = Templates(ec2, "demo"), Templates(ec2, "demo")
    second.ensure(replace(plain, user_data="b"))

    assert first.remove_unused({used}, clock.now()) == [unused]
    assert second.remove_unused((), clock.now()) == [unused]
    assert set(account.templates.data) == {used, others, young}
