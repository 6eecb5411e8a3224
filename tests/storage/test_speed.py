"""`throughputPerCPU` and `iopsPerCPU`, and the warning of a slow disk."""

import random
from dataclasses import replace

import pytest

from dunnage.config.checks_storage import check_class
from dunnage.model.quantity import GIB, MIB
from dunnage.planning.disks import size_disk
from dunnage.planning.disks_warnings import disk_warnings, slow_disk_notes
from dunnage.planning.planner import plan
from tests import builders
from tests.storage.builders import a_class, a_type, mapping

HUGE = a_type("m7i.48xlarge", 192, 768, ebs_mb_per_second=5000, ebs_iops=240000)
MIDDLE = a_type("m5.8xlarge", 32, 128, ebs_mb_per_second=850, ebs_iops=30000)
SMALL = a_type("m5.large", 2, 8, ebs_mb_per_second=81.25, ebs_iops=3600)
STRIPED = {"aggregate": "RAID0", "stripes": 4}


def speeds(storage, kind, volumes=(), requested=0):
    disk = size_disk(a_class(volumes=volumes, storage=storage), kind, requested)
    return [(volume.throughput, volume.iops) for volume in disk.volumes]


@pytest.mark.parametrize(
    ("storage", "kind", "expected"),
    [
        ({"throughputPerCPU": 8}, MIDDLE, [(256, None)]),
        ({"throughputPerCPU": 8, "sizing": "Fixed"}, MIDDLE, [(256, None)]),
        ({"throughputPerCPU": 8}, SMALL, [(None, None)]),
        ({"throughputPerCPU": 8}, HUGE, [(1536, 6144)]),
        ({"throughputPerCPU": 2.5}, HUGE, [(480, None)]),
        ({"throughputPerCPU": 100}, MIDDLE, [(810, 3240)]),
        ({"throughputPerCPU": 100}, HUGE, [(2000, 8000)]),
        ({"iopsPerCPU": 200}, MIDDLE, [(None, 6400)]),
        ({"iopsPerCPU": 5000}, SMALL, [(None, 3600)]),
        ({"iopsPerCPU": 1000}, HUGE, [(None, 10000)]),
        ({"iopsPerCPU": 1000, "base": "1Ti"}, HUGE, [(None, 80000)]),
        ({"throughputPerCPU": 8, **STRIPED}, HUGE, [(None, None), *[(384, None)] * 4]),
        ({"throughputPerCPU": 100, **STRIPED}, HUGE, [(None, None), *[(750, None)] * 4]),
    ],
)
def test_speed_follows_the_vcpus_as_far_as_the_volume_and_instance_allow(storage, kind, expected):
    assert speeds(storage, kind) == expected


def test_a_disk_that_grows_for_its_pods_gets_the_iops_that_its_new_size_allows():
    assert speeds({"iopsPerCPU": 1000}, HUGE, requested=48 * GIB) == [(None, 40000)]


def test_what_a_volume_states_is_a_floor():
    written = [mapping("xvda", 100, throughput=500, iops=9000)]
    assert speeds({"throughputPerCPU": 8, "iopsPerCPU": 100}, MIDDLE, written) == [(500, 9000)]


def test_every_provisioned_disk_is_one_that_ebs_takes_and_the_instance_can_use():
    draw = random.Random(1)
    for _ in range(100):
        kind, count = draw.choice([HUGE, MIDDLE]), draw.randint(1, 4)
        storage = {
            "throughputPerCPU": draw.choice([1, 9, 500]),
            "iopsPerCPU": draw.choice([0, 50, 9000]),
        }
        node_class = a_class(storage=storage | STRIPED | {"stripes": count})
        _, *stripes = size_disk(node_class, kind, draw.choice([0, 40, 900]) * GIB).volumes
        assert check_class(replace(a_class(), volumes=tuple(stripes))) == []
        assert sum(each.throughput or 0 for each in stripes) * MIB <= kind.ebs_mb_per_second * 1e6
        assert sum(each.iops or 0 for each in stripes) <= kind.ebs_iops


@pytest.mark.parametrize(
    ("field", "volume", "cause"),
    [
        ("throughputPerCPU", mapping("xvda", 50, volumeType="io2", iops=500), "which is io2"),
        ("iopsPerCPU", mapping("xvda", 50, volumeType="gp2"), "which is gp2"),
        ("iopsPerCPU", {"deviceName": "/dev/xvda", "ebs": {"snapshotID": "snap-1"}}, "volumeSize"),
    ],
)
def test_a_speed_that_the_volume_cannot_be_given_is_refused(field, volume, cause):
    [(path, message)] = check_class(a_class(volumes=[volume], storage={field: 8}))
    assert path == f"spec.ephemeralStorage.{field}"
    assert cause in message


def planned_on(kind, storage):
    catalog = builders.catalog()
    offering = catalog.offerings["m5.xlarge", builders.ZONE_A]
    catalog = replace(
        catalog, types={kind.name: kind}, offerings={(kind.name, builders.ZONE_A): offering}
    )
    node_class = replace(a_class(storage=storage), name="default")
    situation = builders.situation([builders.pod()], classes=[node_class], catalog=catalog)
    planned = plan(situation)
    return planned.hourly_cost, slow_disk_notes(planned.launches, situation.config)


def test_a_plan_warns_of_a_large_node_on_a_slow_disk_and_prices_the_remedy():
    slow_cost, [note] = planned_on(HUGE, {})
    fast_cost, notes = planned_on(HUGE, {"throughputPerCPU": 8})
    assert "m7i.48xlarge has 125 MiB/s for 192 vCPUs" in note
    assert notes == []
    assert fast_cost - slow_cost == pytest.approx((1411 * 0.04 + 3144 * 0.005) / 730)


def test_a_plan_says_nothing_of_a_disk_that_suits_its_node():
    assert planned_on(MIDDLE, {})[1] == []


def test_stripes_that_the_csi_driver_cannot_see_give_a_warning_that_names_its_option():
    [(_, cause)] = disk_warnings(a_class(storage=STRIPED), [HUGE])
    assert "--reserved-volume-attachments=5" in cause
    reachable = a_class(storage=STRIPED, metadataOptions={"httpPutResponseHopLimit": 2})
    assert disk_warnings(reachable, [HUGE]) == []
