"""Expiry, drift, repair, budgets and static pools, with the real handlers in the sandbox."""

from dunnage.model.claims import Reason
from dunnage.model.labels import POOL
from dunnage_sandbox import manifests as m
from dunnage_sandbox.joining import Boot
from tests.controllers.removal.stages import (
    HOUR,
    MINUTE,
    drift,
    has_ended,
    is_tainted,
    least_serving,
    pool,
    reasons,
    serving,
    settled,
)
from tests.controllers.worlds import configure, peak, told

WEB = m.deployment("web", 3, alone=True)


def test_expired_nodes_are_replaced_first_and_one_at_a_time():
    world = settled(pool(node={"expireAfter": "1h"}), WEB)
    first, most, least = world.ec2.live(), peak(world), least_serving(world)
    waited = []
    world.cluster.store.listeners.append(
        lambda _: waited.extend(
            pod for pod in world.cluster.pending if "conditions" in pod["status"]
        )
    )
    world.run(80 * MINUTE)
    assert reasons(world) == {machine.id: Reason.EXPIRED for machine in first}
    assert (most, least, waited, serving(world)) == ([4], [2], [], 3)


def test_a_new_image_is_rolled_out_once():
    world = settled(pool(), WEB)
    (old,) = {machine.template["ImageId"] for machine in world.ec2.live()}
    world.account.images.release()
    world.run(HOUR)
    assert list(reasons(world).values()) == [Reason.DRIFTED] * 3
    assert old not in {machine.template["ImageId"] for machine in world.ec2.live()}
    assert serving(world) == 3


def test_weights_limits_and_disruption_settings_are_no_drift():
    world = settled(pool(), WEB)
    configure(world, pool(weight=5, limits={"nodes": 9}, disruption={"consolidateAfter": "1m"}))
    world.run(20 * MINUTE)
    assert len(world.ec2.machines) == 3


def test_a_rollout_whose_nodes_never_join_evicts_nothing_and_slows_down():
    world = settled(pool(), WEB)
    world.kubelets.boot = lambda _: Boot(joins_after=None)
    drift(world)
    world.run(3 * HOUR)
    assert (serving(world), world.cluster.evictions) == (3, [])
    assert 1 <= len(world.ec2.machines) - 3 <= 6


def test_a_rollout_at_the_cap_stops_at_the_first_node_that_does_not_join():
    world = settled(pool(limits={"nodes": 3}), WEB)
    world.kubelets.boot = lambda _: Boot(joins_after=None)
    drift(world, limits={"nodes": 3})
    world.run(3 * HOUR)
    assert (serving(world), len(world.cluster.evictions)) == (2, 1)


def test_a_rollout_waits_for_the_end_of_a_freeze_in_its_time_zone():
    # The sandbox starts at 09:00 UTC, which is 10:00 in Berlin.
    freeze = {"nodes": "0", "schedule": "0 9 * * *", "duration": "2h", "timeZone": "Europe/Berlin"}
    world = settled(pool(), WEB)
    drift(world, disruption={"budgets": [freeze]})
    assert world.run_until(lambda: len(world.ec2.machines) > 3, within=2 * HOUR)
    assert f"{world.clock.now():%H:%M}" == "10:00"


def test_a_termination_grace_period_ends_a_protected_pod_in_time():
    timers = {"expireAfter": "30m", "terminationGracePeriod": "15m"}
    world = settled(pool(node=timers), m.deployment("web", 1, protected=True))
    (machine,) = world.ec2.live()
    world.run(40 * MINUTE)
    assert (is_tainted(world, machine), world.cluster.evictions) == (True, [])
    assert world.run_until(has_ended(machine), within=7 * MINUTE)
    assert [eviction.forced for eviction in world.cluster.evictions] == [True]


def test_a_node_that_stays_not_ready_is_removed():
    world = settled(pool(), WEB, m.pod_budget("web", minAvailable=3))
    broken = world.ec2.live()[0]
    world.kubelets.set_ready(broken.name, False)
    world.run(29 * MINUTE)
    assert (broken.state, serving(world)) == ("running", 3)
    world.run(8 * MINUTE)
    assert reasons(world) == {broken.id: Reason.UNHEALTHY}
    assert len(world.cluster.nodes) == len(world.ec2.live()) == 3


def test_when_many_nodes_fall_silent_together_none_is_removed():
    world = settled(pool(), WEB)
    first = world.ec2.live()
    for machine in first:
        world.kubelets.set_ready(machine.name, False)
    world.run(HOUR)
    assert {machine.state for machine in first} == {"running"}
    assert not told(world, "Removing")


def test_system_pods_live_on_a_static_pool_with_a_type_and_expiry_of_its_own():
    def system(replicas):
        taints = [{"key": "CriticalAddonsOnly", "effect": "NoSchedule"}]
        node = {"taints": taints, "expireAfter": "1h"}
        return pool("m5.large", name="system", replicas=replicas, node=node)

    placing = {
        "tolerations": [{"key": "CriticalAddonsOnly", "operator": "Exists"}],
        "nodeSelector": {POOL: "system"},
    }
    dns = m.deployment("dns", 2, cpu="100m", alone=True, **placing)
    world = settled(system(3), dns, m.pod_budget("dns", maxUnavailable=1))
    first, least = world.ec2.live(), least_serving(world, "dns")
    assert len(first) == 3
    world.run(80 * MINUTE)
    assert reasons(world) == {machine.id: Reason.EXPIRED for machine in first}
    assert (len(world.ec2.live()), least) == (3, [1])
    configure(world, system(2))
    world.run(5 * MINUTE)
    assert (len(world.ec2.live()), serving(world, "dns")) == (2, 2)
