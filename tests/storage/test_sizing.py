import pytest

from dunnage.model.quantity import GIB, MIB
from dunnage.planning.allocatable import attachment_limit
from dunnage.planning.disks import (
    largest_disk,
    largest_request,
    size_disk,
    too_large,
    type_obstacle,
)
from dunnage.planning.disks_warnings import disk_warnings
from tests.storage.builders import M5_LARGE, a_class, a_type, mapping, mappings, sizes

M5_4XLARGE = a_type("m5.4xlarge", 16, 64)
M5D_LARGE = a_type("m5d.large", local_disks=1, local_gb=75)
FOUR_STRIPES = {"aggregate": "RAID0", "stripes": 4}


def disk(node_class, gib=0, images=0, on=M5_LARGE):
    return size_disk(node_class, on, gib * GIB, images * GIB)


@pytest.mark.parametrize(
    ("family", "volumes"),
    [
        ("AL2023", {"xvda": 20}),
        ("AL2", {"xvda": 20}),
        ("Bottlerocket", {"xvda": 4, "xvdb": 20}),
        ("Custom", {}),
    ],
)
def test_a_class_with_no_settings_gets_its_familys_volumes(family, volumes):
    sized = disk(a_class(family))
    assert (sizes(sized), sized.filesystem_gib) == (volumes, 20)
    assert all(
        volume.encrypted and volume.delete_on_termination and volume.type == "gp3"
        for volume in sized.volumes
    )


def test_pods_that_ask_for_no_storage_get_a_small_volume_as_written():
    small = a_class(volumes=mappings(xvda=8))
    assert size_disk(small, M5_LARGE, 0, 900 * MIB).filesystem_gib == 8


def test_the_ratio_follows_each_types_cpus_and_memory():
    by_cpu = a_class(storage={"base": "20Gi", "perCPU": "10Gi"})
    by_memory = a_class(storage={"perMemoryGi": "1536Mi"})
    assert [
        disk(by_cpu, on=instance_type).filesystem_gib for instance_type in (M5_LARGE, M5_4XLARGE)
    ] == [40, 180]
    assert [
        disk(by_memory, on=instance_type).filesystem_gib for instance_type in (M5_LARGE, M5_4XLARGE)
    ] == [20, 96]


def test_the_ratio_is_held_to_the_maximum():
    sized = disk(a_class(storage={"perCPU": "100Gi", "max": "1Ti"}), on=M5_4XLARGE)
    assert sized.filesystem_gib == 1024
    assert sized.why == "base + perCPU + perMemoryGi = 1600Gi, held to the maximum"


def test_a_grown_disk_says_how_its_size_came_about():
    sized = disk(a_class(), 100, images=8)
    assert sized.filesystem_gib == 160
    assert sized.why == (
        "112.2Gi to offer the 100Gi requested + 10Gi headroom + 8Gi of images = 130.2Gi, rounded up"
    )


def test_large_images_alone_grow_a_disk():
    assert disk(a_class(), images=15).filesystem_gib == 28


def test_requests_up_to_a_tebibyte_share_few_sizes():
    node_class = a_class()
    assert len({disk(node_class, gib).filesystem_gib for gib in range(1025)}) <= 26


def test_kubelets_reserves_are_allowed_for():
    kubelet = {
        "evictionHard": {"nodefs.available": "50%"},
        "systemReserved": {"ephemeral-storage": "9Gi"},
    }
    sized = disk(a_class(kubelet=kubelet, storage={"imageHeadroom": "0"}), 30)
    assert sized.filesystem_gib == 80


@pytest.mark.parametrize(
    ("family", "volumes", "grown"),
    [
        ("AL2023", mappings(xvda=20, xvdb=50), {"xvda": 128, "xvdb": 50}),
        ("AL2023", [mapping("xvdb", 50, root=True)], {"xvda": 20, "xvdb": 128}),
        ("Bottlerocket", mappings(xvda=2), {"xvda": 2, "xvdb": 128}),
        ("Custom", mappings(sda1=30), {"sda1": 128}),
    ],
)
def test_only_the_volume_behind_kubelet_grows(family, volumes, grown):
    assert sizes(disk(a_class(family, volumes), 100)) == grown


def test_a_grown_volume_keeps_its_other_settings():
    written = mapping("xvda", 40, volumeType="io2", iops=9000, kmsKeyID="k", snapshotID="snap-1")
    (volume,) = disk(a_class(volumes=[written]), 100).volumes
    assert (volume.size_gib, volume.type, volume.iops) == (128, "io2", 9000)
    assert (volume.kms_key, volume.snapshot) == ("k", "snap-1")


def test_a_volume_never_grows_past_what_its_type_allows():
    magnetic = a_class(volumes=[mapping("xvda", 20, volumeType="standard")])
    assert disk(magnetic, 900).filesystem_gib == 1024
    assert disk(magnetic, 1000) is None


def test_a_volume_whose_size_only_its_snapshot_knows_is_left_alone():
    restored = a_class("Bottlerocket", [mapping("xvdb", None, snapshotID="snap-1")])
    assert sizes(disk(restored, 10))["xvdb"] is None
    assert "states no volumeSize" in too_large(restored, M5_LARGE, 100 * GIB)


