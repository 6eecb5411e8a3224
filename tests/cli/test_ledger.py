"""`dunnage ledger check` names what is wrong with the table, and `rebuild` mends it."""

import pytest

from dunnage.ledger.control import Control
from dunnage.ledger.ledger import Ledger
from dunnage.ledger.table import Write
from dunnage.model.caps import Cap
from dunnage_sandbox import manifests
from dunnage_sandbox.account.machines import Impairment
from tests.cli.running import serve
from tests.ledger.rows import edit


def lose(world, *kinds):
    for kind in kinds:
        for row in world.table.rows(kind):
            world.table.write(Write("Delete", kind, row["id"]))


def paused(world):
    return Control(world.table).switches().pauses.stops_launches("default")


def test_a_sound_ledger_passes_at_every_moment_of_a_scale_up_and_down(world, dunnage):
    serve(world)
    for replicas in (3, 0):
        world.cluster.scale("default/web", replicas)
        for _ in range(15):
            world.run(13)
            assert dunnage("ledger", "check", "-o", "json").json == {"findings": []}


@pytest.mark.parametrize(
    ("lost", "problem"),
    [
        (["counter"], "counts 0, but rows add up to 2"),
        (["instance"], "is not bound to its instance"),
        (["node"], "is bound to lost row"),
        (["node", "instance", "counter"], "with our tags and has no row"),
    ],
)
def test_lost_rows_are_found_and_restored_with_no_instance_touched(world, dunnage, lost, problem):
    serve(world, 2, limits={"nodes": "2"})
    before = world.ec2.live()
    lose(world, *lost)
    assert problem in dunnage("ledger", "check", status=1).out

    dunnage("ledger", "rebuild", "--yes")

    dunnage("ledger", "check")
    assert Ledger(world.table).used[Cap(pool="default")] == 2
    assert not paused(world)
    world.cluster.apply(manifests.deployment("more", 1, cpu="1500m"))
    world.run(300)
    assert world.ec2.live() == before


def test_without_consent_a_rebuild_is_only_a_preview(world, dunnage):
    serve(world)
    lose(world, "counter")
    assert "recount it" in dunnage("ledger", "rebuild", status=1).out
    assert not world.table.rows("counter")
    assert not paused(world)


def test_a_rebuild_keeps_the_operators_own_pause(world, dunnage):
    serve(world)
    lose(world, "counter")
    dunnage("pause", "launches")
    dunnage("ledger", "rebuild", "--yes")
    assert paused(world)


def test_an_interrupted_rebuild_leaves_launches_paused_until_it_is_run_again(world, dunnage):
    def interrupt():
        raise KeyboardInterrupt

    serve(world)
    lose(world, "counter")
    world.clock.after(100, interrupt)
    dunnage("ledger", "rebuild", "--yes", status=130)
    assert paused(world)
    dunnage("ledger", "rebuild", "--yes")
    assert not paused(world)


@pytest.mark.parametrize(
    ("kind", "attribute", "value"),
    [
        ("node", "state", "redy"),
        ("node", "created_at", None),
        ("node", "revision", None),
        ("counter", "used", "1"),
    ],
)
def test_a_row_edited_in_the_console_is_named_and_mended(world, dunnage, kind, attribute, value):
    (before,) = serve(world)
    row_id = before.id if kind == "node" else "pool default: nodes"
    edit(world.table, kind, row_id, **{attribute: value})

    (finding,) = dunnage("ledger", "check", "-o", "json", status=1).json["findings"]
    assert finding["subject"] == f"{kind} row {row_id}"
    assert finding["problem"].startswith(f"`{attribute}` is")

    dunnage("ledger", "rebuild", "--yes")
    dunnage("ledger", "check")
    (after,) = Ledger(world.table).claims.values()
    assert (after.id, after.state, after.charges) == (before.id, before.state, before.charges)
    assert [machine.id for machine in world.ec2.live()] == [before.instance_id]


def test_a_rebuild_restores_deleted_settings_with_the_newest_version(world, dunnage):
    serve(world)
    world.table.write(Write("Delete", "control", "settings"))
    assert "control row settings" in dunnage("ledger", "check", status=1).out
    dunnage("ledger", "rebuild", "--yes")
    dunnage("ledger", "check")
    assert Control(world.table).switches().config_version == 1
    assert not paused(world)


def test_apply_succeeds_after_the_settings_are_deleted(world, dunnage, written):
    file = written(manifests.node_pool(), manifests.node_class())
    dunnage("apply", "-f", file)
    world.table.write(Write("Delete", "control", "settings"))
    assert "Applied version 2" in dunnage("apply", "-f", file).out
    dunnage("ledger", "check")
    assert not paused(world)


def test_a_rebuild_fails_and_names_the_zone_that_ec2_cannot_list(world, dunnage):
    (claim,) = serve(world)
    edit(world.table, "counter", "cluster: nodes", used=2)
    world.ec2.impaired[claim.zone] = Impairment(by_zone="fail")
    assert f"EC2 cannot list {claim.zone}" in dunnage("ledger", "rebuild", "--yes", status=1).err
    assert world.table.get("counter", "cluster: nodes")["used"] == 2
