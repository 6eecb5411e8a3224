"""`dunnage explain`."""

import pytest

from dunnage_sandbox import manifests
from tests.cli.running import configure, cut_off_kubernetes, serve


def verdict(dunnage, *arguments):
    return dunnage("explain", *arguments, "-o", "json").json["verdict"]


def test_a_pod_is_followed_from_pending_to_scheduled(world, dunnage):
    configure(world)
    world.run(1)
    world.cluster.apply(manifests.pod("web"))
    verdicts = []
    for seconds in (1, 70, 120):
        world.run(seconds)
        verdicts.append(verdict(dunnage, "web"))
    assert verdicts == ["Launch", "Arriving", "Scheduled"]


@pytest.mark.parametrize(
    ("pod", "said"),
    [
        ({}, "(CapReached): pool default holds 0 of 0 nodes"),
        ({"cpu": "64"}, "(TooLarge)"),
        ({"nodeSelector": {"team": "a"}}, "(NoMatchingPool)"),
        ({"schedulingGates": [{"name": "quota"}]}, "is gated"),
    ],
)
def test_a_pod_that_gets_no_node_is_told_why(world, dunnage, pod, said):
    configure(world, limits={"nodes": "0"})
    world.cluster.apply(manifests.pod("web", **pod))
    world.run(5)
    assert said in dunnage("explain", "default/web").out


def test_a_name_in_two_namespaces_must_be_narrowed(world, dunnage):
    configure(world)
    elsewhere = manifests.pod("web")
    elsewhere["metadata"]["namespace"] = "shop"
    world.cluster.apply(manifests.pod("web"), elsewhere)
    assert "default/web, shop/web" in dunnage("explain", "web", status=2).err
    assert dunnage("explain", "pod/web", "-n", "shop").out.startswith("Pod shop/web ")
    assert "no node or unfinished pod api" in dunnage("explain", "api", status=2).err


def test_a_node_says_why_it_came_stays_and_went(world, dunnage):
    (claim,) = serve(world)
    world.cluster.apply(manifests.pod("job", cpu="100m", protected=True))
    world.run(60)
    shown = dunnage("explain", claim.node).out
    assert "stays: pod default/job is annotated karpenter.sh/do-not-disrupt" in shown
    assert claim.why in shown
    world.cluster.finish("default/job")
    world.cluster.scale("default/web", 0)
    world.run(900)
    assert "is gone (Empty)" in dunnage("explain", claim.instance_id).out


def test_a_drain_says_what_holds_it_up_even_without_kubernetes(world, services, dunnage):
    (claim,) = serve(world)
    world.cluster.apply(manifests.pod_budget("web", minAvailable=1))
    dunnage("drain", claim.node)
    world.run(300)
    cut_off_kubernetes(services)
    shown = dunnage("explain", f"node/{claim.node}").out
    assert "disruption budget" in shown
    assert "no route to the cluster" in shown


def test_a_node_of_someone_elses_is_said_to_be(world, dunnage):
    configure(world)
    world.cluster.apply({"kind": "Node", "metadata": {"name": "theirs", "labels": {}}})
    assert verdict(dunnage, "theirs") == "Foreign"


def test_explaining_changes_nothing(world, services, dunnage):
    (claim,) = serve(world)
    world.cluster.apply(manifests.pod("new", cpu="1500m"))
    world.run(1)
    table = services["dynamodb"]
    services["dynamodb"] = type("ReadOnly", (), {"get_item": table.get_item, "query": table.query})
    assert (verdict(dunnage, "new"), verdict(dunnage, claim.node)) == ("Launch", "Stays")
    assert len(world.ec2.live()) == 1
