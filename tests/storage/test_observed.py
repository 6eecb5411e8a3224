"""Every invocation here is a cold start, so what is learned must be in the ledger."""

from dunnage.model.labels import INSTANCE_TYPE
from dunnage.model.quantity import MIB
from dunnage_sandbox import manifests
from dunnage_sandbox.joining import Boot
from dunnage_sandbox.world import World


def test_a_type_that_offers_less_memory_than_estimated_is_bought_in_vain_only_once():
    world, bought = World(watcher=False), []

    def boot(machine):
        bought.append(machine.description["InstanceType"])
        return Boot(memory_short=50 * MIB)

    world.kubelets.boot = boot
    pool = manifests.node_pool(allowed={INSTANCE_TYPE: ["m5.large", "m5.xlarge"]})
    world.configure([pool, manifests.node_class()])
    for name in ("first", "second"):
        world.cluster.apply(manifests.pod(name, memory="6880Mi", alone=True, protected=True))
        world.run(600)
        assert not world.cluster.pending
        world.cluster.finish(f"default/{name}")
        assert world.run_until(lambda: not world.cluster.nodes)
    assert bought == ["m5.large", "m5.xlarge", "m5.xlarge"]
