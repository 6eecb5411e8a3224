"""Runs the built-in demo, for when `dunnage demo` is given no files."""

from dunnage.model.labels import ARCH, CAPACITY_TYPE, INSTANCE_PREFIX, POOL, TAG_POOL
from dunnage_sandbox import manifests
from dunnage_sandbox.delays import Delays
from dunnage_sandbox.demo.runner import DemoRunner
from dunnage_sandbox.world import World

_CI_NODES = 3
_ORDINARY = {ARCH: ["amd64"], f"{INSTANCE_PREFIX}category": ["c", "m", "r"]}
_CONFIGURATION = (
    manifests.node_class(),
    manifests.node_pool(
        "default",
        allowed={**_ORDINARY, CAPACITY_TYPE: ["on-demand"]},
        instanceRequirements={"cpu": {"min": 4, "max": 16}},
        disruption={"consolidateAfter": "1m"},
    ),
    manifests.node_pool(
        "ci",
        allowed={**_ORDINARY, CAPACITY_TYPE: ["spot"]},
        node={"taints": [{"key": "ci", "effect": "NoSchedule"}]},
        instanceRequirements={"cpu": {"max": 32}},
        limits={"nodes": _CI_NODES},
        disruption={"consolidationPolicy": "WhenEmpty", "consolidateAfter": "1m"},
    ),
)
_ON_CI = {"nodeSelector": {POOL: "ci"}, "tolerations": [{"key": "ci", "operator": "Exists"}]}


def run() -> None:
    """Shows a scale-up, a large disk, a cap, a spot interruption and a scale-down."""
    world = World(delays=Delays())
    runner, cluster = DemoRunner(world, _CONFIGURATION), world.cluster
    cluster.apply(manifests.daemon_set("logs", tolerations=[{"operator": "Exists"}]))
    runner.announce(f"The cluster has no nodes. Pool ci is capped at {_CI_NODES}.")
    world.run(20)

    runner.announce("40 web pods arrive, of 500m and 1Gi each, under a PodDisruptionBudget")
    cluster.apply(
        manifests.deployment("web", 40, cpu="500m"), manifests.pod_budget("web", maxUnavailable=4)
    )
    runner.run_step()

    runner.announce("A job asks for 200Gi of scratch space")
    scratch = {"ephemeral-storage": "200Gi"}
    cluster.apply(manifests.job("etl", requests=scratch, protected=True, runs_for=600))
    runner.run_step()

    runner.announce("A CI burst: 60 builds of 2 CPUs and 4Gi, more than the cap can hold at once")
    cluster.apply(manifests.job("build", 60, cpu="2", memory="4Gi", runs_for=300, **_ON_CI))
    runner.run_step()
    runner.show_ledger()

    runner.announce("EC2 takes back a spot node. At the cap, its replacement waits for the slot.")
    reclaimed = next(machine for machine in world.ec2.live() if machine.tags[TAG_POOL] == "ci")
    world.reclaim(reclaimed.id)
    runner.run_step()

    runner.announce("The builds and the job finish, and web scales down to 12 pods")
    cluster.scale("default/web", 12)
    runner.run_step(until=lambda: len(world.ec2.live()) <= 2)

    runner.delete_workloads()
    runner.show_summary()
