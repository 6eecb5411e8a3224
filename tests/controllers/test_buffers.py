"""The reconciler keeps a buffer's room ready, gives it to real pods, and buys it again."""

from itertools import count

import pytest

from dunnage.kube.transport import KubeError
from dunnage.ledger.ledger import Ledger
from dunnage.ledger.status import read_status
from dunnage.model.labels import INSTANCE_TYPE, ZONE
from dunnage_sandbox import manifests as m
from dunnage_sandbox.joining import Boot
from tests.buffers import buffer, runners, scalable, window
from tests.controllers.test_large_clusters import large_world
from tests.controllers.worlds import configure, launch_times, peak, runs_all, world_of

MINUTE, HOUR = 60, 3600
READY = "room is ready for {0} of {0} pods"


def note(world):
    return " | ".join(n for n in read_status(world.table).notes if n.startswith("Buffer "))


def has_room(world, pods=2, within=8 * MINUTE):
    return world.run_until(lambda: note(world).endswith(READY.format(pods)), within=within)


def start_runners(world, pods=2):
    world.cluster.apply(m.job("runner", pods, cpu="1500m"))
    world.run(1)


def fail_lists_of_deployments(world, status):
    def gate(call, send):
        if call.arguments.get("path", "").endswith("/deployments"):
            raise KubeError(status, "refused")
        return send()

    world.gates.append(gate)


@pytest.mark.parametrize("placement", ["Scheduler", "Guided"])
@pytest.mark.parametrize("is_large", [False, True], ids=["small", "large"])
def test_two_runners_start_with_no_launch_and_the_room_is_bought_again(is_large, placement):
    documents = (*runners(2), m.settings(placement=placement))
    world = large_world(*documents, seconds=20)[0] if is_large else world_of(*documents)
    assert has_room(world)
    assert read_status(world.table).is_large == is_large
    first, launched = len(world.ec2.machines), launch_times(world)
    start_runners(world)
    assert (len(world.cluster.pods), world.cluster.pending, launched) == (2, [], [])

    assert world.run_until(lambda: launched, within=3 * MINUTE)
    world.run(10 * MINUTE)
    assert note(world).endswith(READY.format(2))
    assert len(world.ec2.machines) == len(world.ec2.live()) == 2 * first
    assert not any(claim.is_awaited for claim in Ledger(world.table).claims.values())
    assert {event["involvedObject"]["kind"] for event in world.cluster.events} <= {"Node"}


def test_a_buffers_node_is_never_cordoned_or_held_by_guided_placement():
    world, seen = world_of(*runners(2), m.settings(placement="Guided")), []
    world.cluster.store.listeners.append(
        lambda change: change.resource == "nodes" and seen.append(change.new["spec"])
    )
    assert has_room(world)
    assert seen
    assert not any(spec.get("unschedulable") or "held-for" in str(spec) for spec in seen)


def test_buffers_cause_no_churn_in_a_day():
    spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    spread["labelSelector"] = {"matchLabels": {"app": "web"}}
    world = world_of(
        *runners(3, cpu="3300m", memory="5Gi", alone=True),
        *runners(1, name="linker", cpu="1100m", memory="9Gi"),
        buffer("web", scalableRef=scalable("web"), percentage=50),
        types=("m5.large", "m5.xlarge", "c5.xlarge", "r5.large", "c5.2xlarge", "r5.xlarge"),
    )
    world.cluster.apply(m.deployment("web", 5, cpu="900m", topologySpreadConstraints=[spread]))
    ticks = count()

    def delays(*_):
        # While no node comes or goes, passes differ only in their time. One in 53 is enough.
        claims = Ledger(world.table).claims.values() if world.clock.elapsed < 4 * HOUR else ()
        is_in_flux = any(claim.is_awaited or claim.leaving for claim in claims)
        return (0.1,) if is_in_flux or next(ticks) % 53 == 0 else ()

    world.lambdas.delays = delays
    world.run(4 * HOUR)  # Nodes may be consolidated once they are old enough for it to pay.
    nodes, launched = len(world.ec2.live()), launch_times(world)
    evictions = len(world.cluster.evictions)
    world.run(24 * HOUR)
    assert note(world).count("room is ready for") == 3
    assert "on their way" not in note(world)
    assert (launched, len(world.ec2.live()), len(world.cluster.evictions)) == ([], nodes, evictions)


