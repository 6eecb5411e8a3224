"""How guided consolidation chooses its moves, and divides their evictions into waves."""

from collections import defaultdict
from dataclasses import replace
from random import Random

import pytest

from dunnage.model.claims import Reason, State
from dunnage.model.configuration import Settings
from dunnage.model.pools import Budget
from dunnage.model.resources import Resources
from dunnage.planning.planner import plan
from dunnage.planning.provisioning import Provisioner
from dunnage.planning.removal.planner import plan_removals, why_kept
from dunnage.planning.removal.waves import moves_by_node
from tests import builders
from tests.planning.removal.clusters import ago, draining, node_with, pool, removed, running

GUIDED = Settings(is_guided=True)
ONE_AT_A_TIME = [pool(types=["m5.xlarge"], budgets=(Budget(1, is_percentage=False),))]


def removals(situation):
    provisioner = Provisioner(situation)
    return plan_removals(situation, provisioner, provisioner.plan())


def random_node(random, name):
    node, claim, _ = node_with(name, "m5.2xlarge")
    sizes = [(random.choice([300, 700, 1100, 1900]), random.choice([1, 3, 6])) for _ in range(4)]
    pods = [
        builders.pods(1, f"{name}-{number}", f"{cpu}m", f"{memory}Gi", node=name)[0]
        for number, (cpu, memory) in enumerate(sizes)
    ]
    return node, claim, [replace(pod, uid=pod.name) for pod in pods]


@pytest.mark.parametrize("seed", range(4))
def test_every_pod_finds_room_whichever_untainted_node_the_scheduler_picks(seed):
    random = Random(seed)
    nodes = [random_node(random, f"n{number}") for number in range(8)]
    situation = running(*nodes, settings=GUIDED, pools=[pool(budgets=(Budget(50),))])
    result = removals(situation)
    pods = {pod.uid: pod for pod in situation.cluster.pods}
    waves = defaultdict(list)
    for moves in moves_by_node(result, {node.name for node, _, _ in nodes}).values():
        for move in moves:
            waves[move.wave].append(move)
    assert len(waves) > 1
    assert sum(map(len, waves.values())) == 4 * len(result.removals)
    for _ in range(20):
        free = {launch.node.name: launch.node.allocatable for launch in result.launches}
        for node, _, residents in nodes:
            if node.name not in removed(result):
                used = Resources.total(pod.shape.requests for pod in residents)
                free[node.name] = node.allocatable - used
        for wave in sorted(waves):
            later = {move.destination for each in waves if each > wave for move in waves[each]}
            for move in random.sample(waves[wave], len(waves[wave])):
                need = pods[move.pod].shape.requests
                fitting = [name for name in free if name not in later and need.fits(free[name])]
                assert fitting
                free[random.choice(fitting)] -= need


def test_pods_that_are_all_alike_go_in_one_wave():
    result = removals(running(*(node_with(name, pods=2) for name in "abcdef"), settings=GUIDED))
    assert {move.wave for moves in moves_by_node(result, ()).values() for move in moves} == {0}


def test_of_two_nodes_that_save_the_same_the_one_with_fewer_pods_goes():
    nodes = (
        node_with("many", pods=10, cpu="100m", memory="100Mi"),
        node_with("one", pods=1, cpu="1500m"),
    )
    assert list(removed(plan(running(*nodes, pools=ONE_AT_A_TIME, settings=GUIDED)))) == ["one"]


@pytest.mark.parametrize(("moved", "goes"), ["ab", "ba"])
def test_a_pod_that_has_just_been_moved_is_not_the_next_to_move(moved, goes):
    nodes = (
        node_with(name, pods=1, pod={"created_at": ago(minutes=10 if name == moved else 1000)})
        for name in "ab"
    )
    assert list(removed(plan(running(*nodes, pools=ONE_AT_A_TIME, settings=GUIDED)))) == [goes]


@pytest.mark.parametrize(("minutes", "waits"), [(9, True), (10, False)])
def test_the_next_consolidation_waits_for_the_last_but_not_for_ever(minutes, waits):
    leaving = draining(Reason.UNDERUTILIZED, ago(minutes=minutes)) | {"state": State.TERMINATING}
    nodes = node_with("old", claim=leaving), node_with("big", "m5.4xlarge", 1)
    situation = running(*nodes, settings=GUIDED)
    assert ("an earlier consolidation has yet to finish" in why_kept(situation, "big")) is waits
    assert bool(plan(situation).removals) is not waits
