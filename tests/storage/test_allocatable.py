import pytest

from dunnage.model.quantity import GIB, MIB
from dunnage.model.resources import CPU, MEMORY, PODS, STORAGE
from dunnage.model.supply import Build
from dunnage.planning.allocatable import disk_for
from tests.storage.builders import M5_LARGE, a_class, a_situation, a_type, an_option

PLAIN = a_class()


def seen(disk_gib=0, instance_type="m5.large", image="ami-1"):
    return Build(PLAIN.digest, instance_type, image, disk_gib)


def test_an_m5_large_offers_what_its_reserves_leave():
    assert an_option(PLAIN).allocatable.quantities() == {
        CPU: "1930m",
        MEMORY: f"{7577 - 574 - 100}Mi",
        STORAGE: "17Gi",
        PODS: "29",
    }


@pytest.mark.parametrize(("vcpus", "reserved"), [(1, 60), (2, 70), (4, 80), (16, 110), (96, 310)])
def test_reserved_cpu_is_that_of_the_eks_images(vcpus, reserved):
    assert an_option(PLAIN, a_type(vcpus=vcpus)).allocatable[CPU] == vcpus * 1000 - reserved


def test_the_classs_reserves_and_thresholds_replace_the_defaults():
    kubelet = {
        "kubeReserved": {"cpu": "0", "memory": "1Gi", "ephemeral-storage": "3Gi"},
        "systemReserved": {"cpu": "250m", "memory": "500Mi"},
        "evictionHard": {"memory.available": "53Mi", "nodefs.available": "2Gi"},
    }
    offered = an_option(a_class(kubelet=kubelet)).allocatable
    assert (offered[CPU], offered[MEMORY], offered[STORAGE]) == (1750, 6000 * MIB, 15 * GIB)


@pytest.mark.parametrize(
    ("kubelet", "settings", "slots"),
    [
        ({}, {"reserved_enis": 1}, 20),
        ({}, {"reserved_enis": 3}, 0),
        ({}, {"prefix_delegation": True}, 110),
        ({"maxPods": 200}, {"reserved_enis": 1}, 200),
        ({"maxPods": 200, "podsPerCore": 4}, {}, 8),
    ],
)
def test_pod_slots_follow_the_network_unless_the_class_says(kubelet, settings, slots):
    option = an_option(a_class(kubelet=kubelet), **settings)
    assert option.allocatable[PODS] == option.kubelet.max_pods == slots


def test_observed_memory_replaces_the_estimate():
    option = an_option(PLAIN, observed={seen(): 7000 * MIB})
    assert option.allocatable[MEMORY] == 7000 * MIB
    assert option.capacity[MEMORY] == 7674 * MIB


@pytest.mark.parametrize("other", [seen(instance_type="c5.large"), seen(image="ami-2")])
def test_memory_seen_on_another_type_or_image_is_not_used(other):
    assert an_option(PLAIN, observed={other: GIB}).allocatable == an_option(PLAIN).allocatable


def test_an_observed_disk_stands_only_for_its_own_size():
    observed = {seen(20): 16 * GIB}
    assert an_option(PLAIN, observed=observed).allocatable[STORAGE] == 16 * GIB
    assert an_option(PLAIN, requested=20 * GIB, observed=observed).allocatable[STORAGE] == 35 * GIB


def test_a_size_seen_to_offer_too_little_is_passed_over():
    situation = a_situation(PLAIN, observed={seen(40): 19 * GIB})
    assert disk_for(situation, PLAIN, M5_LARGE, "ami-1", 19 * GIB).filesystem_gib == 40
    assert disk_for(situation, PLAIN, M5_LARGE, "ami-1", 20 * GIB).filesystem_gib > 40


def test_a_fixed_disk_seen_to_offer_too_little_is_not_bought_again():
    fixed = a_class(storage={"sizing": "Fixed"})
    situation = a_situation(fixed, observed={Build(fixed.digest, "m5.large", "ami-1", 20): GIB})
    assert disk_for(situation, fixed, M5_LARGE, "ami-1", 2 * GIB) is None
