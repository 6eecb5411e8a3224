"""`dunnage plan` against the real kube-scheduler, on random clusters.

DUNNAGE_SEEDS=500 tries more of them.
"""

import json
import os
from copy import deepcopy

import pytest

from dunnage_cli.main import main
from tests.control_plane.random_clusters import NAMESPACES, random_cluster
from tests.control_plane.rig.pinning import refusals

pytestmark = pytest.mark.control_plane

# In 47, a placement on an old node rests on pods of the same spread that get no node.
SEEDS = sorted({*range(int(os.environ.get("DUNNAGE_SEEDS", 40))), 47})
NAMESPACE_OBJECTS = [
    {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
    for name, labels in NAMESPACES.items()
]


@pytest.fixture(scope="module")
def api(plane):
    plane.api.create(NAMESPACE_OBJECTS)
    with plane.scheduler(events=True):
        yield plane.api


@pytest.fixture
def plan_of(tmp_path, capsys):
    def plan(documents):
        path = tmp_path / "cluster.json"
        items = [*NAMESPACE_OBJECTS, *documents]
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
        status = main(["plan", "-f", str(path), "-o", "json"])
        printed = capsys.readouterr()
        assert status == 0, printed.err
        return json.loads(printed.out)

    return plan


def placements_of(plan):
    return {placement["pod"]: placement["node"] for placement in plan["placed"]} | {
        pod: launch["node"]["metadata"]["name"]
        for launch in plan["launches"]
        for pod in launch["pods"]
    }


def refused_of(api, objects, plan, orders=6):
    new_nodes = [launch["node"] for launch in plan["launches"]]
    return refusals(api, objects, new_nodes, placements_of(plan), orders)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_scheduler_accepts_each_pod_where_it_was_planned(api, plan_of, seed):
    configuration, objects = random_cluster(seed)
    assert refused_of(api, objects, plan_of(configuration + objects)) == {}


def test_the_random_clusters_are_not_passed_by_placing_little(plan_of):
    plans = [plan_of([*pools, *objects]) for pools, objects in map(random_cluster, range(20))]
    placed = sum(len(placements_of(plan)) for plan in plans)
    assert placed > 3 * sum(len(plan["unplaced"]) for plan in plans)
    assert any(plan["placed"] for plan in plans)


@pytest.mark.parametrize(
    "hidden", ["topologySpreadConstraints", "affinity", "volumes", "initContainers", "DaemonSet"]
)
def test_a_plan_that_overlooks_something_is_caught(api, plan_of, hidden):
    def is_caught(seed):
        configuration, objects = random_cluster(seed)
        shown = [deepcopy(thing) for thing in objects if thing["kind"] != hidden]
        for thing in shown:
            thing.get("spec", {}).pop(hidden, None)
        return shown != objects and refused_of(api, objects, plan_of(configuration + shown), 2)

    assert any(map(is_caught, range(30)))
