"""The audit finds what is wrong with the ledger, and a rebuild mends it without harm."""

from dataclasses import replace

import pytest
from botocore.exceptions import ReadTimeoutError

from dunnage.aws.instances import Instances
from dunnage.controllers import audit
from dunnage.controllers import rebuild as rebuilding
from dunnage.ledger.catalogs import Catalogs
from dunnage.ledger.control import Control
from dunnage.ledger.ledger import Ledger
from dunnage.ledger.status import read_status
from dunnage.ledger.table import Write
from dunnage.model.caps import Cap
from dunnage.model.claims import State
from dunnage.model.configuration import Pauses
from dunnage_sandbox import manifests as m
from dunnage_sandbox.account.machines import Impairment
from tests.controllers.worlds import after, meddle, peak, runs_all, slots, world_of
from tests.ledger.rows import edit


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


def any_claim(world):
    return next(iter(Ledger(world.table).claims.values()))


def lose_rows_of(world, claim):
    world.table.write(
        Write("Delete", "node", claim.id), Write("Delete", "instance", claim.instance_id)
    )


def test_a_charge_that_its_counter_agrees_with_is_still_checked_against_the_facts(world):
    claim, cpu = any_claim(world), Cap("cpu", "default")
    ledger = Ledger(world.table)
    ledger.save(replace(claim, charges={**claim.charges, cpu: 1000}))
    assert not ledger.miscounted()
    assert [finding.problem for finding in check(world)] == [
        "is charged 1 on `pool default: cpu`, but its facts come to 2",
        "counts 5, but rows add up to 6",
    ]
    rebuild(world)
    assert (check(world), Ledger(world.table).used[cpu]) == ([], 6000)


def test_a_change_of_prices_is_no_finding(world):
    document = Catalogs(world.table).get()
    for offering in document["offerings"]:
        offering["onDemand"] *= 2
    Catalogs(world.table).put(document)
    assert check(world) == []


@pytest.mark.parametrize(
    "damage",
    [{"instance_type": "m5.4xlarge"}, {"pool": None}, {"charges": 0}],
    ids=str,
)
def test_an_edited_fact_is_restored_from_ec2(world, damage):
    before = any_claim(world)
    edit(world.table, "node", before.id, **damage)
    assert any(before.id in finding.subject for finding in check(world))
    rebuild(world)
    assert check(world) == []
    assert replace(any_claim(world), revision=0) == replace(before, revision=0)


def test_a_row_that_names_another_instance_than_the_one_bound_to_it_is_corrected(world):
    claim = any_claim(world)
    edit(world.table, "node", claim.id, instance_id="i-0123")
    finding = check(world)[0]
    assert finding.problem == f"names i-0123, but {claim.instance_id} is bound to it"
    finding.repair()
    assert check(world) == []


def test_an_instance_that_the_list_by_tag_leaves_out_is_not_uncounted(world):
    claim = any_claim(world)
    world.ec2.impaired[claim.zone] = Impairment(by_tag="omit")
    lose_rows_of(world, claim)
    rebuild(world)
    assert (check(world), slots(world)) == ([], 3)


def test_nothing_is_uncounted_while_a_zone_cannot_be_listed(world):
    claim = any_claim(world)
    world.ec2.impaired[claim.zone] = Impairment(by_tag="omit", by_zone="fail")
    lose_rows_of(world, claim)
    with pytest.raises(rebuilding.RebuildError, match=f"EC2 cannot list {claim.zone}"):
        rebuild(world)
    assert slots(world) == 3

    world.ec2.impaired.clear()
    rebuild(world)
    assert (check(world), slots(world), len(world.ec2.machines)) == ([], 3, 3)


@pytest.mark.parametrize(
    ("kind", "damage"),
    [("node", {"state": "redy"}), ("node", {"instance_id": None}), ("counter", {"used": "3"})],
    ids=str,
)
def test_passes_go_on_around_a_damaged_row_and_name_it(world, kind, damage):
    most, nodes = peak(world), set(world.cluster.store["nodes"])
    row_id = any_claim(world).id if kind == "node" else "pool default: nodes"
    edit(world.table, kind, row_id, **damage)
    world.run(900)

    status = read_status(world.table)
    assert (world.clock.now() - status.passed_at).total_seconds() <= 60
    (problem,) = status.problems
    assert problem.startswith(f"{kind} row {row_id}: `{next(iter(damage))}`")
    assert (most[0], slots(world), len(world.table.rows("node"))) == (3, 3, 3)
    assert set(world.cluster.store["nodes"]) == nodes

    world.cluster.scale("default/web", 0)
    assert world.run_until(lambda: len(world.ec2.live()) == (kind == "node"), within=1200)


def test_the_reconciler_says_that_the_settings_are_gone(world):
    world.table.write(Write("Delete", "control", "settings"))
    world.run(70)
    (problem,) = read_status(world.table).problems
    assert problem.startswith("control row settings")


def test_a_damaged_launch_holds_its_slots_until_a_rebuild_has_adopted_its_instances():
    world = world_of(m.node_pool(limits={"nodes": 1}))
    most = peak(world)
    meddle(world, "create_fleet", after(ReadTimeoutError(endpoint_url="ec2")))
    world.cluster.apply(m.deployment("web", 2, alone=True))
    assert world.run_until(lambda: world.table.rows("launch"))
    (launch,) = world.table.rows("launch")
    edit(world.table, "launch", launch["id"], token=None)
    world.run(1200)
    assert [claim.state for claim in Ledger(world.table).claims.values()] == [State.RESERVED]
    assert [finding.subject for finding in check(world)] == [f"launch row {launch['id']}"]

    rebuild(world)
    assert (check(world), most[0], slots(world)) == ([], 1, 1)
    assert Ledger(world.table).instance_ids == {machine.id for machine in world.ec2.live()}


def test_a_rebuild_mends_a_damaged_row_of_every_other_kind(world):
    kinds = ("gone", "stock", "breaker", "observed", "backoff", "suspect", "shortfall", "counter")
    world.table.write(*(Write("Put", kind, "junk", {"learned_at": 1}) for kind in kinds))
    edit(world.table, "instance", any_claim(world).instance_id, claim=None)
    edit(world.table, "config", "000001", applied_at="today")
    edit(world.table, "control", "status", pending="many")
    edit(world.table, "control", "lease", fence="one")
    world.table.write(Write("Put", "control", "review", {"fence": "one"}))
    subjects = [finding.subject.split() for finding in check(world)]
    named = sorted(words[0] for words in subjects if "row" in words)
    assert named == sorted([*kinds, "instance", "config", *["control"] * 3])
    rebuild(world)
    assert check(world) == []
