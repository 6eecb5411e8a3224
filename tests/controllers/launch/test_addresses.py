"""Elastic IP pools."""

from dunnage_sandbox import manifests as m
from dunnage_sandbox.dynamodb.client import refusal
from tests.controllers.worlds import before, configure, meddle, peak, runs_all, told, world_of

TAGS = {"use": "egress"}
TERMS = [{"tags": TAGS}]


def with_addresses(count, *documents):
    world = world_of()
    for _ in range(count):
        world.account.addresses.add(TAGS)
    configure(world, *(documents or [m.node_class(elasticIPSelectorTerms=TERMS)]))
    return world


def holders(world):
    return sorted(machine.id for machine in world.account.addresses.holders().values())


def test_there_are_never_more_nodes_than_addresses():
    world = with_addresses(3)
    most = peak(world)
    world.cluster.apply(m.deployment("web", 5, alone=True))
    world.run(300)
    assert holders(world) == sorted(world.ec2.machines)
    assert "3 of 3 Elastic IPs" in next(iter(told(world, "CapReached").values()))

    world.ec2.end(world.ec2.live()[0].id)
    world.run(600)
    assert holders(world) == sorted(machine.id for machine in world.ec2.live())
    assert (most[0], len(world.ec2.live())) == (3, 3)


def test_a_node_takes_no_pod_until_it_has_its_address():
    world = with_addresses(1)
    failure = refusal("associate_address", "InternalError", "Sorry", status=500)
    meddle(world, "associate_address", before(failure), times=5)
    world.cluster.apply(m.deployment("web", 1))
    assert runs_all(world)
    assert holders(world) == list(world.ec2.machines)
    assert world.clock.elapsed > 200


def test_classes_that_share_addresses_do_not_count_them_twice():
    pools = [m.node_pool(name, class_name=name) for name in "ab"]
    classes = [m.node_class(name, elasticIPSelectorTerms=TERMS) for name in "ab"]
    world = with_addresses(3, *pools, *classes)
    for name in "ab":
        wanted = {"karpenter.sh/nodepool": name}
        world.cluster.apply(m.deployment(name, 3, alone=True, nodeSelector=wanted))
    world.run(600)
    assert len(world.ec2.machines) == len(holders(world)) == 3
    assert len(told(world, "CapReached")) == 3
