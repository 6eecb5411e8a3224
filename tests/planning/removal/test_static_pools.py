"""The surplus and the replacement of a static pool's replicas."""

from dunnage.model.claims import Reason, State
from dunnage.planning.planner import plan
from tests.planning.removal.clusters import ago, bought, node_with, pool, removed, running


def static(replicas, *nodes, **fields):
    return plan(running(*nodes, pools=[pool(replicas=replicas, types=["m5.xlarge"], **fields)]))


def test_replicas_stay_however_little_they_hold():
    result = static(2, node_with("a"), node_with("b", pods=1))
    assert (result.removals, result.launches) == ((), ())


def test_the_least_used_of_too_many_replicas_go():
    result = static(1, node_with("a", pods=2), node_with("b"), node_with("c", pods=1))
    assert (removed(result), bought(result)) == ({"b": Reason.EMPTY, "c": Reason.UNDERUTILIZED}, [])


def test_a_surplus_replica_stays_while_its_pods_fit_nowhere_else():
    result = static(1, node_with("a", pods=3), node_with("b", pods=3))
    assert not result.removals
    assert "nowhere to go" in result.notes[-1]


def test_a_replica_that_is_still_starting_makes_no_other_surplus():
    assert not static(1, node_with("a"), node_with("b", claim={"state": State.REGISTERED})).removals


def test_an_expired_replica_is_replaced_first_even_when_empty():
    result = static(1, node_with("a", created_at=ago(days=31)))
    (launch,) = result.launches
    assert removed(result) == {"a": Reason.EXPIRED}
    assert (launch.replaces, launch.takes_slot_of) == (("a",), None)


def test_each_expired_replica_gets_one_replacement():
    result = static(2, *(node_with(name, pods=1, created_at=ago(days=31)) for name in "ab"))
    assert len(result.launches) == len(result.removals) > 0


def test_at_its_cap_an_expired_replica_hands_on_its_slot():
    (launch,) = static(1, node_with("a", created_at=ago(days=31)), nodes=1).launches
    assert launch.takes_slot_of == "a"
