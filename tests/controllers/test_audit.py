"""Checking the ledger, and rebuilding it from tags."""

import pytest

from dunnage.aws.instances import Instances
from dunnage.controllers import audit
from dunnage.controllers import rebuild as rebuilding
from dunnage.ledger.catalogs import Catalogs
from dunnage.ledger.control import Control
from dunnage.ledger.table import Write
from dunnage.model.configuration import Pauses
from dunnage_sandbox import manifests as m
from tests.controllers.worlds import peak, runs_all, slots, world_of


@pytest.fixture
def world():
    world = world_of(m.node_pool(limits={"nodes": 3}))
    world.cluster.apply(m.deployment("web", 3, alone=True))
    assert runs_all(world)
    world.cluster.scale("default/web", 5)
    world.run(130)
    return world


def instances(world):
    return Instances(world.account.client("ec2"), world.account.cluster_name)


def check(world):
    return audit.check(world.table, instances(world), world.clock.now())


def rebuild(world):
    catalog = Catalogs(world.table).load()
    return rebuilding.rebuild(world.table, instances(world), catalog, world.clock, "operator")


def test_a_sound_ledger_has_nothing_to_report(world):
    assert check(world) == []


@pytest.mark.parametrize(
    "lost", [("node",), ("counter",), ("instance",), ("node", "instance", "counter")], ids=str
)
def test_lost_rows_are_found_and_restored_and_the_cap_holds_throughout(world, lost):
    most = peak(world)
    for kind in lost:
        world.table.write(*(Write("Delete", kind, row["id"]) for row in world.table.rows(kind)))
    assert check(world)
    world.run(120)
    rebuild(world)
    world.run(1800)
    assert check(world) == []
    assert (most[0], len(world.ec2.machines), slots(world)) == (3, 3, 3)
    assert not world.cluster.evictions


def test_a_counter_that_was_edited_is_named_with_both_figures(world):
    world.table.write(Write("Update", "counter", "pool default: nodes", {"used": 7}))
    (finding,) = check(world)
    assert finding.subject == "pool default: nodes"
    assert finding.problem == "counts 7, but rows add up to 3"
    assert rebuild(world) == [finding]
    assert check(world) == []


def test_a_rebuild_leaves_the_operator_s_pauses_as_they_were(world):
    pauses = Pauses(frozenset({"default"}), frozenset("*"))
    Control(world.table).set_pauses(pauses)
    rebuild(world)
    assert Control(world.table).switches().pauses == pauses