def test_the_ladder_stops_at_the_maximum():
    capped = a_class(storage={"max": "130Gi"})
    assert disk(capped, 106).filesystem_gib == largest_disk(capped, M5_LARGE).filesystem_gib == 130


@pytest.mark.parametrize("storage", [{"sizing": "Fixed"}, {"max": "333Gi"}, FOUR_STRIPES])
def test_the_largest_request_is_exactly_where_disks_end(storage):
    node_class = a_class(storage=storage)
    most = largest_request(node_class, M5_LARGE, 2 * GIB)
    assert size_disk(node_class, M5_LARGE, most, 2 * GIB)
    assert size_disk(node_class, M5_LARGE, most + 1, 2 * GIB) is None


def test_stripes_grow_alike():
    sized = disk(a_class(storage=FOUR_STRIPES), 100)
    assert sizes(sized) == {"xvda": 20, "xvdb": 32, "xvdc": 32, "xvdd": 32, "xvde": 32}
    assert sized.striped == ("/dev/xvdb", "/dev/xvdc", "/dev/xvdd", "/dev/xvde")


def test_the_smallest_members_of_a_mixed_array_grow_first():
    mixed = a_class(volumes=mappings(xvdb=10, xvdc=20, xvdd=80), storage={"aggregate": "RAID0"})
    assert disk(mixed).filesystem_gib == 110
    assert sizes(disk(mixed, 100)) == {"xvda": 20, "xvdb": 24, "xvdc": 24, "xvdd": 80}


def test_devices_pick_the_volumes_that_count():
    storage = {"aggregate": "External", "devices": ["/dev/xvdb", "/dev/xvdd"]}
    sized = disk(a_class(volumes=mappings(xvdb=10, xvdc=20, xvdd=80), storage=storage))
    assert (sized.filesystem_gib, sized.striped) == (90, ())


def test_a_stated_capacity_is_taken_at_its_word():
    stated = a_class("Custom", storage={"capacity": "78Gi"})
    assert disk(stated, 69).filesystem_gib == 78
    assert disk(stated, 70) is None


def test_stripes_share_a_stated_capacity_and_keep_the_users_key():
    volumes = [mapping("xvda", 20, kmsKeyID="ours")]
    sized = disk(a_class(volumes=volumes, storage=FOUR_STRIPES | {"capacity": "78Gi"}))
    assert [(volume.size_gib, volume.kms_key) for volume in sized.volumes[1:]] == [(20, "ours")] * 4


def test_types_with_local_disks_are_judged_by_them_and_others_by_ebs():
    either = a_class(storage=FOUR_STRIPES, instanceStorePolicy="RAID0")
    local = disk(either, 50, on=M5D_LARGE)
    assert (local.filesystem_gib, local.instance_store, sizes(local)) == (69, True, {"xvda": 20})
    assert disk(either, 100, on=M5D_LARGE) is None
    assert disk(either, 100).filesystem_gib == 128


def test_local_disks_do_not_count_unless_the_class_asks():
    assert not disk(a_class(), 50, on=M5D_LARGE).instance_store


def test_a_disk_costs_its_size_iops_and_throughput():
    fast = a_class(volumes=[mapping("xvda", 100, iops=4000, throughput=225)])
    assert disk(fast).hourly_cost * 730 == pytest.approx(8 + 5 + 4)
    tiered = a_class(volumes=[mapping("xvda", 100, volumeType="io2", iops=40000)])
    assert disk(tiered).hourly_cost * 730 == pytest.approx(12.5 + 32000 * 0.065 + 8000 * 0.046)


def test_members_use_up_attachment_slots():
    assert attachment_limit(M5_LARGE, disk(a_class())) == 24
    assert attachment_limit(M5_LARGE, disk(a_class(storage=FOUR_STRIPES))) == 20


def test_a_type_with_too_few_slots_gets_no_disk_and_a_warning():
    wide = a_class(storage={"aggregate": "RAID0", "stripes": 24})
    crowded = a_type("m5.4xlarge", interfaces=8)
    assert disk(wide, on=crowded) is None
    assert disk_warnings(wide, [M5_LARGE, crowded])[0] == (
        "spec.blockDeviceMappings",
        "rules out 1 of 2 instance types: m5.4xlarge cannot attach 25 volumes",
    )


def test_bottlerocket_cannot_stripe_on_xen():
    xen = a_type("m4.large", nitro=False)
    assert "NVMe" in type_obstacle(a_class("Bottlerocket", storage=FOUR_STRIPES), xen)
    assert not type_obstacle(a_class(storage=FOUR_STRIPES), xen)


def test_an_array_faster_than_the_instance_is_warned_of():
    slow, fast = a_type(ebs_mb_per_second=81.25), a_type("m5.8xlarge", ebs_mb_per_second=850)
    striped = a_class(storage=FOUR_STRIPES, metadataOptions={"httpPutResponseHopLimit": 2})
    ((_, cause),) = disk_warnings(striped, [fast, slow])
    assert "500 MiB/s" in cause
    assert "1 of 2 instance types; m5.large sustains 77 MiB/s" in cause
    assert disk_warnings(striped, [fast]) == []
