"""`dunnage drain`."""

from dunnage.ledger.ledger import Ledger
from dunnage.model.claims import State
from dunnage_sandbox import manifests
from tests.cli.running import serve


def state(world, claim):
    return Ledger(world.table).claims[claim.id].state


def test_a_drained_node_is_replaced_and_followed_to_its_end(world, dunnage):
    (old,) = serve(world)
    lines = dunnage("drain", old.node, "--wait").out.splitlines()
    assert (lines[0], lines[-1]) == (
        f"{old.node} will be drained and terminated",
        f"{old.node} is gone",
    )
    assert any("its replacement" in line for line in lines)
    (new,) = world.ec2.live()
    assert [pod["spec"]["nodeName"] for pod in world.cluster.pods] == [new.name] != [old.node]


def test_one_wrong_name_drains_nothing(world, dunnage):
    (claim,) = serve(world)
    assert "other is no node" in dunnage("drain", claim.node, "other", status=2).err
    world.run(120)
    assert state(world, claim) is State.READY


def test_a_drain_that_is_held_up_can_be_called_off(world, dunnage):
    (claim,) = serve(world)
    world.cluster.apply(manifests.pod_budget("web", minAvailable=1))
    dunnage("drain", claim.instance_id)
    world.run(300)
    assert "is already leaving" in dunnage("drain", claim.node).out
    dunnage("drain", "--cancel", claim.node)
    world.run(600)
    assert state(world, claim) is State.READY
    assert not world.cluster.store["nodes"][claim.node]["spec"]["taints"]
    assert not world.cluster.evictions


def test_a_drain_asked_for_during_a_pause_waits_and_says_so(world, dunnage):
    (claim,) = serve(world)
    dunnage("pause", "removals")
    assert "removals are paused" in dunnage("drain", claim.node).err
    dunnage("drain", "--cancel", claim.node)
    dunnage("resume")
    world.run(300)
    assert state(world, claim) is State.READY


def test_what_aws_has_decided_cannot_be_called_off(world, dunnage):
    (claim,) = serve(world)
    assert "is not being drained" in dunnage("drain", "--cancel", claim.node, status=1).err
    world.schedule_retirement(claim.instance_id)
    world.run(5)
    assert "health notice" in dunnage("drain", "--cancel", claim.node, status=1).err
