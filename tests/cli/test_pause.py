"""`dunnage pause` and `resume`."""

import pytest

from dunnage_sandbox import manifests
from tests.cli.running import configure, cut_off_kubernetes, serve


def test_paused_launches_wait_for_resume_and_need_no_kubernetes(world, services, dunnage):
    configure(world)
    cut_off_kubernetes(services)
    assert dunnage("pause", "launches").out == "Launches are paused for every pool.\n"
    world.cluster.apply(manifests.deployment("web", 1))
    world.run(200)
    assert not world.ec2.live()
    assert dunnage("resume").out == "Nothing is paused.\n"
    world.run(5)
    assert len(world.ec2.live()) == 1


def test_paused_removals_keep_an_empty_node(world, dunnage):
    serve(world)
    dunnage("pause", "removals", "--pool", "default")
    world.cluster.scale("default/web", 0)
    world.run(600)
    assert world.ec2.live()
    dunnage("resume", "--pool", "default")
    assert world.run_until(lambda: not world.ec2.live())


def test_each_activity_and_pool_has_its_own_switch(world, dunnage):
    configure(world, manifests.node_pool("ci"))
    dunnage("pause", "--pool", "default", "--pool", "ci")
    paused = dunnage("resume", "removals", "--pool", "ci", "-o", "json").json["paused"]
    assert paused == {"launches": ["ci", "default"], "removals": ["default"]}


@pytest.mark.parametrize("command", ["pause", "resume"])
def test_a_misspelt_pool_is_refused(world, dunnage, command):
    configure(world)
    assert "did you mean default?" in dunnage(command, "--pool", "defualt", status=2).err


def test_one_pool_cannot_resume_while_all_are_paused(world, dunnage):
    configure(world)
    dunnage("pause")
    assert "every pool is paused" in dunnage("resume", "--pool", "default", status=1).err


def test_a_stack_that_is_missing_or_is_anothers_is_named(dunnage, outputs):
    assert "no stack other in us-east-1" in dunnage("pause", "--stack", "other", status=1).err
    outputs.clear()
    assert "is not Dunnage's" in dunnage("pause", status=1).err
