import pytest

from dunnage.ledger.control import Control
from dunnage.ledger.ledger import Ledger
from dunnage.ledger.table import Write
from dunnage.model.caps import Cap
from dunnage_sandbox import manifests
from tests.cli.running import serve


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
