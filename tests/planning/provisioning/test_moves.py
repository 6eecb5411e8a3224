"""Where the pods of a node that leaves, or might leave, are planned to go."""

from dataclasses import replace

import pytest

from dunnage.model.claims import State
from dunnage.model.labels import CAPACITY_TYPE, ON_DEMAND, SPOT, ZONE
from dunnage.model.taints import PREFER_NO_SCHEDULE, Taint, Toleration
from dunnage.planning.provisioning import Provisioner
from tests.builders import ZONE_B, claim, claims_for, node, pod, pool, requires, situation
from tests.planning.plans import planned

SOFT = Taint("batch", PREFER_NO_SCHEDULE)
LIKES_ON_DEMAND = (1, requires((CAPACITY_TYPE, "In", ON_DEMAND)))
LIKES_ZONE_B = (100, requires((ZONE, "In", ZONE_B)))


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


def test_a_terminating_stateful_pod_of_a_leaving_node_is_bought_for_once():
    old = node("old")
    leaving = claim(old, State.DRAINING)
    stopping = pod("db-0", node="old", terminating=True, owner_kind="StatefulSet")
    replaced = pod("web-0", node="old", terminating=True)
    plan = planned([stopping, replaced], nodes=[old], claims=[leaving])
    assert [launch.pods for launch in plan.launches] == [(stopping,)]

    reborn = replace(stopping, node=None, terminating=False, pending=True, uid="new")
    for listed in ([stopping], [stopping, reborn], [reborn]):
        later = planned(listed, nodes=[old], claims=[leaving, *claims_for(plan)])
        assert (later.launches, receivers(later)) == ((), ["claim-0"])


@pytest.mark.parametrize("field", ["nominated_node", "selected_node"])
def test_a_pod_that_the_scheduler_is_putting_on_a_node_takes_room_there(field):
    incoming = pod("incoming", "3", pending=False, **{field: "a"})
    nodes = [node("old"), node("a"), node("b")]
    assert receivers(what_if([incoming, pod(node="old")], nodes)) == ["b"]
    assert receivers(planned([replace(incoming, pending=True)], nodes=[node("a")])) == ["a"]


def test_a_preference_that_is_met_comes_before_room_on_a_node_that_does_not_meet_it():
    web = pod(node="old", preferred_terms=(LIKES_ON_DEMAND,))
    spot, pools = node("spot", capacity_type=SPOT), [pool(capacity_types=(SPOT, ON_DEMAND))]
    plan = what_if([web], [node("old"), spot], pools=pools)
    assert [launch.capacity_type for launch in plan.launches] == [ON_DEMAND]
    unmet = what_if([web], [node("old", capacity_type=SPOT), spot], pools=pools)
    assert receivers(unmet) == ["spot"]


def test_a_moved_pod_keeps_off_a_soft_taint_unless_it_tolerates_it():
    nodes = [node("old"), node("a", taints=(SOFT,)), node("b")]
    assert receivers(what_if([pod(node="old")], nodes)) == ["b"]
    assert receivers(what_if([pod(node="old", tolerations=(Toleration("batch"),))], nodes)) == ["a"]


@pytest.mark.parametrize("drawback", [{"capacity_types": (SPOT,)}, {"taints": (SOFT,)}])
def test_a_new_node_keeps_a_preference_that_is_met_before_it_meets_a_stronger_one(drawback):
    web = pod(node="old", preferred_terms=(LIKES_ON_DEMAND, LIKES_ZONE_B))
    pools = [pool("default", (ZONE, "NotIn", ZONE_B)), pool("other", **drawback)]
    (launch,) = what_if([web], [node("old")], pools=pools).launches
    assert launch.pool == "default"


def test_a_pod_gives_up_a_preference_if_it_has_nowhere_else_to_go():
    nodes = [node("old"), node("a", taints=(SOFT,))]
    assert receivers(what_if([pod(node="old")], nodes, pools=[pool(nodes=2)])) == ["a"]
