"""Time in which Dunnage or a node could not act is not held against the node."""

import pytest
from botocore.exceptions import ReadTimeoutError

from dunnage.ledger.launch_history import LaunchHistory
from dunnage.ledger.status import read_status
from dunnage_sandbox import manifests as m
from dunnage_sandbox.joining import Boot
from tests.controllers.worlds import metric, runs_all, told, world_of

MINUTE = 60


def with_launches_in_flight(count):
    world = world_of()
    world.lambdas.tolerate = lambda error: True
    world.cluster.apply(m.deployment("web", count, alone=True))
    assert world.run_until(lambda: len(world.ec2.machines) == count)
    world.run(2)
    return world


def has_no_failure(world):
    return not any(breaker.failures for breaker in LaunchHistory(world.table).breakers.values())


@pytest.mark.parametrize("service", ["kubernetes", "dynamodb", "ec2"])
def test_launches_in_flight_survive_half_an_hour_without_a_service(service):
    world = with_launches_in_flight(20)
    world.outages.begin(service, seconds=30 * MINUTE + 50)
    assert runs_all(world, within=36 * MINUTE)
    world.run(5 * MINUTE)
    assert len(world.ec2.machines) == len(world.ec2.live()) == 20
    assert has_no_failure(world)


def test_after_an_outage_a_node_that_never_joins_gets_its_whole_time_and_no_more():
    world = world_of()
    world.kubelets.boot = lambda _: Boot(joins_after=None)
    world.cluster.apply(m.pod("web"))
    world.run(2 * MINUTE)
    (machine,) = world.ec2.live()
    world.outages.begin("kubernetes", seconds=30 * MINUTE)
    world.run(44 * MINUTE)
    assert machine.state == "running"
    world.run(4 * MINUTE)
    assert machine.state == "terminated"


def test_the_wait_for_an_agent_s_taint_starts_again_after_an_outage():
    world = world_of()
    world.kubelets.boot = lambda _: Boot(taints=["a=b:NoSchedule"], taints_lifted_after=24 * MINUTE)
    world.cluster.apply(m.pod("web"))
    world.run(3 * MINUTE)
    world.outages.begin("kubernetes", seconds=19 * MINUTE)
    assert runs_all(world, within=30 * MINUTE)
    assert len(world.ec2.machines) == 1


def test_nodes_stay_when_only_our_own_writes_to_them_fail_and_the_write_is_blamed():
    world = with_launches_in_flight(10)
    world.outages.begin("node writes", seconds=40 * MINUTE)
    world.run(39 * MINUTE)
    assert "cannot register node" in read_status(world.table).problems[0]
    assert runs_all(world)
    assert len(world.ec2.machines) == len(world.ec2.live()) == 10
    assert has_no_failure(world)


def test_while_create_fleet_fails_status_and_events_name_the_error_and_no_pass_succeeds():
    world = world_of()
    world.outages.begin("create_fleet", seconds=30 * MINUTE)
    world.cluster.apply(m.pod("web"))
    world.run(29 * MINUTE)
    assert "InternalError" in read_status(world.table).problems[0]
    assert "InternalError" in told(world, "LaunchFailed")["web"]
    assert sum(metric(world, "Passes")) == 0
    assert runs_all(world, within=20 * MINUTE)
    assert len(world.ec2.machines) == 1


def test_launches_in_doubt_are_replayed_side_by_side():
    world = world_of()
    tokens, replays = set(), []

    def gate(call, send):
        if call.operation != "create_fleet":
            return send()
        if (token := call.arguments["ClientToken"]) not in tokens:
            tokens.add(token)
            raise ReadTimeoutError(endpoint_url="ec2")
        replays.append(world.clock.elapsed)
        world.clock.sleep(3)
        return send()

    world.gates.append(gate)
    world.cluster.apply(m.deployment("web", 3, alone=True))
    assert runs_all(world)
    assert (len(replays), len(set(replays)), len(world.ec2.machines)) == (3, 1, 3)
