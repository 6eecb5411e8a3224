"""Plans against the real kube-scheduler, on random clusters.

DUNNAGE_SEEDS=500 tries more of them.
"""

import json
import os
from copy import deepcopy

import pytest

from dunnage.planning.provisioning import Provisioner
from dunnage_cli.plan_json import plan_json
from dunnage_cli.sources import read_files
from tests.control_plane.oversights import OVERSIGHTS
from tests.control_plane.random_clusters import NAMESPACES, NOW, random_cluster
from tests.control_plane.random_volumes import attachment_limit
from tests.control_plane.rig.pinning import refusals

pytestmark = pytest.mark.control_plane

SEEDS = range(int(os.environ.get("DUNNAGE_SEEDS", 40)))
NAMESPACE_OBJECTS = [
    {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
    for name, labels in NAMESPACES.items()
]


@pytest.fixture(scope="module")
def scheduling(plane):
    plane.api.create(NAMESPACE_OBJECTS)
    with plane.scheduler():
        yield plane


@pytest.fixture
def plan_of(tmp_path):
    """Plans as `dunnage plan` does, but removes nothing, and lists the pods of draining nodes."""

    def plan(documents):
        path = tmp_path / "cluster.json"
        items = [*NAMESPACE_OBJECTS, *documents]
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
        situation = read_files([str(path)], None, None, NOW).situation
        report = plan_json(Provisioner(situation).plan(), situation)
        limits = [csi_node(launch, situation.catalog) for launch in report["launches"]]
        return {**report, "csiNodes": limits}

    return plan


def csi_node(launch, catalog):
    """What the EBS driver reports on the launch's node, once that has all its interfaces."""
    instance_type = catalog.types[launch["instanceType"]]
    interfaces = instance_type.interfaces - 1 if instance_type.slots_are_shared else 0
    count = instance_type.attachment_slots - interfaces - len(launch["volumes"])
    return attachment_limit(launch["node"]["metadata"]["name"], count)


def placements_of(plan):
    return {placement["pod"]: placement["node"] for placement in plan["placed"]} | {
        pod: launch["node"]["metadata"]["name"]
        for launch in plan["launches"]
        for pod in launch["pods"]
    }


def refused_of(plane, objects, plan, orders=6):
    new_nodes = [launch["node"] for launch in plan["launches"]]
    return refusals(plane, objects, new_nodes + plan["csiNodes"], placements_of(plan), orders)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_scheduler_accepts_each_pod_where_it_was_planned(scheduling, plan_of, seed):
    configuration, objects = random_cluster(seed)
    assert refused_of(scheduling, objects, plan_of(configuration + objects)) == {}


def test_the_random_clusters_are_not_passed_by_placing_little(plan_of):
    plans = [plan_of([*pools, *objects]) for pools, objects in map(random_cluster, range(20))]
    placed = sum(len(placements_of(plan)) for plan in plans)
    assert placed > 3 * sum(len(plan["unplaced"]) for plan in plans)
    assert any(plan["placed"] for plan in plans)


@pytest.mark.parametrize("overlooked", OVERSIGHTS)
def test_a_plan_that_overlooks_something_is_caught(scheduling, plan_of, overlooked):
    hide, reason = OVERSIGHTS[overlooked]

    def is_caught(seed):
        configuration, objects = random_cluster(seed)
        hide(shown := deepcopy(objects))
        if shown == objects:
            return False
        refused = refused_of(scheduling, objects, plan_of(configuration + shown), 1)
        return any(reason in message for message in refused.values())

    assert any(map(is_caught, range(100)))
