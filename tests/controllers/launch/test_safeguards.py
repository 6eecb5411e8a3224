"""What holds between a launch and its node's first pod, with the real handlers in the sandbox."""

from botocore.exceptions import ReadTimeoutError

from dunnage.model.labels import CAPACITY_TYPE
from dunnage.model.taints import UNREGISTERED
from dunnage_sandbox import manifests as m
from dunnage_sandbox.cluster.reading import taints_of
from tests.controllers.worlds import after, meddle, runs_all, world_of


def test_a_node_that_gets_a_spot_warning_as_it_joins_keeps_its_unregistered_taint():
    world = world_of(m.node_pool(allowed={CAPACITY_TYPE: ["spot"]}))
    world.cluster.apply(m.deployment("web", 1))
    assert world.run_until(lambda: world.cluster.nodes)
    (machine,) = world.ec2.live()
    had_the_taint = set()

    def watch(_change):
        if node := world.cluster.store["nodes"].get(machine.name):
            had_the_taint.add(UNREGISTERED.key in {taint["key"] for taint in taints_of(node)})

    world.cluster.store.listeners.append(watch)
    world.reclaim(machine.id)
    assert world.run_until(lambda: machine.state == "terminated")
    assert had_the_taint == {True}
    assert runs_all(world)


def test_a_launch_in_doubt_counts_against_a_cap_as_the_largest_type_that_fleet_may_pick():
    world = world_of(m.node_pool(limits={"memory": "12Gi"}), types=("c5.large", "m5.large"))
    world.account.fleet.prefer = lambda choices: choices[::-1]  # 8 GiB, where 4 were planned
    meddle(world, "create_fleet", after(ReadTimeoutError(endpoint_url="ec2")), times=99)
    world.ec2.lag = lambda _: 200
    world.cluster.apply(m.deployment("web", 1, alone=True))
    assert world.run_until(world.ec2.live)
    world.cluster.scale("default/web", 2)
    assert runs_all(world)
    launched = [machine.instance_type for machine in world.ec2.machines.values()]
    assert launched == ["m5.large", "c5.large"]
