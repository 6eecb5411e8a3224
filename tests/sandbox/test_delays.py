from dataclasses import replace

import pytest
from botocore.exceptions import ClientError

from dunnage_sandbox import manifests
from dunnage_sandbox.cpu_time import CpuCosts, CpuMeter
from dunnage_sandbox.delays import Delays, InvokeDelays, RateLimit
from dunnage_sandbox.gates import KUBERNETES, Call, Invocation
from dunnage_sandbox.timeline import Timeline
from dunnage_sandbox.world import World

STEADY = Delays(kubernetes=(0.1, 0.1), aws=(0.1, 0.1))


def invocation_on(clock, function="reconciler"):
    return Invocation(function, {}, "id", clock.elapsed, clock.elapsed + 300, clock)


def seconds_for(world, service, operation, reply, *, retries=False, **arguments):
    call = Call(invocation_on(world.clock), service, operation, arguments, retries)
    started = world.clock.elapsed
    world.delay_gate(call, lambda: reply)
    return world.clock.elapsed - started


def seconds_to_list(world, path, count, **query):
    return seconds_for(world, KUBERNETES, "GET", {"items": [{}] * count}, path=path, query=query)


def without_functions(delays):
    world = World(delays=delays)
    world.lambdas.invoke = lambda *_: None
    return world


@pytest.mark.parametrize("delays", [Delays(), Delays(pod_list=60)])
def test_a_list_of_30000_pods_takes_the_stated_time(delays):
    world = without_functions(delays)
    seconds = sum(seconds_to_list(world, "/api/v1/pods", 500) for _ in range(60))
    assert seconds == pytest.approx(delays.pod_list, abs=1.5)


def test_a_selector_pays_for_the_pods_it_scans_unless_it_names_a_node():
    world = without_functions(replace(STEADY, per_object_scanned=1))
    for number in range(5):
        metadata = {"name": f"pod-{number}", "namespace": "a" if number < 2 else "b"}
        world.cluster.store.put({"kind": "ConfigMap", "metadata": metadata})
    path, in_a = "/api/v1/configmaps", "/api/v1/namespaces/a/configmaps"
    assert seconds_to_list(world, path, 0, fieldSelector="spec.nodeName=") == pytest.approx(5.1)
    assert seconds_to_list(world, in_a, 0, labelSelector="app=web") == pytest.approx(2.1)
    assert seconds_to_list(world, path, 0, fieldSelector="spec.nodeName=n") == pytest.approx(0.1)


def test_ec2_throttles_past_the_burst_until_the_bucket_refills():
    world = without_functions(replace(STEADY, mutations=RateLimit(3, 0.1)))
    for _ in range(3):
        seconds_for(world, "ec2", "create_tags", {})
    with pytest.raises(ClientError, match="RequestLimitExceeded"):
        seconds_for(world, "ec2", "create_tags", {})
    seconds_for(world, "ec2", "terminate_instances", {})  # it has a bucket of its own
    world.run(10)
    seconds_for(world, "ec2", "create_tags", {})
    assert world.delay_gate.throttled == {"create_tags": 1}


def test_a_client_that_retries_waits_out_a_throttle():
    world = without_functions(replace(STEADY, mutations=RateLimit(1, 3)))
    seconds_for(world, "ec2", "create_tags", {})
    assert seconds_for(world, "ec2", "create_tags", {}, retries=True) > 0.2
    assert world.delay_gate.throttled["create_tags"] >= 1


def test_fleet_takes_seconds_and_a_token_for_each_instance():
    world = without_functions(Delays(launched_instances=RateLimit(10, 0)))
    six = {"TargetCapacitySpecification": {"TotalTargetCapacity": 6}}
    assert 2 <= seconds_for(world, "ec2", "create_fleet", {}, **six) <= 4
    with pytest.raises(ClientError, match="RequestLimitExceeded"):
        seconds_for(world, "ec2", "create_fleet", {}, **six)


def test_a_function_starts_cold_unless_an_environment_is_idle():
    clock, invocations = Timeline(), []
    delay = InvokeDelays(Delays(invoke=(0, 0), cold_start=(2, 2)), clock, invocations)
    invocations.append(invocation_on(clock))
    assert delay("reconciler", {}) == (2,)
    invocations[0].ended = 0
    assert [delay("reconciler", {}), delay("reconciler", {})] == [(0,), (2,)]


def test_a_world_with_delays_runs_a_pod_and_repeats_by_seed():
    def launch_time(seed):
        world = World(delays=Delays(seed=seed))
        world.configure([manifests.node_class(), manifests.node_pool()])
        world.cluster.apply(manifests.deployment("web", 1))
        assert world.run_until(lambda: world.cluster.pods and not world.cluster.pending)
        return world.ec2.live()[0].launched_at

    assert launch_time(1) == launch_time(1) != launch_time(2)


class FakeCpu:
    seconds = 0.0

    def __call__(self):
        return self.seconds


@pytest.fixture
def cpu():
    return FakeCpu()


@pytest.mark.parametrize(("invocations", "sent_at"), [(1, [3, 6]), (2, [3, 3])])
def test_only_the_tasks_of_one_invocation_share_a_cpu(cpu, invocations, sent_at):
    clock, sent = Timeline(), []
    meter = CpuMeter(CpuCosts(read_cpu=cpu), clock)
    callers = [invocation_on(clock) for _ in range(invocations)]

    def work(invocation):
        cpu.seconds += 3
        meter(Call(invocation, "ec2", "create_tags", {}), lambda: sent.append(clock.elapsed))

    clock.spawn(lambda: work(callers[0]))
    clock.spawn(lambda: work(callers[-1]))
    clock.sleep(10)
    meter.stop()
    assert sent == sent_at


def test_a_function_is_charged_for_decoding_and_not_for_the_sandboxs_work(cpu):
    clock, seen = Timeline(), []
    costs = CpuCosts(per_item={"rows": 0.5}, vcpus={"reconciler": 0.5}, read_cpu=cpu)
    meter, invocation = CpuMeter(costs, clock), invocation_on(clock)

    def answer():
        cpu.seconds += 100
        return {"Items": [{}] * 4}

    def handle():
        own_clock = meter.start(invocation)
        meter(Call(invocation, "dynamodb", "query", {}), answer)
        cpu.seconds += 1
        seen.append((own_clock.now() - clock.start).total_seconds())

    clock.spawn(handle)
    clock.sleep(1)
    meter.stop()
    assert seen == [6]
