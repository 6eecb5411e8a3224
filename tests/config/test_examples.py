"""Each example does what it says."""

import json
from collections import Counter

import jsonschema
import pytest
import yaml

from tests.config.documents import EXAMPLES, with_pool

NAMES = sorted(folder.name for folder in EXAMPLES.iterdir() if folder.is_dir())


@pytest.fixture
def example(planned):
    return lambda name: planned(None, "-f", EXAMPLES / name)


def hosts(plan, workload):
    return [launch for launch in plan["launches"] if any(workload in pod for pod in launch["pods"])]


def vcpus(launch):
    return int(launch["node"]["status"]["capacity"]["cpu"])


@pytest.mark.parametrize("name", NAMES)
def test_an_example_is_valid_listed_and_tested(warned, name):
    assert warned(None, "-f", EXAMPLES / name) == ""
    assert f"[{name}]({name})" in (EXAMPLES / "README.md").read_text()
    assert f"test_{name.replace('-', '_')}" in globals()


def test_the_schema_takes_the_examples_and_catches_a_slip(dunnage):
    schema = json.loads(dunnage("schema").out)
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    for file in EXAMPLES.glob("*/*.yaml"):
        for document in yaml.load_all(file.read_text(), yaml.CSafeLoader):
            validator.validate(document | {"status": {"conditions": []}})
    assert not validator.is_valid(with_pool(wieght=1)[0])
    assert not validator.is_valid(with_pool(weight=101)[0])


def test_basic(example):
    plan = example("basic")
    assert plan["unplaced"] == []
    assert len({launch["zone"] for launch in hosts(plan, "web")}) == 3
    assert [launch["ephemeralGiB"] for launch in hosts(plan, "reindex")] == [256]


def test_commitments(example):
    plan = example("commitments")
    types = [launch["instanceType"] for launch in plan["launches"]]
    on_r6i = [launch for launch in plan["launches"] if launch["instanceType"].startswith("r6i.")]
    assert (plan["unplaced"], types.count("m5.2xlarge"), sum(map(vcpus, on_r6i))) == ([], 3, 16)


def test_buffers(planned):
    monday, sunday = (
        planned(None, "-f", EXAMPLES / "buffers", "--now", f"2026-08-0{day}T12:00:00Z")
        for day in (3, 2)
    )
    assert (len(hosts(monday, "buffer:runners")) > 0, hosts(sunday, "buffer:runners")) == (True, [])
    assert "nodes are on their way for 3" in sunday["notes"][1]


def test_ci_runners(example):
    plan = example("ci-runners")
    assert plan["unplaced"] == []
    assert {launch["capacityType"] for launch in plan["launches"]} == {"spot"}
    assert all(launch["ephemeralGiB"] > 120 + 25 + 20 for launch in hosts(plan, "android"))


def test_spark(example):
    plan = example("spark")
    assert plan["unplaced"] == []
    assert [launch["capacityType"] for launch in hosts(plan, "driver")] == ["on-demand"]
    for launch in plan["launches"]:
        is_local = "instance store" in launch["ephemeralWhy"]
        assert is_local or launch["ephemeralGiB"] == 20 + 10 * vcpus(launch)


def test_bottlerocket_raid0(example):
    [launch] = example("bottlerocket-raid0")["launches"]
    [(size, count)] = Counter(volume["sizeGiB"] for volume in launch["volumes"]).most_common(1)
    assert (len(launch["pods"]), count, launch["ephemeralGiB"]) == (6, 4, 4 * size)


def test_licence_caps(example):
    plan = example("licence-caps")
    assert len(plan["launches"]) <= 8
    assert sum(map(vcpus, hosts(plan, "database"))) <= 16
    assert [(unplaced["pod"], unplaced["reason"]) for unplaced in plan["unplaced"]] == [
        ("shop/database-2", "CapReached")
    ]


def test_static_ips(example):
    plan = example("static-ips")
    [left] = plan["unplaced"]
    assert len(plan["launches"]) == 2
    assert "2 of 2 Elastic IPs" in left["message"]


def test_gpus(example):
    plan = example("gpus")
    gpus = sum(
        int(launch["node"]["status"]["allocatable"]["nvidia.com/gpu"])
        for launch in plan["launches"]
    )
    assert plan["unplaced"] == []
    assert 3 <= gpus <= 8


def test_no_node_group(example):
    plan = example("no-node-group")
    assert plan["unplaced"] == []
    assert Counter(launch["pool"] for launch in plan["launches"])["system"] == 2
    assert {launch["pool"] for launch in hosts(plan, "coredns")} == {"system"}


def test_running_cluster(example):
    plan = example("running-cluster")
    assert {removal["reason"] for removal in plan["removals"]} == {"Empty", "Underutilized"}
    assert plan["monthlySaving"] > 300
