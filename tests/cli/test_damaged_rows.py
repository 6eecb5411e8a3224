"""The commands, on a table in which a row has been damaged by hand."""

import pytest

from dunnage.ledger.control import Control
from dunnage.ledger.table import Write
from dunnage_sandbox import manifests
from tests.cli.running import serve


def damage(world, kind, key, **attributes):
    row = (world.table.get(kind, key) or {}) | attributes
    world.table.write(Write("Put", kind, key, row))


def test_a_damaged_node_row_is_named_and_never_taken_for_no_node(world, dunnage):
    damaged, sound = serve(world, 2)
    damage(world, "node", damaged.id, state="raedy")
    named = f"node row {damaged.id}: `state`"

    status = dunnage("status").out
    assert (status.count(named), sound.node in status) == (1, True)
    explained = dunnage("explain", damaged.node, "-o", "json").json
    assert (explained["verdict"], named in explained["problems"][-1]) == ("Unknown", True)
    assert named in dunnage("drain", damaged.node, status=1).err
    assert named in dunnage("uninstall", "--nodes", "drain", "--yes", status=1).err
    assert not Control(world.table).switches().pauses.launches
    world.run(70)
    assert dunnage("status").out.count(named) == 1


@pytest.mark.parametrize(
    ("kind", "key", "attributes"),
    [
        ("node", "lost", {"state": "raedy"}),
        ("gone", "lost", {"state": "raedy"}),
        ("launch", "lost", {"request": 1}),
        ("counter", None, {"used": "many"}),
        ("stock", "m5.large * spot * *", {"until": "soon"}),
        ("breaker", "default", {"failures": "many"}),
        ("backoff", "default 0", {"cause": "Gremlins"}),
        ("suspect", "default: zone a", {"trait": 1}),
        ("shortfall", "0", {"allocatable": 1}),
        ("control", "status", {"pending": "many"}),
        ("control", "settings", {"paused_launches": 1}),
    ],
)
def test_every_command_survives_a_damaged_row(
    world, dunnage, written, tmp_path, kind, key, attributes
):
    (claim,) = serve(world)
    world.cluster.apply(manifests.pod("large", cpu="64"))
    world.run(1)
    key = key or next(iter(world.table.rows(kind)))["id"]
    damage(world, kind, key, **attributes)

    assert kind == "gone" or f"{kind} row {key}" in dunnage("status").out
    for command in (
        ("explain", "large"),
        ("explain", claim.node),
        ("plan", "--live"),
        ("history",),
        ("snapshot", str(tmp_path / "snapshot")),
        ("apply", "-f", written(manifests.node_pool("other"))),
        ("rollback",),
        ("pause",),
        ("resume",),
        ("drain", claim.node),
    ):
        dunnage(*command)
    assert "last pass" in dunnage("doctor", status=1).out


def test_applying_the_same_configuration_mends_deleted_switches(world, dunnage, written):
    files = ("-f", written(manifests.node_pool(), manifests.node_class()))
    dunnage("apply", *files)
    world.table.write(Write("Delete", "control", "settings"))

    assert dunnage("apply", *files, "-o", "json").json["stored"]
    assert not Control(world.table).switches().unreadable
