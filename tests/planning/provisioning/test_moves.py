"""Where the pods of a node that leaves, or might leave, are planned to go."""

from dunnage.planning.provisioning import Provisioner
from tests.builders import claim, node, pod, situation


def what_if(pods, nodes, *, avoid=(), **fields):
    """Plans for the first node's going."""
    claims = [claim(ready) for ready in nodes]
    provisioner = Provisioner(situation(pods, nodes=nodes, claims=claims, **fields))
    return provisioner.what_if([nodes[0].name], avoid=avoid)


def receivers(plan):
    return [placement.node for placement in plan.placed]


def test_a_node_to_avoid_receives_no_pods():
    nodes, web = [node("old"), node("a"), node("b")], pod(node="old")
    assert receivers(what_if([web], nodes)) == ["a"]
    assert receivers(what_if([web], nodes, avoid={"a"})) == ["b"]
    assert what_if([web], nodes, avoid={"a", "b"}).launches[0].pods == (web,)
