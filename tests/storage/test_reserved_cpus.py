"""Bottlerocket's `reserved-cpus`, which takes whole CPUs from pods."""

import pytest

from dunnage.config.checks_storage import check_class
from tests.storage.builders import a_class, a_type, an_option

FOUR_VCPUS = a_type("m5.xlarge", vcpus=4, gib=16)


def reserving(cpus, **spec):
    user_data = f"[settings.kubernetes]\nreserved-cpus = {cpus}"
    return a_class("Bottlerocket", userData=user_data, **spec)


@pytest.mark.parametrize(
    ("cpus", "millicores"), [('"0-1"', 2000), ('"3"', 3000), ('"0-1,1,3"', 1000), ('""', 3920)]
)
def test_reserved_cpus_are_taken_from_what_a_node_offers(cpus, millicores):
    node_class = reserving(cpus)

    assert check_class(node_class) == []
    assert an_option(node_class, FOUR_VCPUS).allocatable["cpu"] == millicores


def test_reserved_cpus_replace_the_other_cpu_reserves():
    kubelet = {"kubeReserved": {"cpu": "500m"}, "systemReserved": {"cpu": "2"}}

    assert an_option(reserving('"0"', kubelet=kubelet), FOUR_VCPUS).allocatable["cpu"] == 3000


def test_a_type_that_lacks_a_reserved_cpu_has_room_for_no_pod():
    assert an_option(reserving('"0,4"'), FOUR_VCPUS).allocatable["pods"] == 0


@pytest.mark.parametrize("cpus", ['"1-0"', '"two"', '"0-999999999"', '"0,"', "2", "[0, 1]"])
def test_an_unreadable_list_is_refused_but_a_stored_class_with_one_still_plans(cpus):
    node_class = reserving(cpus)

    [(field, cause)] = check_class(node_class)
    assert (field, "reserved-cpus" in cause) == ("spec.userData", True)
    assert an_option(node_class, FOUR_VCPUS).allocatable["cpu"] == 3920
