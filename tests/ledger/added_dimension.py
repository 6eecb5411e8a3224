"""Adds a cluster-wide cap on vCPUs as one row, and prints what comes of it in the sandbox.

It runs in a process of its own, because the row must be there before anything reads the table.
"""

import json

from dunnage.model import dimensions

dimensions.DIMENSIONS += (
    dimensions.Dimension(
        "vcpus",
        "vcpus",
        "vCPUs of all pools.",
        scopes=(dimensions.CLUSTER,),
        of_type=lambda instance_type: instance_type.vcpus,
    ),
)


def main():
    from dunnage.aws.instances import Instances
    from dunnage.controllers.audit import check
    from dunnage.model.caps import Cap
    from dunnage_sandbox import manifests
    from tests.controllers.worlds import configure, runs_all, told, world_of
    from tests.ledger.rows import forget

    world = world_of(types=("m5.large",))
    instances = Instances(world.account.client("ec2"), world.account.cluster_name)
    totals = []

    def note_vcpus(_):
        described = (machine.description for machine in world.ec2.live())
        totals.append(sum(item["VCpuInfo"]["DefaultVCpus"] for item in described))

    world.ec2.listeners.append(note_vcpus)
    world.cluster.apply(manifests.deployment("web", 2, alone=True))
    assert runs_all(world)
    forget(world.table, Cap("vcpus"))
    at_first = check(world.table, instances, world.clock.now())

    configure(world, manifests.settings(limits={"vcpus": 6}))
    world.cluster.scale("default/web", 6)
    world.run(300)
    events = told(world, "CapReached").values()
    outcome = {
        "findings before the first pass": len(at_first),
        "most vCPUs in EC2": max(totals),
        "counter": str(world.table.get("counter", "cluster: vcpus")["used"]),
        "findings": len(check(world.table, instances, world.clock.now())),
        "event": any("cluster holds 6 of 6 vcpus" in message for message in events),
    }
    print(json.dumps(outcome))


if __name__ == "__main__":
    main()
