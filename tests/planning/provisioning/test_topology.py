"""Plans honour topology spread, pod affinity and anti-affinity, and host ports."""

from dataclasses import replace

import pytest

from dunnage.model.constraints import HostPort, PodSelector
from dunnage.model.labels import CAPACITY_TYPE, HOSTNAME, ON_DEMAND, SPOT, ZONE
from dunnage.model.plan import Obstacle
from dunnage.model.pools import Limits
from dunnage.model.requirements import UNCONSTRAINED
from tests import builders as b
from tests.builders import ZONE_A, ZONE_B, ZONE_C
from tests.planning.plans import apps, planned, pods_by, reasons


def with_spread(count, key=ZONE, **rule):
    return b.pods(count, spreads=(b.spread(key, "web", **rule),))


def with_anti_affinity(count, key, name="web", other="web", **term):
    return b.pods(count, name, anti_affinities=(b.affinity(key, other, **term),))


def with_affinity(count, key, name="web", other="web", **term):
    return b.pods(count, name, affinities=(b.affinity(key, other, **term),))


def running(app, zone, **fields):
    """Returns one pod of the app, and a full node in the zone on which it runs."""
    pod = b.pod(f"{app}-old", "3900m", app=app, node="old", **fields)
    return [pod], [b.node("old", zone=zone)]


def test_a_spread_makes_up_for_the_pods_that_run():
    old, nodes = running("web", ZONE_A)
    plan = planned(old + with_spread(5), nodes=nodes)
    assert pods_by(plan, ZONE) == {ZONE_A: 1, ZONE_B: 2, ZONE_C: 2}


def test_zones_that_no_pool_can_use_do_not_hold_a_spread_back():
    pool = b.pool("default", (ZONE, "In", ZONE_B, ZONE_C))
    plan = planned(with_spread(4), pools=[pool], catalog=b.catalog(zones=(*b.ZONES, "us-east-1d")))
    assert pods_by(plan, ZONE) == {ZONE_B: 2, ZONE_C: 2}


def test_a_zone_with_a_full_node_holds_a_spread_back_though_no_pool_can_use_it():
    old, nodes = running("other", ZONE_A)
    plan = planned(
        old + with_spread(4), pools=[b.pool("default", (ZONE, "In", ZONE_B))], nodes=nodes
    )
    assert pods_by(plan, ZONE) == {ZONE_B: 1}
    assert "topology spread" in plan.unplaced[0].message


def test_too_few_domains_allow_only_the_skew_in_each():
    assert pods_by(planned(with_spread(6, min_domains=4)), ZONE) == dict.fromkeys(b.ZONES, 1)


def test_a_spread_over_capacity_types_buys_both():
    plan = planned(with_spread(4, CAPACITY_TYPE), pools=[b.pool(capacity_types=(SPOT, ON_DEMAND))])
    assert pods_by(plan, CAPACITY_TYPE) == {SPOT: 2, ON_DEMAND: 2}


def test_a_spread_over_a_label_of_the_pool_uses_its_values():
    plan = planned(with_spread(6, "rack"), pools=[b.pool("default", ("rack", "In", 1, 2, 3))])
    assert pods_by(plan, "rack") == {"1": 2, "2": 2, "3": 2}


def test_a_spread_over_nodes_puts_no_more_than_its_skew_on_one():
    plan = planned(with_spread(6, HOSTNAME, max_skew=2))
    assert max(len(launch.pods) for launch in plan.launches) <= 2
    assert not plan.unplaced


def test_nothing_is_bought_for_pods_that_a_capped_zone_holds_back():
    old, nodes = running("other", ZONE_A)
    pool = b.pool(limits=Limits(nodes_by_zone={ZONE_A: 1}))
    plan = planned(old + with_spread(9), pools=[pool], nodes=nodes, claims=[b.claim(nodes[0])])
    assert pods_by(plan, ZONE) == {ZONE_B: 1, ZONE_C: 1}
    assert reasons(plan) == {Obstacle.CAP_REACHED: 7}


def test_pods_with_anti_affinity_by_zone_run_out_of_zones():
    plan = planned(with_anti_affinity(4, ZONE))
    assert pods_by(plan, ZONE) == dict.fromkeys(b.ZONES, 1)
    assert "anti-affinity" in plan.unplaced[0].message


@pytest.mark.parametrize("key", [HOSTNAME, ZONE])
def test_anti_affinity_keeps_away_pods_that_have_none_themselves(key):
    plan = planned(with_anti_affinity(2, key, other="db") + b.pods(3, "db"))
    assert not plan.unplaced
    assert pods_by(plan, key, "web").keys().isdisjoint(pods_by(plan, key, "db"))


def test_the_anti_affinity_of_a_running_pod_counts():
    old, nodes = running("db", ZONE_A, anti_affinities=(b.affinity(ZONE, "web"),))
    plan = planned([*old, b.pod(app="web", node_selector={ZONE: ZONE_A})], nodes=nodes)
    assert not plan.launches


def test_affinity_follows_a_running_pod():
    old, nodes = running("db", ZONE_C)
    assert pods_by(planned(old + with_affinity(3, ZONE, other="db"), nodes=nodes), ZONE) == {
        ZONE_C: 3
    }


@pytest.mark.parametrize("key", [HOSTNAME, ZONE])
def test_affinity_follows_a_pod_that_is_pending_too(key):
    plan = planned(with_affinity(5, key, other="db") + b.pods(1, "db"))
    assert not plan.unplaced
    assert pods_by(plan, key, "web").keys() == pods_by(plan, key, "db").keys()


@pytest.mark.parametrize("key", [HOSTNAME, ZONE])
def test_pods_that_want_each_other_stay_together(key):
    assert list(pods_by(planned(with_affinity(20, key)), key).values()) == [20]


