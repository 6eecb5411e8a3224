"""When pods cannot be patched, nodes are bought and opened as they are without guidance."""

from itertools import count

import pytest

from benchmarks import workloads
from dunnage.kube.transport import KubeError
from dunnage_sandbox import manifests as m
from dunnage_sandbox.delays import Delays
from tests.controllers.guidance.stages import (
    MIXED,
    guided_world,
    history,
    note,
    on_pod_patches,
    reach,
    tolerated,
)
from tests.controllers.worlds import launch_times, runs_all, told


def faults(world):
    def refuse(call, send):
        raise KubeError(403, "pods is forbidden")

    def time_out(call, send):
        world.clock.sleep(3)
        raise KubeError(504, "the request timed out")

    def crawl(call, send):
        world.clock.sleep(9)
        return send()

    def strip(call, send):
        return world.cluster.api.request("GET", call.arguments["path"])

    return {"was refused": refuse, "failed": time_out, "took 9 s": crawl, "had no effect": strip}


@pytest.mark.parametrize("fault", ["was refused", "failed", "took 9 s", "had no effect"])
@pytest.mark.parametrize("in_dry_run", [True, False])
def test_a_patch_that_fails_costs_no_second_launch_and_holds_no_node(fault, in_dry_run):
    world = guided_world()
    stages, fail = history(world), faults(world)[fault]

    def gate(call, send):
        return fail(call, send) if in_dry_run or "dryRun" not in call.arguments["query"] else send()

    patches = on_pod_patches(world, gate)
    world.cluster.apply(m.deployment("web", 5))
    assert runs_all(world, within=80)

    assert len(world.ec2.machines) == 2
    assert not stages
    assert "adding a toleration to pod default/web-" in note(world)
    assert fault in note(world)
    assert list(told(world, "GuidanceOff").values()) == [note(world)]
    assert len(patches) <= (2 if in_dry_run else 11)


def test_a_refusal_is_met_before_anything_is_bought_so_that_the_unguided_plan_is():
    def bought(placement, is_refused=False):
        types = ("m5.large", "m5.xlarge", "m5.2xlarge", "m5.4xlarge", "r5.2xlarge", "c5.4xlarge")
        world = guided_world(m.settings(placement=placement), types=types)
        if is_refused:
            on_pod_patches(world, faults(world)["was refused"])
        world.cluster.apply(*workloads.draw(workloads.ci, 12, 0))
        world.run(0.5)
        return sorted(machine.instance_type for machine in world.ec2.live())

    assert bought("Guided", is_refused=True) == bought("Scheduler") != bought("Guided")


def test_guidance_comes_back_after_ten_minutes():
    world = guided_world()
    refuse = faults(world)["was refused"]
    on_pod_patches(
        world, lambda call, send: send() if world.clock.elapsed > 5 else refuse(call, send)
    )
    world.cluster.apply(m.pod("first", cpu="3"))
    world.run(605)
    assert not note(world)
    world.cluster.apply(m.pod("second", cpu="3"))
    assert reach(world, "taint")


def test_one_error_of_the_server_does_not_switch_guidance_off():
    world, calls = guided_world(), count()

    def gate(call, send):
        if next(calls) == 3:
            raise KubeError(500, "etcd leader changed")
        return send()

    on_pod_patches(world, gate)
    world.cluster.apply(*MIXED)
    world.run(5)
    assert not note(world)
    assert all(map(tolerated, world.cluster.pods))


def test_a_pod_that_is_replaced_by_a_namesake_is_not_patched_and_is_no_failure():
    world, calls = guided_world(), count()

    def gate(call, send):
        if next(calls) == 1:
            world.cluster.delete("Pod", "default/web")
            world.cluster.apply(m.pod("web", schedulingGates=[{"name": "later"}]))
        return send()

    on_pod_patches(world, gate)
    world.cluster.apply(m.pod("web"))
    world.run(5)
    assert not note(world)
    assert not any(map(tolerated, world.cluster.pods))


def test_an_operator_that_recreates_patched_pods_switches_guidance_off():
    world, deleted = guided_world(), []

    def operator(change):
        if change.resource == "pods" and change.new and tolerated(change.new):
            deleted.append(change.new)
            world.clock.after(0.5, lambda: world.cluster.store.remove(change.new))

    world.cluster.store.listeners.append(operator)
    world.cluster.apply(m.deployment("db", 1))
    world.run(10)
    assert runs_all(world, within=60)
    assert "are deleted and made anew when they are patched" in note(world)
    assert len(deleted) == 2
    assert len(world.ec2.machines) == 1


def test_one_pod_that_someone_deletes_does_not_switch_guidance_off():
    world = guided_world()
    world.cluster.apply(m.deployment("web", 1))
    world.run(5)
    world.cluster.delete("Pod", "default/web-0")
    world.run(5)
    world.cluster.scale("default/web", 2)
    assert runs_all(world, within=60)
    assert not note(world)
    assert all(map(tolerated, world.cluster.pods))


def test_a_pod_is_given_four_nodes_at_most():
    world = guided_world()
    stages = history(world)
    earlier = [{"key": "dunnage/held-for", "value": f"gone-{n}"} for n in range(4)]
    world.cluster.apply(m.pod("web", tolerations=earlier))
    assert runs_all(world, within=60)
    assert len(tolerated(world.cluster.pods[0])) == 4
    assert not stages


def test_patches_go_out_side_by_side_and_after_the_launches():
    world = guided_world(delays=Delays(kubernetes=(0.2, 0.2)), types=("m5.4xlarge",))
    launched, times = launch_times(world), []

    def gate(call, send):
        times.append(world.clock.elapsed)
        return send()

    on_pod_patches(world, gate)
    world.cluster.apply(m.deployment("web", 90, cpu="300m", memory="100Mi"))
    world.run(20)
    _dry_run, *patches = times
    assert len(patches) == 90
    assert max(launched) < patches[0] <= patches[-1] < patches[0] + 1


def test_patches_that_a_pass_has_no_time_for_are_made_by_the_next():
    world = guided_world(types=("m5.4xlarge",))

    def gate(call, send):
        world.clock.sleep(4)
        return send()

    on_pod_patches(world, gate)
    world.cluster.apply(m.deployment("web", 150, cpu="100m", memory="100Mi"))
    reach(world, "cordon")
    assert all(len(tolerated(pod)) == 1 for pod in world.cluster.pods)
