"""What a large cluster's passes have not read, or have read too long ago, costs no node."""

from dunnage_sandbox import manifests as m
from tests.controllers.test_large_clusters import MINUTE, large_world, until_a_list_begins
from tests.controllers.worlds import configure, runs_all, told


def test_a_review_removes_nothing_under_settings_that_were_replaced_while_it_read():
    world, cluster = large_world(watcher=False)
    world.cluster.apply(m.deployment("web", 1))
    assert runs_all(world)
    world.run(4 * MINUTE)
    world.cluster.scale("default/web", 0)
    world.run(5)  # for the pod to stop
    until_a_list_begins(world, cluster)
    configure(world, m.node_pool(disruption={"consolidateAfter": "Never"}))
    world.run(3 * MINUTE)
    assert not told(world, "Removing")
    assert len(world.ec2.live()) == 1


def test_a_quick_pass_buys_nothing_for_a_pod_that_fits_a_node_which_has_just_turned_ready():
    world, _ = large_world(watcher=False, seconds=0)
    world.cluster.apply(m.pod("first", cpu="100m"))
    assert runs_all(world)
    world.run(2 * MINUTE)
    (machine,) = world.ec2.live()
    world.kubelets.set_ready(machine.name, False)
    world.kubelets.set_ready(machine.name, True)
    world.cluster.refuse("second")  # as if the scheduler had yet to try it again
    world.cluster.apply(m.pod("second", cpu="100m"))
    world.run(1)
    world.lambdas.invoke("reconciler")
    world.run(10)
    assert len(world.ec2.machines) == 1
