"""Inputs that are small on disk and huge in memory, and text that is not Unicode."""

import gzip
import json
from pathlib import Path

import pytest

from dunnage_cli.inputs import files, json_text, size_limits
from tests.config.documents import node_class, node_pool, pod, with_class, with_pool


def packed(name, text):
    Path(name).write_bytes(gzip.compress(text.encode(), compresslevel=1))
    return name


@pytest.mark.parametrize("value", ["{}", "[],", "0,", "- {}\n", "{}\n---\n", '{"a":"b"},'])
def test_a_small_archive_of_millions_of_values_is_refused_unparsed(refused, monkeypatch, value):
    monkeypatch.delattr(files, "_parse")
    name = packed("bomb.json.gz", value * 4_100_000)

    assert refused(None, "-f", name).startswith("error: bomb.json.gz: holds about ")


def test_a_catalog_of_millions_of_values_is_refused(refused):
    name = packed("catalog.json.gz", "[" + "{}," * 2_100_000 + "{}]")

    assert "catalog.json.gz: holds about 4,200,002 values" in refused(
        with_pool(), "--catalog", name
    )


def test_millions_of_values_that_pose_as_objects_are_refused(refused):
    name = packed("bomb.json.gz", '{"metadata":{}}' * 2_100_000)

    assert refused(None, "-f", name) == "error: bomb.json.gz: holds more than 2,000,000 objects"


def test_an_archive_that_unpacks_to_hundreds_of_times_its_size_is_refused(refused):
    Path("bomb.yaml.gz").write_bytes(gzip.compress(b"a" * 2**20) * 40)

    error = refused(None, "-f", "bomb.yaml.gz")

    assert error == "error: bomb.yaml.gz: unpacks to more than 400 times its size"


@pytest.mark.parametrize("indent", [None, 4])
def test_a_dump_of_identical_pods_is_within_the_limits_at_any_size(monkeypatch, indent):
    monkeypatch.setattr(size_limits, "MAX_LOOSE_VALUES", 0)
    pods = [pod(f"web-{number}") for number in range(3000)]
    text = json.dumps({"kind": "List", "items": pods}, indent=indent)

    size_limits.check_value_count(text)

    assert len(text) / len(gzip.compress(text.encode())) < size_limits.MAX_GZIP_RATIO / 1.5


@pytest.mark.parametrize(
    "text", ["{} 1 1 1 1", "kind: List\na: &a [x, x]\nitems: [*a, *a, *a]"], ids=["json", "aliases"]
)
def test_objects_that_no_count_of_punctuation_shows_are_limited_too(refused, monkeypatch, text):
    monkeypatch.setattr(json_text, "MAX_OBJECTS", 4)
    monkeypatch.setattr(files, "MAX_OBJECTS", 4)

    assert refused(text) == "error: in.yaml: holds more than 2,000,000 objects"


def test_only_the_first_hundred_values_that_are_not_objects_are_listed(refused):
    errors = refused("- x\n" * 5000).splitlines()

    assert len(errors) == 101
    assert "error: in.yaml: 4,900 more values are not Kubernetes objects" in errors


def test_running_out_of_memory_names_the_file(refused, monkeypatch):
    def exhausted(text):
        raise MemoryError

    monkeypatch.setattr(files, "_parse", exhausted)

    assert refused(with_pool()) == "error: in.yaml: needs more memory than there is to read it"


@pytest.mark.parametrize(
    ("documents", "place"),
    [
        (with_class(userData="echo \ud800"), "EC2NodeClass/default: spec.userData: holds \\ud800"),
        (with_class(tags={"a\udc00": "b"}), "default: spec.tags.a\\udc00: holds \\udc00"),
        (with_class(userData="\\ud800\udc00"), "spec.userData: holds \\udc00"),
        ([*with_pool(), pod("web\udfff")], "Pod/web\\udfff: metadata.name: holds \\udfff"),
    ],
    ids=["value", "key", "after a backslash", "pod"],
)
def test_a_lone_surrogate_is_refused_with_its_file_and_field(refused, documents, place):
    error = refused(json.dumps(documents))

    assert error.startswith("error: in.yaml:1: ")
    assert place in error


def test_a_lone_surrogate_in_yaml_is_refused_with_its_line(refused):
    assert refused('kind: Pod\nspec: "\\ud800"').startswith("error: in.yaml:2: is not valid YAML")


def test_a_lone_surrogate_in_a_catalog_is_refused(refused):
    Path("c.json").write_text(json.dumps({"region": "\ud800"}))

    assert "c.json: catalog: region: holds \\ud800" in refused(with_pool(), "--catalog", "c.json")


def test_a_surrogate_pair_and_an_escaped_backslash_are_text(dunnage):
    documents = with_class(userData="echo \U0001f600 \\ud800")

    assert "Valid" in dunnage("validate", json.dumps(documents)).out


@pytest.mark.parametrize("command", ["validate", "plan"])
def test_a_static_pool_past_the_limit_is_refused(dunnage, command):
    errors = dunnage(command, with_pool(replicas=1_000_000_000), status=2).err

    assert (
        "NodePool/default: spec.replicas: is 1,000,000,000; static pools may have 10,000" in errors
    )


def test_the_limit_on_replicas_is_for_all_pools_together(dunnage, refused):
    first = node_pool("first", replicas=6000)

    dunnage("validate", [first, first, node_pool("second", replicas=4000), node_class()])
    error = refused([first, node_pool("second", replicas=4001), node_class()])

    assert "NodePool/second: spec.replicas: is 4,001 beside 6,000 in other pools" in error
