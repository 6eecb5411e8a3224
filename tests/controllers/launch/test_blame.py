"""A failure is blamed on the narrowest thing, and the next try differs from it."""

import pytest

from dunnage.ledger.feedback import Feedback
from dunnage.ledger.launch_history import LaunchHistory
from dunnage.ledger.status import read_status
from dunnage.model.labels import CAPACITY_TYPE, INSTANCE_TYPE
from dunnage_sandbox import manifests as m
from dunnage_sandbox.account.fleet import TypePolicy
from dunnage_sandbox.joining import Boot
from tests.controllers.worlds import runs_all, told, world_of

MINUTE = 60
TYPES = ("c5.large", "c5.xlarge", "m5.large", "r5.large")


def asked_for(request):
    return {o["InstanceType"] for c in request["LaunchTemplateConfigs"] for o in c["Overrides"]}


def test_after_a_family_never_joins_the_second_try_and_its_alternatives_differ_in_all_they_can():
    world = world_of(m.node_pool(allowed={CAPACITY_TYPE: ["spot", "on-demand"]}), types=TYPES)
    world.kubelets.never_join.add("c5.*")
    world.cluster.apply(m.pod("web"))
    assert runs_all(world, within=20 * MINUTE)
    first, second = world.ec2.machines.values()
    assert first.instance_type == "c5.large"
    assert asked_for(world.account.fleet.requests[-1]) <= {"m5.large", "r5.large"}
    assert first.zone != second.zone
    assert first.capacity_type != second.capacity_type


def test_one_bad_instance_among_good_ones_like_it_blames_nothing():
    world = world_of(types=TYPES)
    first = []

    def boot(machine):
        first.append(machine)
        return Boot(joins_after=None) if machine is first[0] else Boot()

    world.kubelets.boot = boot
    world.cluster.apply(m.deployment("web", 6, alone=True))
    assert runs_all(world, within=20 * MINUTE)
    assert {machine.instance_type for machine in world.ec2.machines.values()} == {"c5.large"}
    assert not Feedback(world.table).all_suspects


def test_the_breaker_opens_only_once_failures_have_differed_in_all_that_the_pool_lets_vary():
    world = world_of(types=TYPES)
    world.kubelets.boot = lambda _: Boot(joins_after=None)
    world.cluster.apply(m.deployment("web", 6, alone=True))
    world.run(20 * MINUTE)
    assert read_status(world.table).open_breakers == 0
    world.run(15 * MINUTE)
    assert read_status(world.table).open_breakers == 1


@pytest.mark.parametrize("manner", ["skip", "stop", "refuse"])
@pytest.mark.parametrize("allowed", ["m*.large", "r6i.*"])
def test_pods_run_within_15_minutes_under_a_policy_that_allows_few_types(manner, allowed):
    world = world_of(types=None)
    world.account.fleet.policy = TypePolicy(allowed=[allowed], manner=manner)
    world.cluster.apply(m.deployment("web", 10))
    assert runs_all(world, within=15 * MINUTE)
    assert "denied" in next(iter(told(world, "LaunchFailed").values()))


def test_a_pod_tied_to_a_denied_type_is_told_and_holds_up_no_other():
    world = world_of(types=TYPES)
    world.account.fleet.policy = TypePolicy(denied=["c5.*"], manner="stop")
    world.cluster.apply(m.pod("tied", nodeSelector={INSTANCE_TYPE: "c5.large"}))
    world.run(10 * MINUTE)
    assert "UnauthorizedOperation" in told(world, "NoCapacity")["tied"]
    assert len(world.account.fleet.requests) <= 30
    world.cluster.apply(m.deployment("web", 3, cpu="1500m"))
    world.run(2.5 * MINUTE)
    assert len(world.cluster.pending) == 1


def test_without_the_spot_service_role_all_spot_is_set_aside_at_once():
    world = world_of(m.node_pool(allowed={CAPACITY_TYPE: ["spot", "on-demand"]}), types=None)
    world.account.fleet.has_spot_role = False
    world.cluster.apply(m.pod("web"))
    assert runs_all(world)
    assert len(world.account.fleet.requests) == 2
    (shortage,) = LaunchHistory(world.table).shortages(world.clock.now()).values()
    assert "ServiceLinkedRole" in shortage.code
