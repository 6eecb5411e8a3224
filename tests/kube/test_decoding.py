"""Tests that decoding only the fields that are used changes nothing that is read."""

import json

import pytest

from benchmarks.reading import objects
from dunnage.kube.decoding import Projection
from dunnage.kube.images import NODE_IMAGES
from dunnage.kube.nodes import NODE
from dunnage.kube.shapes import POD
from dunnage.model.labels import ZONE
from tests.kube.builders import running


def decoded(projection, *items):
    return projection.decode_page(json.dumps({"metadata": {}, "items": items}).encode())["items"]


def test_a_bulky_pod_is_cut_down_and_reads_the_same():
    whole = json.loads(objects.pod_pattern("web", "ReplicaSet", objects.pod_spec("web", 100)))
    (cut,) = decoded(Projection(POD), whole)
    assert POD(cut) == POD(whole)
    assert len(str(cut)) < len(str(whole)) / 3


def test_a_projection_of_two_rules_keeps_what_either_reads():
    whole = json.loads(objects.node("a", "i-1", {ZONE: "z"}, {"cpu": "1"}, ["web"]))
    (cut,) = decoded(Projection(NODE, NODE_IMAGES), whole)
    assert (NODE(cut), NODE_IMAGES(cut)) == (NODE(whole), NODE_IMAGES(whole))
    assert "managedFields" not in cut["metadata"]


def test_an_unknown_field_that_makes_a_pod_unsupported_is_kept():
    (cut,) = decoded(Projection(POD), running(affinity={"newKind": {}}))
    assert cut["spec"]["affinity"] == {"newKind": {}}


@pytest.mark.parametrize("odd", [{"volumes": "none"}, {"nodeName": "\ud800"}, {"priority": 1e999}])
def test_an_item_that_the_quick_decoder_refuses_spares_the_rest_of_its_page(odd):
    faulty = running("odd")
    faulty["spec"] |= odd
    assert decoded(Projection(POD), faulty, running()) == [faulty, running()]