def test_a_scheduled_buffer_has_nodes_only_in_its_window():
    world = world_of()
    start = world.clock.now().replace(tzinfo=None).minute + 10
    configure(world, *runners(2, annotations=window(f"{start % 60} * * * *", "15m")))
    launched = launch_times(world)
    world.run(9 * MINUTE)
    assert not launched
    assert "is off" in note(world)
    assert has_room(world, within=5 * MINUTE)
    assert launched[0] < 11 * MINUTE
    world.run(16 * MINUTE)
    assert world.ec2.live() == []


def test_a_percentage_follows_its_workload():
    world = world_of(buffer(scalableRef=scalable("web"), percentage=50))
    world.cluster.apply(m.deployment("web", 2))
    assert has_room(world, 1)
    world.cluster.scale("default/web", 8)
    assert has_room(world, 4)
    world.cluster.delete("Deployment", "default/web")
    assert world.run_until(lambda: not world.ec2.live())
    assert "there is no Deployment default/web" in note(world)


def test_a_cap_holds_and_no_node_is_replaced_for_the_buffer():
    world = world_of(m.node_pool(limits={"nodes": 2}), *runners(5, alone=True))
    world.run(20 * MINUTE)
    assert len(world.ec2.machines) == 2
    assert "ready for 2 of 5 pods; there is no node for 3 (CapReached)" in note(world)
    assert read_status(world.table).capped == 0
    assert all(event["involvedObject"]["kind"] == "Node" for event in world.cluster.events)


def test_a_buffer_gives_up_its_slot_to_a_real_pod_that_cannot_use_its_node():
    small = {INSTANCE_TYPE: "m5.large"}
    world = world_of(m.settings(limits={"nodes": 1}), *runners(1, nodeSelector=small))
    assert has_room(world, 1)
    most = peak(world)
    world.cluster.apply(m.pod("large", cpu="6"))
    assert runs_all(world)
    world.run(20 * MINUTE)
    assert (most, len(world.ec2.machines)) == ([1], 2)


def test_a_pod_at_another_pools_cap_leaves_the_buffer_alone():
    capped = m.node_pool("capped", limits={"nodes": 0})
    world = world_of(m.node_pool(), capped, *runners(2))
    world.cluster.apply(m.pod("stuck", nodeSelector={"karpenter.sh/nodepool": "capped"}))
    assert has_room(world)
    machines = len(world.ec2.machines)
    world.run(15 * MINUTE)
    assert len(world.ec2.machines) == len(world.ec2.live()) == machines


def test_a_buffers_node_that_expires_is_replaced_before_it_goes():
    world = world_of(m.node_pool(node={"expireAfter": "20m"}), *runners(1))
    assert has_room(world, 1)
    [first] = world.ec2.live()
    assert world.run_until(lambda: first not in world.ec2.live(), within=30 * MINUTE)
    assert len(world.ec2.machines) == 2
    start_runners(world, 1)
    assert world.cluster.pending == []


def test_nodes_that_are_not_as_planned_are_bought_for_a_buffer_only_a_few_times():
    world = world_of(*runners(1))
    world.kubelets.boot = lambda _: Boot(taints=["agent=stuck:NoSchedule"])
    world.run(HOUR)
    assert 2 <= len(world.ec2.machines) <= 7
    world.kubelets.boot = lambda _: Boot()
    assert has_room(world, 1, within=30 * MINUTE)


def test_a_failed_read_of_the_workload_removes_no_node():
    world = world_of(buffer(scalableRef=scalable("web"), replicas=2))
    world.cluster.apply(m.deployment("web", 0))
    assert has_room(world)
    fail_lists_of_deployments(world, 500)
    world.run(12 * MINUTE)
    assert len(world.ec2.live()) == len(world.ec2.machines)
    assert "cannot plan" in read_status(world.table).problems[0]


def test_real_pods_get_nodes_when_rbac_hides_a_buffers_workload():
    world = world_of(buffer(scalableRef=scalable("web"), replicas=2))
    fail_lists_of_deployments(world, 403)
    world.cluster.apply(m.deployment("web", 1))
    assert runs_all(world)
    assert "apply the current rbac.yaml" in note(world)