@pytest.mark.parametrize("key", [HOSTNAME, ZONE])
def test_affinity_for_no_pod_buys_nothing_unless_it_is_a_preference(key):
    assert not planned(with_affinity(2, key, other="db")).launches
    assert not planned(with_affinity(2, key, other="db", weight=1)).unplaced


def test_a_preference_gives_way_to_a_cap():
    pods = with_anti_affinity(4, HOSTNAME, weight=100)
    assert len(planned(pods).launches) == 4
    assert not planned(pods, pools=[b.pool(nodes=2)]).unplaced


def test_pods_with_clashing_host_ports_get_a_node_each():
    def using(name, count, **port):
        return b.pods(count, name, "100m", "64Mi", host_ports=(HostPort(53, **port),))

    plan = planned(
        using("any", 2) + using("one", 1, address="10.0.0.1") + using("udp", 1, protocol="UDP")
    )
    assert sorted(len(apps(launch) - {"udp"}) for launch in plan.launches) == [1, 1, 1]


def test_a_daemons_host_port_is_taken():
    port = {"host_ports": (HostPort(9100),)}
    (unplaced,) = planned([b.pod(**port)], daemons=(b.daemon(**port),)).unplaced
    assert "host port" in unplaced.message


def in_zones(name, cpu, *zones, **rules):
    terms = {"volume_terms": (b.requires((ZONE, "In", *zones)),)} if zones else {}
    return b.pod(name, cpu, app="db", **terms, **rules)


@pytest.mark.parametrize(
    "rules", [{"anti_affinities": (b.affinity(ZONE, "db"),)}, {"spreads": (b.spread(ZONE, "db"),)}]
)
@pytest.mark.parametrize(
    ("allowed", "expected"),
    [
        ([(), (ZONE_A,), (ZONE_B,)], [ZONE_C, ZONE_A, ZONE_B]),
        ([(ZONE_A, ZONE_B), (ZONE_A, ZONE_C), (ZONE_C,)], [ZONE_B, ZONE_A, ZONE_C]),
    ],
)
def test_a_pod_with_a_choice_of_zones_leaves_others_the_ones_they_need(rules, allowed, expected):
    # The pod with most choice is the largest, which would otherwise put it first.
    plan = planned([in_zones(f"db-{n}", 3 - n, *zones, **rules) for n, zones in enumerate(allowed)])
    zone_of = {one.name: launch.zone for launch in plan.launches for one in launch.pods}
    assert [zone_of.get(f"db-{n}") for n in range(3)] == expected


def test_a_placement_on_an_old_node_does_not_rest_on_pods_that_get_no_node():
    nodes = [b.node(zone, zone=zone, pool=None, cordoned=zone != ZONE_A) for zone in b.ZONES]
    plan = planned(with_spread(6), nodes=nodes, pools=[b.pool(nodes=1)])
    assert (len(plan.placed), [len(launch.pods) for launch in plan.launches]) == (1, [1])


@pytest.mark.parametrize(("min_domains", "placed"), [(1, 1), (2, 0)])
def test_with_too_few_nodes_a_hostname_spread_is_measured_from_zero(min_domains, placed):
    pods = [
        b.pod("old", app="web", node="node-1"),
        *with_spread(1, HOSTNAME, min_domains=min_domains),
    ]
    assert len(planned(pods, nodes=[b.node()]).placed) == placed


def test_affinity_follows_a_pod_to_any_value_of_a_label_that_the_pool_leaves_open():
    old = b.pod("db", "3900m", app="db", node="node-1")
    pool, node = b.pool("default", ("rack", "In", "r1", "r2")), b.node(labels={"rack": "r2"})
    plan = planned([old, *with_affinity(1, "rack", other="db")], nodes=[node], pools=[pool])
    assert pods_by(plan, "rack") == {"r2": 1}


def test_a_label_that_the_pool_may_leave_off_is_set_for_a_spread_over_it():
    plan = planned(with_spread(1, "team"), pools=[b.pool("default", ("team", "NotIn", "red"))])
    assert pods_by(plan, "team") == {"any": 1}


def test_a_hostname_spread_is_measured_from_zero_once_the_plan_brings_a_new_node():
    pods = [b.pod("old", app="web", node="node-1"), *with_spread(1, HOSTNAME), b.pod("big", "7")]
    plan = planned(pods, nodes=[b.node()])
    assert (plan.placed, plan.unplaced) == ((), ())


def test_a_spread_counts_the_pod_that_a_hostname_affinity_needs_before_the_pod_that_needs_it():
    """Zone a has a full node, so the fewest stay 0. One db and one web would put zone b at 2."""
    both = b.spread(ZONE, "web")
    web = b.pod("web", app="web", spreads=(both,), affinities=(b.affinity(HOSTNAME, "db"),))
    counted = replace(both, selector=PodSelector(UNCONSTRAINED, frozenset(["default"])))
    old_node, in_b = b.node(cordoned=True, zone=ZONE_A), b.pool("default", (ZONE, "In", ZONE_B))

    def unplaced(spread):
        pods = [replace(web, shape=replace(web.shape, spreads=(spread,))), b.pod("db", app="db")]
        return [one.pod.name for one in planned(pods, nodes=[old_node], pools=[in_b]).unplaced]

    assert (unplaced(both), unplaced(counted)) == ([], ["web"])


def test_pods_with_an_affinity_for_their_own_kind_follow_one_that_has_room_already():
    followers = b.pods(2, "web", "7", affinities=(b.affinity(ZONE, "web"),))
    plan = planned([*followers, b.pod("plain", app="web")], nodes=[b.node(zone=ZONE_C)])
    assert (len(plan.placed), pods_by(plan, ZONE)) == (1, {ZONE_C: 2})
