"""Commitments and overlays from end to end: the commands, the real handlers and Fleet."""

from collections import Counter

import pytest

from dunnage.ledger.control import Control
from dunnage.ledger.ledger import Ledger
from dunnage.model.claims import State
from dunnage.model.labels import CAPACITY_TYPE, INSTANCE_TYPE
from dunnage_sandbox import manifests as m
from tests.controllers.worlds import runs_all, told, world_of
from tests.prices.priced import FAMILY, FUSE

TYPES = ("c6a.2xlarge", "m6i.2xlarge", "r6i.2xlarge")
R6I = [{"key": FAMILY, "operator": "In", "values": ["r6i"]}]
# An r6i.2xlarge is listed at 0.504 an hour.
PLAN = {"name": "r6i-plan", "requirements": R6I, "hourly": 0.72576, "discount": "28%"}


@pytest.fixture
def world():
    return world_of(types=TYPES)


@pytest.fixture
def apply(dunnage, written):
    def run(*documents, flags=(), status=0):
        result = dunnage("apply", "-f", written(*documents), *flags, status=status)
        return " ".join((result.out + result.err).split())

    return run


def node_overlay(name="overlay", requirements=(), **spec):
    return {
        "apiVersion": "karpenter.sh/v1alpha1",
        "kind": "NodeOverlay",
        "metadata": {"name": name},
        "spec": {"requirements": list(requirements), **spec},
    }


def running(world):
    return Counter(machine.instance_type for machine in world.ec2.live())


@pytest.mark.parametrize("placement", ["Scheduler", "Guided"])
def test_a_plan_for_two_nodes_buys_two_and_the_rest_is_the_cheapest_type(
    world, dunnage, apply, placement
):
    apply(m.settings(commitments=[PLAN], placement=placement))
    world.cluster.apply(m.deployment("web", 6, cpu="7"))
    assert runs_all(world)
    world.run(1800)
    assert running(world) == {"r6i.2xlarge": 2, "c6a.2xlarge": 4}
    assert len(world.ec2.machines) == 6

    report = dunnage("status", "-o", "json").json
    [use] = report["commitments"]
    assert (use["used"], use["unusedHourlyCost"]) == (0.72576, 0)
    assert report["hourlyCost"] - report["billedHourlyCost"] == pytest.approx(
        1.008 * 0.28, abs=1e-5
    )


def test_a_commitment_that_ec2_cannot_fill_delays_no_pod_and_is_used_later(world, dunnage, apply):
    apply(
        m.settings(commitments=[{"name": "ri", "requirements": R6I, "count": 1, "discount": 0.4}])
    )
    world.account.market.limit(0, instance_type="r6i.2xlarge")
    world.cluster.apply(m.deployment("web", 1, cpu="7"))
    assert runs_all(world, within=130)
    assert running(world) == {"c6a.2xlarge": 1}
    assert "ri 0 1 node 0% 0.302" in " ".join(dunnage("status").out.split())

    world.account.market.stock.clear()
    assert world.run_until(lambda: running(world) == {"r6i.2xlarge": 1}, within=3600)


@pytest.mark.parametrize(
    ("requirements", "strategy", "kind"),
    [
        (R6I, "capacity-optimized-prioritized", "r6i.2xlarge"),
        ([], "price-capacity-optimized", "c6a.2xlarge"),
    ],
)
def test_spot_follows_the_plans_order_if_an_overlay_changes_it(
    world, apply, requirements, strategy, kind
):
    spot = m.node_pool(allowed={CAPACITY_TYPE: ["spot"]})
    apply(spot, node_overlay(requirements=requirements, priceAdjustment="-70%"))
    world.cluster.apply(m.deployment("web", 1, cpu="7"))
    assert runs_all(world)
    [request] = world.account.fleet.requests
    assert (request["SpotOptions"]["AllocationStrategy"], running(world)) == (strategy, {kind: 1})


def advertise_fuse(world):
    """Plays a device plugin that has just started on every node."""
    offered = {FUSE: "1"}
    for node in list(world.cluster.nodes):
        world.cluster.store.patch(node, {"status": {"capacity": offered, "allocatable": offered}})


