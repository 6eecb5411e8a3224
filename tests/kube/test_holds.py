"""The reader keeps the marks of guided placement out of what a plan sees."""

from datetime import UTC, datetime

import pytest

from dunnage.kube.admission import Admission
from dunnage.kube.nodes import node_from
from dunnage.kube.pods import PodParser
from dunnage.model.holds import CORDON_TAINT, Hold, Stage
from dunnage.model.pods import EPOCH
from dunnage_sandbox import manifests as m

UNTIL = datetime(2026, 1, 31, 12, tzinfo=UTC)
MIRRORED = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
OURS = {"key": "dunnage/held-for", "value": "abc-0", "effect": "NoSchedule"}


def node(stage, until="2026-01-31T12:00:00Z", **spec):
    marks = {"labels": {"dunnage/hold": stage}, "annotations": {"dunnage/hold-until": until}}
    return node_from({"metadata": {"name": "n", **(marks if stage else {})}, "spec": spec})


@pytest.mark.parametrize(
    ("stage", "spec"),
    [
        (Stage.CORDON, {"unschedulable": True, "taints": [MIRRORED]}),
        (Stage.TAINT, {"taints": [OURS, MIRRORED]}),
    ],
)
def test_a_held_node_reads_as_it_will_be_once_it_is_open(stage, spec):
    held = node(stage.value, **spec)
    assert (held.labels, held.taints, held.cordoned) == ({}, (), False)
    assert held.hold == Hold(stage, UNTIL)


@pytest.mark.parametrize("stage", [None, "taint"])
def test_a_cordon_of_someone_else_shows(stage):
    read = node(stage, unschedulable=True, taints=[MIRRORED])
    assert (read.taints, read.cordoned) == ((CORDON_TAINT,), True)


def test_a_hold_with_a_mark_that_is_missing_or_garbled_is_due_to_end():
    assert not node("cordon").hold.is_intact
    assert not node(None, taints=[OURS]).hold.is_intact
    assert node("taint", until="soon", taints=[OURS]).hold.until == EPOCH


def test_a_patched_pod_shares_the_shape_of_its_unpatched_replicas():
    parser, own = PodParser(Admission()), {"key": "team", "operator": "Exists"}
    plain = parser.parse(m.pod("web", tolerations=[own]))
    patched = parser.parse(m.pod("web", tolerations=[own, OURS, OURS | {"value": "abc-1"}]))
    assert patched.shape is plain.shape
    assert (patched.reserved_node, patched.times_reserved) == ("abc-1", 2)


def test_only_the_monitoring_agents_conditions_count_as_failed():
    since = {"lastTransitionTime": "2026-01-31T12:00:00Z"}
    states = {"KernelReady": "False", "StorageReady": "True", "DiskPressure": "False"}
    conditions = [{"type": kind, "status": state, **since} for kind, state in states.items()]
    read = node_from({"metadata": {"name": "n"}, "status": {"conditions": conditions}})
    assert read.failed_conditions == (("KernelReady", UNTIL),)
