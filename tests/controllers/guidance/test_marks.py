"""The marks of a hold never outlive it, and a cordon that someone else has set is left alone."""

import pytest

from dunnage.kube.transport import KubeError
from dunnage.ledger.control import Control
from dunnage.model.configuration import EVERY_POOL, Pauses
from dunnage_sandbox import manifests as m
from dunnage_sandbox.timeline import Killed
from tests.controllers.guidance.stages import (
    MIXED,
    guided_world,
    history,
    marked,
    marks_on,
    reach,
)
from tests.controllers.worlds import configure, runs_all

ENDINGS = {
    "pause": lambda world: Control(world.table).set_pauses(Pauses(frozenset({EVERY_POOL}))),
    "shadow": lambda world: configure(world, m.settings(placement="Guided", mode="Shadow")),
    "scheduler": lambda world: configure(world, m.settings(placement="Scheduler")),
}


def stalled_at(stage):
    """A world whose one node stays at this stage of its hold for a while."""
    world = guided_world(boot={"ready_after": 60} if stage == "cordon" else {})
    world.cluster.refuse("web")
    world.cluster.apply(m.pod("web"))
    return world, reach(world, stage)


def set_cordon(world, node, is_cordoned):
    world.cluster.store.patch(node, {"spec": {"unschedulable": is_cordoned or None}})


@pytest.mark.parametrize("stage", ["cordon", "taint"])
@pytest.mark.parametrize("ending", ENDINGS)
def test_the_marks_are_lifted_when_guidance_is_stopped(stage, ending):
    world, _ = stalled_at(stage)
    ENDINGS[ending](world)
    world.run(4)
    assert not marked(world)


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_node_that_joins_after_guidance_is_stopped_is_not_held(ending):
    world = guided_world()
    stages = history(world)
    world.cluster.apply(m.pod("web"))
    world.run(10)
    ENDINGS[ending](world)
    assert runs_all(world, within=120)
    assert not stages


def test_a_cordon_that_was_there_before_ours_stays():
    world = guided_world(boot={"cordoned": True})
    stages = history(world)
    world.cluster.apply(m.pod("web"))
    world.run(150)
    assert [marks_on(node) for node in world.cluster.nodes] == [{"cordon"}]
    assert not stages


def test_guidance_ends_when_someone_lifts_the_cordon_and_their_next_one_stays():
    world, node = stalled_at("cordon")
    set_cordon(world, node, False)
    world.run(4)
    assert not marked(world)
    set_cordon(world, node, True)
    world.run(120)
    assert [marks_on(node) for node in world.cluster.nodes] == [{"cordon"}]


def test_a_cordon_that_is_set_beside_the_taint_stays():
    world, node = stalled_at("taint")
    set_cordon(world, node, True)
    world.run(70)
    assert [marks_on(node) for node in world.cluster.nodes] == [{"cordon"}]


def test_a_node_that_joins_again_is_not_held_again():
    world = guided_world()
    world.cluster.apply(m.pod("web"))
    assert runs_all(world)
    world.run(10)
    stages, (node,) = history(world), world.cluster.nodes
    taint = {"key": "dunnage/unregistered", "effect": "NoExecute"}
    world.cluster.store.patch(node, {"spec": {"taints": [taint]}})
    world.run(65)
    assert not world.cluster.nodes[0]["spec"]["taints"]
    assert not stages


def is_patch(call):
    return call.operation == "PATCH" and "dryRun" not in (call.arguments["query"] or {})


# A pod is patched, and then its node is cordoned, tainted and opened.
@pytest.mark.parametrize("step", range(4))
@pytest.mark.parametrize("fault", ["killed before", "killed after", "no effect", "no answer"])
def test_no_node_stays_closed_whichever_write_of_a_hold_goes_wrong(step, fault):
    world, writes = guided_world(), []

    def gate(call, send):
        if is_patch(call):
            writes.append(call)
        if not (is_patch(call) and len(writes) == step + 1):
            return send()
        if fault in ("killed after", "no answer"):
            send()
        if fault == "no effect":
            return world.cluster.api.request("GET", call.arguments["path"])
        raise KubeError(0, "timed out") if fault == "no answer" else Killed

    world.gates.append(gate)
    world.cluster.apply(m.pod("web"))
    assert runs_all(world, within=200)
    assert world.run_until(lambda: not marked(world), within=130)
    assert len(writes) > step
    assert len(world.ec2.machines) == 1


def test_nodes_are_opened_if_the_pods_cannot_be_read():
    world = guided_world()
    world.cluster.apply(*MIXED)
    reach(world, "cordon")

    def gate(call, send):
        if call.function == "reconciler" and call.arguments.get("path") == "/api/v1/pods":
            raise KubeError(500, "etcd is slow")
        return send()

    world.gates.append(gate)
    assert world.run_until(lambda: not marked(world), within=4)
