"""Each pod gets a node that suits it, or is told why it gets none."""

from dataclasses import replace

import pytest

from dunnage.model import labels
from dunnage.model.claims import State
from dunnage.model.cluster import Rival
from dunnage.model.configuration import Settings
from dunnage.model.plan import Obstacle
from dunnage.model.resources import NVIDIA_GPU
from dunnage.model.supply import Build, Supply
from dunnage.model.taints import Taint, Toleration
from dunnage.planning.provisioning import meets_min_values
from tests import builders as b
from tests.planning.plans import planned, pods_by, reasons, types

DEDICATED = Taint("dedicated", "NoSchedule", "batch")
FAMILY = labels.INSTANCE_PREFIX + "family"


def only(*names):
    return (labels.INSTANCE_TYPE, "In", *names)


@pytest.mark.parametrize(
    ("cpu", "memory", "gpus", "expected"),
    [
        ("1", "1Gi", 0, "c5.large"),
        ("1", "5Gi", 0, "m5.large"),
        ("2", "1Gi", 0, "c5.xlarge"),
        ("1", "20Gi", 0, "r5.xlarge"),
        ("1", "1Gi", 1, "g5.xlarge"),
    ],
)
def test_a_pod_gets_the_cheapest_type_that_holds_it(cpu, memory, gpus, expected):
    assert types(planned([b.pod(cpu=cpu, memory=memory, gpus=gpus)])) == [expected]


def test_only_daemons_that_tolerate_the_pool_take_room():
    daemons = (
        b.daemon("x", "300m", tolerations=(Toleration(operator="Exists"),)),
        b.daemon("y", 1),
    )
    fields = {"pools": [b.pool(taints=(DEDICATED,))], "daemons": daemons}
    tolerant = {"tolerations": (Toleration("dedicated", "Exists"),)}
    assert types(planned([b.pod(cpu="1630m", **tolerant)], **fields)) == ["c5.large"]
    assert types(planned([b.pod(cpu="1631m", **tolerant)], **fields)) == ["c5.xlarge"]


def test_a_reserved_interface_costs_pod_slots():
    pods, pools = b.pods(25, cpu="10m", memory="10Mi"), [b.pool("default", only("m5.large"))]
    assert len(planned(pods, pools=pools).launches) == 1
    assert len(planned(pods, pools=pools, settings=Settings(reserved_enis=1)).launches) == 2


def test_attachment_limits_bound_the_pods_of_a_node():
    pods = b.pods(5, cpu="10m", memory="10Mi", attachments=(("ebs.csi.aws.com", 10),))
    assert sorted(len(launch.pods) for launch in planned(pods).launches) == [1, 2, 2]


def test_a_node_is_launched_where_its_pods_volume_is():
    pod = b.pod(volume_terms=(b.requires(("topology.ebs.csi.aws.com/zone", "In", b.ZONE_C)),))
    assert pods_by(planned([pod]), labels.ZONE) == {b.ZONE_C: 1}


def test_any_one_term_of_a_node_affinity_will_do():
    terms = (b.requires((FAMILY, "In", "x9")), b.requires((FAMILY, "In", "r5")))
    assert types(planned([b.pod(node_terms=terms)])) == ["r5.xlarge"]


@pytest.mark.parametrize(("family", "expected"), [("r5", "r5.xlarge"), ("x9", "c5.large")])
def test_a_preference_is_met_where_it_can_be(family, expected):
    pod = b.pod(preferred_terms=((1, b.requires((FAMILY, "In", family))),))
    assert types(planned([pod])) == [expected]


def test_a_launch_pins_the_label_that_its_pods_choose():
    pods = [b.pod(team, node_selector={"team": team}) for team in ("red", "blue")]
    plan = planned(pods, pools=[b.pool("default", ("team", "Exists"))])
    assert {launch.pods[0].name: launch.labels for launch in plan.launches} == {
        "red": {"team": "red"},
        "blue": {"team": "blue"},
    }


def test_a_launch_never_pins_a_negative_number_which_is_no_label_value():
    (launch,) = planned([b.pod()], pools=[b.pool("default", ("rack", "Gt", -5))]).launches
    assert launch.labels == {"rack": "0"}
    (unplaced,) = planned([b.pod()], pools=[b.pool("default", ("rack", "Lt", 0))]).unplaced
    assert "requires rack <= -1, which no valid label value is" in unplaced.message


def test_weight_decides_between_pools_and_then_price():
    dear, cheap = b.pool("dear", only("r5.xlarge")), b.pool("cheap", only("c5.large"))
    assert pods_by(planned([b.pod()], pools=[dear, cheap]), labels.POOL) == {"cheap": 1}
    heavy = replace(dear, weight=10)
    assert pods_by(planned([b.pod()], pools=[heavy, cheap]), labels.POOL) == {"dear": 1}


def test_gpu_and_metal_types_are_bought_only_when_needed():
    prices = {
        b.instance_type("g5.xlarge", 4, 16, gpus=1): 0.01,
        b.instance_type("m5.metal", 96, 384, metal=True): 0.02,
        b.instance_type("m5.large", 2, 8): 0.1,
    }
    assert types(planned([b.pod()], catalog=b.catalog(prices))) == ["m5.large"]
    assert types(planned([b.pod(cpu=3)], catalog=b.catalog(prices))) == ["m5.metal"]


