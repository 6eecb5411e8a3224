"""`dunnage rollback` to shadow mode while nodes boot, and a wide `dunnage history`."""

from dunnage.ledger.control import Control
from dunnage_sandbox import manifests
from tests.cli.running import configure


def test_nodes_that_boot_at_a_rollback_to_shadow_are_named_and_finished(world, dunnage):
    configure(world, manifests.settings(mode="Shadow"))
    configure(world, manifests.settings(mode="Active"))
    world.cluster.apply(manifests.deployment("web", 3, alone=True))
    assert world.run_until(lambda: len(world.ec2.live()) == 3)
    world.run(1)

    said = dunnage("rollback").out
    (problem,) = dunnage("status", "-o", "json").json["problems"]
    assert all(machine.id in said and machine.id in problem for machine in world.ec2.live())

    world.run(180)
    status = dunnage("status", "-o", "json").json
    assert (status["mode"], status["problems"], status["pendingPods"]) == ("Shadow", [], 0)
    assert [node["state"] for node in status["nodes"]] == ["ready"] * 3


def test_a_history_with_long_names_fits_80_columns(world, dunnage):
    by = "assumed-role/AWSReservedSSO_AdministratorAccess_0123456789abcdef/someone@example.com"
    documents = [manifests.node_class(), *map(manifests.node_pool, "abcdef")]
    Control(world.table).apply(documents, now=world.clock.now(), by=by, profiles={})

    out = dunnage("history").out

    assert "NodePool/f added" in " ".join(out.split())
    assert max(map(len, out.splitlines())) <= 80