def test_a_node_is_awaited_until_it_advertises_what_an_overlay_states(world, apply):
    apply(node_overlay(capacity={FUSE: 1}))
    world.cluster.apply(m.deployment("mount", 1, requests={FUSE: "1"}))
    world.run(300)
    assert [claim.state for claim in Ledger(world.table).claims.values()] == [State.REGISTERED]
    advertise_fuse(world)
    assert runs_all(world)
    assert len(world.ec2.machines) == 1


def test_a_node_that_never_advertises_it_fails_and_launches_back_off(world, dunnage, apply):
    apply(node_overlay(capacity={FUSE: 1}))
    world.cluster.apply(m.deployment("mount", 1, requests={FUSE: "1"}))
    world.run(3600)
    assert 1 < len(world.ec2.machines) <= 4
    [backoff] = dunnage("status", "-o", "json").json["backoffs"]
    assert f"offers no {FUSE}" in backoff["finding"]


def test_a_pod_gets_a_node_for_a_resource_that_the_pools_nodes_advertise(world):
    world.cluster.apply(m.deployment("web", 1))
    assert runs_all(world)
    advertise_fuse(world)
    world.cluster.apply(m.deployment("mount", 2, requests={FUSE: "1"}))
    world.run(200)
    advertise_fuse(world)
    assert runs_all(world)
    assert len(world.ec2.machines) == 2
    assert not told(world, "TooLarge")


def test_overlays_are_applied_kept_pruned_and_rolled_back(world, dunnage, apply):
    def overlays():
        control = Control(world.table)
        return list(control.applied(control.switches().config_version).config.overlays)

    assert "NodeOverlay/fee" in apply(node_overlay("fee", priceAdjustment="+0.05"))
    apply(m.node_pool("other"))
    assert overlays() == ["fee"]
    assert "NodeOverlay/fee removed" in apply(m.node_pool(), m.node_class(), flags=["--prune"])
    assert overlays() == []
    assert "NodeOverlay/fee" in dunnage("history").out
    dunnage("rollback")
    assert overlays() == ["fee"]


def among(key, *values):
    return [{"key": key, "operator": "In", "values": list(values)}]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"discount": 28}, "discount: must be below 100%, but 28 is 2800%; did you mean 28%?"),
        ({"discount": 1.5}, "discount: must be below 100%, but 1.5 is 150%"),
        ({"discount": -1}, "discount: must not be negative"),
        ({"discount": "a lot"}, "is not a discount, such as 28% or 0.28"),
        ({"count": 2}, "for Reserved Instances, but not both"),
        ({"hourly": None}, "give either hourly, for a Savings Plan, or count"),
        ({"name": "other"}, "two commitments are named other"),
        ({"requirements": among(FAMILY, "r6ii")}, "match nothing: no instance type"),
        ({"requirements": R6I + among(INSTANCE_TYPE, "m6i.2xlarge")}, "meets them all"),
        ({"requirements": among(CAPACITY_TYPE, "spot")}, "match no on-demand node"),
    ],
)
def test_a_bad_commitment_is_refused_with_its_cause(world, apply, change, message):
    world.run(1)  # for the catalog
    commitments = [PLAN | {"name": "other"}, PLAN | change]
    assert message in apply(m.settings(commitments=commitments), status=2)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"price": 1, "priceAdjustment": "+1"}, "may not be set together with price"),
        ({"priceAdjustment": 0.5}, "write it in quotes, with its sign"),
        ({"priceAdjustment": "-101%"}, "the least is -100%"),
        ({"capacity": {"memory": "1Gi"}}, "memory comes from the instance type"),
        ({"capacity": {"fuse": 1}}, "fuse is not an extended resource"),
        ({"price": 2}, "overlay second has the same weight, and also sets the price"),
    ],
)
def test_a_bad_overlay_is_refused_with_its_cause(apply, spec, message):
    documents = node_overlay("first", **spec), node_overlay("second", price="1")
    assert message in apply(*documents, status=2)


def test_what_no_pool_can_launch_is_a_warning(apply):
    said = apply(
        m.node_pool(allowed={CAPACITY_TYPE: ["spot"]}),
        m.settings(commitments=[PLAN]),
        node_overlay(requirements=among("team", "a"), price=1),
    )
    assert "so the commitment stays unused" in said
    assert "match no node that a pool may launch" in said
