import pytest

from dunnage.config.checks_pools import allowed_types
from dunnage.config.loader import load_config
from dunnage_cli.inputs.catalogs import builtin_catalog
from tests.config.documents import TRAIT, TYPE, with_pool


def allowed(requirements, families=("m5", "r5"), **labels):
    documents = with_pool(
        instanceRequirements=requirements, allowed={TRAIT + "family": families, **labels}
    )
    pool = load_config(documents).pools["default"]
    return {instance_type.name for instance_type in allowed_types(pool, builtin_catalog())}


def test_ranges_are_inclusive():
    ranges = {"cpu": {"min": 2, "max": "4"}, "memory": {"min": "16Gi", "max": "32Gi"}}
    assert allowed(ranges) == {"m5.xlarge", "r5.large", "r5.xlarge"}


def test_memory_min_rounds_up_and_max_down():
    assert allowed({"memory": {"min": 8 * 2**30 + 1, "max": 32 * 2**30 - 1}}) == {
        "m5.xlarge",
        "r5.large",
    }


def test_a_whole_number_of_cpus_may_be_written_in_millicores():
    assert allowed({"cpu": {"max": "2000m"}}) == {"m5.large", "r5.large"}


def test_exclusions_are_trimmed_and_a_family_is_no_prefix():
    requirements = {"cpu": {"max": 4}, "excludedInstanceTypes": [" m5.* ", "m5a.large\n"]}
    assert allowed(requirements, ("m5", "m5a")) == {"m5a.xlarge"}


def test_listed_types_narrow_it_further_and_may_have_gpus_or_not():
    listed = {TYPE: ["m5.large", "m5.xlarge", "g5.xlarge"]}
    assert allowed({"cpu": {"min": 4}}, ("m5", "g5"), **listed) == {"m5.xlarge", "g5.xlarge"}


def test_listed_types_are_still_checked(refused):
    documents = with_pool(instanceRequirements={"cpu": {"min": 4}}, allowed={TYPE: ["m5.huge"]})
    assert "m5.huge is not an instance type" in refused(documents)


def test_no_part_is_required():
    assert allowed({}) == allowed({"cpu": {"min": 0}, "memory": None}) == allowed(None) != set()


@pytest.mark.parametrize(
    ("requirements", "fault"),
    [
        ({"cpu": {"min": -1}}, "cpu.min: must not be negative"),
        ({"memory": {"max": "-1Gi"}}, "memory.max: must not be negative"),
        ({"cpu": {"min": "1500m"}}, "cpu.min: must be a whole number"),
        ({"cpu": {"max": 2.5}}, "cpu.max: must be a whole number"),
        ({"cpu": {"max": 2**31}}, "cpu.max: must be at most 2147483647"),
        ({"memory": {"max": "2Pi"}}, "memory.max: 2Pi is more than 2147483647 MiB"),
        ({"cpu": {"max": 0}}, "cpu.max: comes to 0"),
        ({"memory": {"max": "1000Ki"}}, "memory.max: comes to 0"),
        ({"cpu": {"min": 8, "max": 4}}, "cpu.max: max (4 vCPUs) is less than min"),
        ({"memory": {"min": "8G", "max": "8G"}}, "memory.max: max (7629 MiB) is less than min"),
        ({"excludedInstanceTypes": [" "]}, "[0]: must not be empty"),
        ({"excludedInstanceTypes": ["m5*"]}, "the only wildcard"),
        ({"excludedInstanceTypes": ["*.large"]}, "the only wildcard"),
        ({"excludedInstanceTypes": ["*"]}, "the only wildcard"),
        ({"excludedInstanceTypes": ["m5.large.*"]}, "the only wildcard"),
        ({"excludedInstanceTypes": ["m5 large"]}, "not a valid label value"),
        ({"cpu": {"min": 5, "max": 7}}, "instanceRequirements: matches no instance type"),
    ],
)
def test_a_requirement_that_cannot_be_meant_is_refused(refused, requirements, fault):
    assert fault in refused(with_pool(instanceRequirements=requirements))
