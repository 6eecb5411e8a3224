"""Daemons that are not on their nodes yet take room, and count for the rules of other pods."""

from dataclasses import replace

import pytest

from dunnage.model.constraints import Affinity, HostPort, PodSelector
from dunnage.model.labels import HOSTNAME, ZONE
from dunnage.model.requirements import UNCONSTRAINED
from tests import builders as b
from tests.builders import ZONE_A, ZONE_B
from tests.planning.plans import planned, pods_by

EVERY_POD = PodSelector(UNCONSTRAINED, frozenset(["default"]))


def with_unbound_pod(agent, *others, nodes=None):
    """Plans for a pod of 3 cpu, beside a node of 4 that the daemon's pod has yet to be bound to."""
    unbound = replace(agent, name="agent-x7k2p", owner_name=agent.name)
    pods = [unbound, b.pod(cpu="3"), *others]
    return planned(pods, nodes=nodes or [b.node()], daemons=(agent,))


def test_a_daemon_pod_that_is_not_bound_yet_keeps_its_room_on_a_ready_node():
    plan = with_unbound_pod(b.daemon(cpu="1"))
    assert (plan.placed, len(plan.launches)) == ((), 1)


@pytest.mark.parametrize(
    "fields", [{"cpu": "4"}, {"node_selector": {ZONE: ZONE_B}}, {"host_ports": (HostPort(80),)}]
)
def test_no_room_is_kept_for_a_daemon_that_cannot_run_there(fields):
    server = b.pod("server", "100m", node="node-1", host_ports=(HostPort(80),))
    assert len(with_unbound_pod(b.daemon(**{"cpu": "1"} | fields), server).placed) == 1


def test_a_daemon_that_has_landed_is_not_counted_twice():
    landed = b.daemon("agent-abcde", "500m", node="node-1", owner_name="agent")
    assert len(with_unbound_pod(b.daemon(cpu="500m"), landed).placed) == 1


@pytest.mark.parametrize("key", [HOSTNAME, ZONE])
def test_a_pod_keeps_away_from_a_daemon_that_its_empty_selector_matches(key):
    agent = b.daemon(node_selector={ZONE: ZONE_A})
    plan = planned(b.pods(2, anti_affinities=(Affinity(key, EVERY_POD),)), daemons=(agent,))
    assert ZONE_A not in pods_by(plan, ZONE)
    assert not plan.unplaced


@pytest.mark.parametrize("key", [HOSTNAME, ZONE])
def test_the_anti_affinity_of_a_daemon_keeps_pods_off_its_nodes(key):
    agent = b.daemon(node_selector={ZONE: ZONE_A}, anti_affinities=(b.affinity(key, "web"),))
    assert pods_by(planned(b.pods(1), daemons=(agent,)), ZONE) == {ZONE_B: 1}


def test_nothing_is_bought_for_a_pod_whose_zone_gets_a_daemon_that_it_keeps_away_from():
    agent = b.daemon(app="agent", node_selector={"tier": "back"})
    pools = [b.pool(tier, labels={"tier": tier}) for tier in ("back", "front")]
    shy = b.pod(node_selector={ZONE: ZONE_A}, anti_affinities=(b.affinity(ZONE, "agent"),))
    worker = b.pod("worker", node_selector={ZONE: ZONE_A, "tier": "back"})
    plan = planned([shy, worker], daemons=(agent,), pools=pools)
    assert [launch.pods for launch in plan.launches] == [(worker,)]


@pytest.mark.parametrize(("has_bare_node", "most"), [(False, 3), (True, 2)])
def test_a_daemon_takes_from_a_hostname_spread_unless_every_node_has_it(has_bare_node, most):
    pods = b.pods(6, cpu="100m", spreads=(b.spread(HOSTNAME, "web", max_skew=3),))
    nodes = [b.node(cordoned=True)] * has_bare_node
    plan = planned(pods, daemons=(b.daemon(app="web"),), nodes=nodes)
    assert [len(launch.pods) for launch in plan.launches] == [most] * (6 // most)


def test_nothing_is_bought_where_the_daemon_alone_uses_up_the_skew():
    pods = b.pods(1, spreads=(b.spread(HOSTNAME, "web"),))
    plan = planned(pods, daemons=(b.daemon(app="web"),), nodes=[b.node(cordoned=True)])
    assert not plan.launches
    assert "runs a daemon" in plan.unplaced[0].message


def test_the_first_pod_with_an_affinity_for_itself_or_a_daemon_goes_where_the_daemon_runs():
    agent = b.daemon(node_selector={ZONE: ZONE_B})
    plan = planned([b.pod(affinities=(Affinity(HOSTNAME, EVERY_POD),))], daemons=(agent,))
    assert pods_by(plan, ZONE) == {ZONE_B: 1}


def test_a_pod_that_needs_a_daemon_keeps_to_it_when_another_pod_needs_that_pod():
    agent = b.daemon(app="agent", node_selector={ZONE: ZONE_B})
    db = b.pod("db", app="db", affinities=(b.affinity(HOSTNAME, "agent"),))
    web = b.pod("web", "2", affinities=(b.affinity(HOSTNAME, "db"),))
    assert pods_by(planned([db, web], daemons=(agent,)), ZONE) == {ZONE_B: 2}
