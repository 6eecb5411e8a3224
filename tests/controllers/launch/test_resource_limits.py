"""A pool's limit on a resource outside the table of dimensions, checked against its Nodes."""

import pytest

from dunnage.config.faults import InvalidConfig
from dunnage.config.loader import load_config
from dunnage.model.resources import parse_amount
from dunnage_sandbox import manifests as m
from tests.controllers.worlds import configure, runs_all, told, world_of

MINUTE = 60
MIG_SLICE = "nvidia.com/mig-1g.5gb"


def offered(world, resource):
    capacities = (node["status"]["capacity"] for node in world.cluster.nodes)
    return sum(parse_amount(resource, capacity.get(resource, 0)) for capacity in capacities)


def test_a_limit_on_pods_counts_what_the_nodes_offer():
    world = world_of(m.node_pool(limits={"pods": 60}), types=["m5.large", "m5.xlarge"])
    world.cluster.apply(m.deployment("web", 4, alone=True))
    world.run(10 * MINUTE)
    assert (offered(world, "pods"), len(world.cluster.pending)) == (58, 2)
    assert "holds 58 of 60 pods" in str(told(world, "CapReached"))


def test_a_new_limit_counts_the_nodes_that_are_there_already():
    world = world_of(types=["m5.large"])
    world.cluster.apply(m.deployment("web", 2, alone=True))
    assert runs_all(world)
    configure(world, m.node_pool(limits={"pods": 90}))
    world.cluster.scale("default/web", 5)
    world.run(10 * MINUTE)
    assert offered(world, "pods") == 87


def test_a_resource_that_no_plan_expected_counts_once_its_node_shows_it():
    def advertise_slices(change):
        is_new_node = change.resource == "nodes" and change.old is None
        if is_new_node:
            status = {part: {MIG_SLICE: "7"} for part in ("capacity", "allocatable")}
            world.clock.after(0, lambda: world.cluster.store.patch(change.new, {"status": status}))

    world = world_of(m.node_pool(limits={MIG_SLICE: 7}), types=["m5.large"])
    world.cluster.store.listeners.append(advertise_slices)
    world.cluster.apply(m.deployment("web", 1, alone=True))
    assert runs_all(world)
    world.run(2 * MINUTE)
    world.cluster.scale("default/web", 3)
    world.run(5 * MINUTE)
    assert offered(world, MIG_SLICE) == 7


def test_huge_pages_are_limited_in_bytes():
    config = load_config([m.node_pool(limits={"hugepages-2Mi": "1Gi"}), m.node_class()])
    assert config.pools["default"].limits.amounts == {"hugepages-2Mi": 2**30}


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"nvidia.com/gpus": 1}, "did you mean nvidia.com/gpu"),
        ({"memroy": 1}, "did you mean memory"),
        ({"dongles": 1}, "this limit would not hold"),
        ({"example.com/a b": 1}, "is not a valid key"),
        ({"pods": "many"}, "limits.pods"),
    ],
)
def test_a_limit_that_names_no_resource_is_refused(limits, message):
    with pytest.raises(InvalidConfig, match=message):
        load_config([m.node_pool(limits=limits), m.node_class()])