def test_a_gpu_pod_gets_metal_only_if_that_is_the_cheapest_node_for_it_alone():
    catalog = b.catalog(
        {
            b.instance_type("g4dn.12xlarge", 48, 192, gpus=4): 4.0,
            b.instance_type("g4dn.metal", 96, 384, gpus=8, metal=True): 7.8,
            b.instance_type("g6.48xlarge", 192, 768, gpus=8): 13.4,
        }
    )
    assert types(planned([b.pod(gpus=8)], catalog=catalog)) == ["g4dn.metal"]
    halves = [b.pod("one", gpus=4), b.pod("two", gpus=4)]
    assert types(planned(halves, catalog=catalog)) == ["g4dn.12xlarge"] * 2


def test_every_launch_meets_min_values():
    pool = b.pool(min_values={FAMILY: 3})
    plan = planned(b.pods(40), pools=[pool])
    assert not plan.unplaced
    assert all(meets_min_values(pool, launch.options) for launch in plan.launches)
    assert reasons(planned([b.pod(cpu=20)], pools=[pool])) == {Obstacle.NO_MATCHING_POOL: 1}


def test_spot_keeps_more_types_than_on_demand():
    spot, on_demand = (
        planned([b.pod()], pools=[b.pool(capacity_types=kinds)]).launches[0]
        for kinds in ([labels.SPOT, labels.ON_DEMAND], [labels.ON_DEMAND])
    )
    assert spot.capacity_type == labels.SPOT
    assert len(spot.options) > len(on_demand.options) > 1


@pytest.mark.parametrize(
    ("fields", "reason", "words"),
    [
        ({"unsupported": "it claims devices"}, Obstacle.UNSUPPORTED, "claims devices"),
        ({"node_selector": {"team": "red"}}, Obstacle.NO_MATCHING_POOL, "team in [red]"),
        (
            {"node_selector": {labels.KARPENTER_NODE_CLASS: "default"}},
            Obstacle.NO_MATCHING_POOL,
            labels.NODE_CLASS,
        ),
        ({"cpu": 64}, Obstacle.TOO_LARGE, "needs 64 cpu"),
        ({"extended": {"example.com/dongle": 1}}, Obstacle.TOO_LARGE, "no allowed type offers"),
        ({"storage": "3Ti"}, Obstacle.TOO_LARGE, "ephemeralStorage.max"),
    ],
)
def test_an_odd_pod_is_told_why_and_stops_no_other(fields, reason, words):
    plan = planned([b.pod("odd", **fields), b.pod("plain")])
    (unplaced,) = plan.unplaced
    assert (unplaced.pod.name, unplaced.reason) == ("odd", reason)
    assert words in unplaced.message


def test_a_pod_that_karpenter_could_serve_is_left_to_it():
    rival = Rival("theirs", b.requires(("team", "In", "red")))
    pods = [b.pod(team, node_selector={"team": team}) for team in ("red", "blue")]
    plan = planned(pods, pools=[b.pool("default", ("team", "Exists"))], rivals=(rival,))
    assert [unplaced.pod.name for unplaced in plan.unplaced] == ["red"]


@pytest.mark.parametrize(
    ("fields", "placed"),
    [({}, 1), ({"cordoned": True}, 0), ({"ready": False}, 0), ({"taints": (DEDICATED,)}, 0)],
)
def test_a_pod_is_placed_on_a_node_that_would_take_it(fields, placed):
    plan = planned([b.pod()], nodes=[b.node(**fields)])
    assert (len(plan.placed), len(plan.launches)) == (placed, 1 - placed)


def test_a_node_counts_as_arriving_until_its_gpu_shows_and_its_startup_taint_goes():
    starting = Taint("starting", "NoSchedule")
    whole = b.node(kind="g5.xlarge", taints=(starting,))
    bare = replace(whole, allocatable=whole.allocatable - b.resources(gpus=1))
    claim = b.claim(whole, State.REGISTERED, awaits=(NVIDIA_GPU,))
    pools = [b.pool(startup_taints=(starting,))]
    plan = planned([b.pod(gpus=1)], nodes=[bare], claims=[claim], pools=pools)
    assert [placement.node for placement in plan.placed] == [claim.id]


def test_the_pods_of_a_draining_node_are_bought_for():
    node = b.node()
    pods = [b.pod(node=node.name), b.daemon(node=node.name)]
    (launch,) = planned(pods, nodes=[node], claims=[b.claim(node, State.DRAINING)]).launches
    assert launch.pods == (pods[0],)


def test_a_static_pool_gets_its_replicas_over_the_zones_and_no_more():
    plan = planned(b.pods(4, cpu=3), pools=[b.pool("default", only("m5.xlarge"), replicas=3)])
    assert sorted(launch.zone for launch in plan.launches) == list(b.ZONES)
    (unplaced,) = plan.unplaced
    assert "is static" in unplaced.message


def test_memory_seen_on_a_live_node_replaces_the_estimate():
    seen = {Build("class-default", "c5.large", ""): 1350 << 20}
    supply = Supply({"default": b.class_supply()}, observed=seen)
    assert types(planned([b.pod(memory="1380Mi")])) == ["c5.large"]
    assert types(planned([b.pod(memory="1380Mi")], supply=supply)) == ["m5.large"]
