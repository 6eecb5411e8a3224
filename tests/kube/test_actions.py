"""Tests the writes to Nodes and pods."""

import pytest

from dunnage.kube.actions import Actions
from dunnage.kube.transport import KubeError
from dunnage.model.taints import DISRUPTED, KARPENTER_UNREGISTERED, UNREGISTERED, Taint
from tests.kube.builders import Server, node, running

EXCLUDED = "node.kubernetes.io/exclude-from-external-load-balancers"
GPU = Taint("gpu", "NoSchedule")


def raw(*taints):
    return [{"key": taint.key, "effect": taint.effect} for taint in taints]


@pytest.fixture
def server():
    return Server(node(taints=raw(UNREGISTERED, GPU)), running())


def the_node(server):
    return server.read().nodes[0]


def test_registration_is_one_write_that_lifts_only_our_taint(server):
    Actions(server).register(the_node(server), {"team": "a"}, {})
    assert (the_node(server).labels, the_node(server).taints) == ({"team": "a"}, (GPU,))
    assert len(server.sent("PATCH")) == 1


def test_a_taint_that_another_writer_adds_meanwhile_is_kept(server):
    theirs = Taint("theirs", "NoSchedule")

    def write_first(method, *_):
        if method == "PATCH" and len(server.sent("PATCH")) == 1:
            taints = raw(UNREGISTERED, theirs)
            server.store.patch(server.store["nodes"]["node-1"], {"spec": {"taints": taints}})

    server.before = write_first
    Actions(server).register(the_node(server), {}, {})
    assert the_node(server).taints == (theirs,)


def test_endless_conflicts_end_in_an_error(server):
    server.refuse(409, lambda method, *_: method == "PATCH")
    with pytest.raises(KubeError):
        Actions(server).taint(the_node(server), DISRUPTED)


def test_tainting_and_untainting_write_only_when_there_is_a_change(server):
    actions, before = Actions(server), the_node(server)
    for _ in range(2):
        actions.taint(before, DISRUPTED)
    assert DISRUPTED in the_node(server).taints
    for _ in range(2):
        actions.untaint(before, DISRUPTED)
    assert the_node(server).taints == before.taints
    assert len(server.sent("PATCH")) == 2


@pytest.mark.parametrize("labels", [{}, {EXCLUDED: "the user's"}])
def test_a_leaving_node_is_out_of_load_balancers_until_its_drain_is_called_off(labels):
    server = Server(node(meta={"labels": labels}))
    Actions(server).taint(the_node(server), DISRUPTED)
    assert EXCLUDED in the_node(server).labels
    Actions(server).untaint(the_node(server), DISRUPTED)
    assert the_node(server).labels == labels


def test_objects_that_took_over_a_name_are_never_touched(server):
    old = server.read()
    for resource in ("nodes", "pods"):
        server.store.remove(*server.store[resource].values())
    server.put(node(), running())
    new, actions = server.read(), Actions(server)

    with pytest.raises(KubeError, match="has been replaced"):
        actions.taint(old.nodes[0], DISRUPTED)
    actions.delete_node(old.nodes[0])
    actions.delete_pod(old.pods[0], 0)
    assert actions.evict(old.pods[0]) == ""
    assert server.read() == new


def test_an_evicted_pod_is_on_its_way_out(server):
    assert Actions(server).evict(server.read().pods[0]) == ""
    assert server.read().pods[0].terminating


@pytest.mark.parametrize("status", [0, 409, 429, 500])
def test_an_eviction_that_fails_says_why(server, status):
    (pod,) = server.read().pods
    server.refuse(status, message="the budget is spent")
    assert Actions(server).evict(pod) == "the budget is spent"


def test_a_deletion_that_fails_is_not_taken_for_done(server):
    doomed = the_node(server)
    server.refuse(500)
    with pytest.raises(KubeError):
        Actions(server).delete_node(doomed)


@pytest.mark.parametrize("effect", ["NoExecute", "NoSchedule"])
def test_registration_lifts_karpenters_taint_and_adds_the_pools_in_the_same_write(effect):
    theirs, team = Taint(KARPENTER_UNREGISTERED.key, effect), Taint("team", "NoSchedule", "a")
    server = Server(node(taints=raw(theirs, UNREGISTERED, GPU)))
    Actions(server).register(the_node(server), {}, {}, taints=[GPU, team])
    assert the_node(server).taints == (GPU, team)
    assert len(server.sent("PATCH")) == 1


def test_registration_gives_a_taint_the_pools_value_rather_than_a_twin(server):
    valued = Taint(GPU.key, GPU.effect, "a100")
    Actions(server).register(the_node(server), {}, {}, taints=[valued])
    assert the_node(server).taints == (valued,)


def test_a_drain_can_taint_a_node_first_and_take_it_out_of_load_balancers_later(server):
    actions, draining = Actions(server), the_node(server)
    actions.taint(draining, DISRUPTED, exclude_from_load_balancers=False)
    actions.untaint(draining, GPU)
    assert (the_node(server).taints, the_node(server).labels) == ((UNREGISTERED, DISRUPTED), {})

    server.requests.clear()
    for _ in range(2):
        actions.exclude_from_load_balancers(draining)
    actions.taint(draining, DISRUPTED, exclude_from_load_balancers=False)
    assert EXCLUDED in the_node(server).labels
    assert len(server.sent("PATCH")) == 1

    actions.untaint(draining, DISRUPTED)
    assert (the_node(server).taints, the_node(server).labels) == ((UNREGISTERED,), {})


def test_a_conflict_over_a_pod_that_is_still_there_is_a_refusal_whatever_it_says(server):
    (pod,) = server.read().pods
    server.refuse(409, lambda method, *_: method == "POST", "budget druid was modified")
    assert Actions(server).evict(pod) == "budget druid was modified"
