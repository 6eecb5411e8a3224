"""Kills the reconciler at each write of a hold, before the write takes effect and after."""

from itertools import count

import pytest

from dunnage.controllers.guidance import holds
from dunnage_sandbox import manifests
from dunnage_sandbox.timeline import Killed
from tests.controllers.guidance.stages import guided_world, history, marks_on
from tests.controllers.worlds import runs_all
from tests.simulation.run import Run
from tests.simulation.scenario import draw

FEWEST_WRITES = 8  # a dry run, a toleration, three writes to the Node, and the claim's rows


class Killer:
    """A gate that kills the invocation at one write to a pod, a Node or a claim."""

    def __init__(self, at, is_after):
        self.has_killed = False
        self._left, self._is_after = at, is_after

    def __call__(self, call, send):
        is_claim = call.arguments.get("Item", {}).get("kind") == {"S": "node"}
        if call.operation == "PATCH" or is_claim:
            self._left -= 1
            if self._left == -1:
                self.has_killed = True
                if self._is_after:
                    send()
                raise Killed
        return send()


def killed_worlds(is_after, boot=None):
    """Yields a world with one pod for each write in turn, until a run has no more writes."""
    for at in count():
        world, killer = guided_world(boot=boot, watcher=False), Killer(at, is_after)
        world.gates.append(killer)
        world.cluster.apply(manifests.deployment("web", 1))
        yield world
        if not killer.has_killed:
            return


@pytest.mark.parametrize("is_after", [False, True])
def test_no_node_stays_closed_wherever_a_hold_is_cut_short(is_after):
    runs, stages = 0, set()
    for world in killed_worlds(is_after):
        entered = history(world)
        assert runs_all(world, within=400)
        assert world.run_until(lambda: not marks_on(world.cluster.nodes[0]), within=200)  # noqa: B023
        assert len(world.ec2.machines) == 1
        runs, stages = runs + 1, stages | {stage for _, stage in entered}
    assert runs > FEWEST_WRITES
    assert stages == {"cordon", "taint", None}


@pytest.mark.parametrize("is_after", [False, True])
def test_a_cordon_that_was_there_first_stays(is_after):
    for world in killed_worlds(is_after, boot={"cordoned": True}):
        world.run(330)
        assert marks_on(world.cluster.nodes[0]) == {"cordon"}


@pytest.mark.parametrize("is_after", [False, True])
def test_a_cordon_that_comes_after_ours_was_lifted_stays(is_after):
    cordoned_runs = 0
    for world in killed_worlds(is_after):
        cordoned = cordon_once_lifted(world)
        world.run(400)
        assert marks_on(world.cluster.nodes[0]) == ({"cordon"} if cordoned else set())
        cordoned_runs += len(cordoned)
    assert cordoned_runs


def cordon_once_lifted(world):
    """Cordons the first node whose cordon is lifted. Returns a list that then holds that node."""
    cordoned = []

    def notice(change):
        if change.resource == "nodes" and change.old and change.new and not cordoned:
            was, is_now = (node["spec"].get("unschedulable") for node in change[1:])
            if was and not is_now:
                cordoned.append(change.new)
                cordon = {"spec": {"unschedulable": True}}
                world.clock.after(0, lambda: world.cluster.store.patch(change.new, cordon))

    world.cluster.store.listeners.append(notice)
    return cordoned


def test_the_simulation_catches_a_hold_that_never_ends(monkeypatch):
    scenarios = (s for s in map(draw, range(40)) if s.is_guided and not s.persistent_faults)
    monkeypatch.setattr(holds, "_carry_out", lambda *_: None)
    scenario, violation = next((s, found) for s in scenarios if (found := Run(s).play()))
    assert violation.rule == "node left closed"
    monkeypatch.undo()
    assert Run(scenario).play() is None
