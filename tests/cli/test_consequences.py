"""What `apply`, `rollback` and `plan` say of a change before it takes effect."""

import re

import pytest
import yaml

from dunnage.ledger.control import Control
from dunnage.model.labels import INSTANCE_TYPE
from dunnage_sandbox import manifests
from dunnage_sandbox.manifests import node_class, node_pool, settings
from tests.cli.running import configure, cut_off_kubernetes, serve, typing

LARGER = node_pool(allowed={INSTANCE_TYPE: ["m5.2xlarge"]})
# Ten nodes go from $0.096 to $0.384 an hour.
FORECAST = "10 nodes in all; replacing 10 with 10 x m5.2xlarge would add about $2,102 a month"


def unwrapped(text):
    return " ".join(text.split())


def settings_in_force(world):
    control = Control(world.table)
    return control.applied(control.switches().config_version).config.settings


@pytest.fixture(params=["only limits", "prune", "rollback"])
def omitting(request, world, written):
    """Puts the stack in shadow mode, and gives a command that ends it without saying so."""
    configure(world)
    configure(world, settings(mode="Shadow", limits={"nodes": 5}))
    if request.param == "only limits":
        return "apply", "-f", written(settings(limits={"hourlyCost": 9}))
    if request.param == "prune":
        return "apply", "--prune", "-f", written(node_pool(), node_class())
    return ("rollback",)


def test_a_terminal_is_asked_before_shadow_mode_ends_by_omission(
    world, dunnage, omitting, monkeypatch
):
    typing(monkeypatch, "n\n")
    assert "from Shadow to Active" in dunnage(*omitting, status=1).err
    assert settings_in_force(world).shadow

    typing(monkeypatch, "y\n")
    dunnage(*omitting)
    assert not settings_in_force(world).shadow


def test_a_dry_run_shows_the_omission_and_a_script_is_only_warned(world, dunnage, omitting):
    shown = unwrapped(dunnage(*omitting, "--dry-run").out)
    assert settings_in_force(world).shadow
    warned = dunnage(*omitting).err

    for text in (shown, warned):
        assert "from Shadow to Active" in text
        assert "loses its cap on nodes" in text
    assert not settings_in_force(world).shadow


def test_yes_answers_for_a_terminal(world, dunnage, omitting, monkeypatch):
    typing(monkeypatch, "n\n")
    dunnage(*omitting, "--yes")
    assert not settings_in_force(world).shadow


def test_a_mode_that_is_written_is_not_asked_about(world, dunnage, written, monkeypatch):
    configure(world, settings(mode="Shadow", limits={"nodes": 5}))
    typing(monkeypatch, "n\n")
    file = written(settings(mode="Active", limits={"nodes": 9}))
    assert "warning" not in dunnage("apply", "-f", file).err


def test_a_dry_run_foretells_the_cost_that_drift_ends_at(world, dunnage, written):
    serve(world, 10)
    world.cluster.apply(manifests.pod_budget("web", maxUnavailable=1))
    world.run(1)

    shown = unwrapped(dunnage("apply", "-f", written(LARGER), "--dry-run").out)

    assert "10 nodes of pool default will be replaced" in shown
    assert FORECAST in shown
    dunnage("apply", "-f", written(LARGER))
    world.run_until(
        lambda: {machine.instance_type for machine in world.ec2.live()} == {"m5.2xlarge"},
        within=7200,
    )
    world.run(120)
    assert f"({re.search(r'to ([$][0-9,]+)', shown)[1]} a month)" in dunnage("status").out


def test_without_the_cluster_a_dry_run_still_counts_the_nodes(world, services, dunnage, written):
    serve(world, 2)
    cut_off_kubernetes(services)

    shown = unwrapped(dunnage("apply", "-f", written(LARGER), "--dry-run").out)

    assert "2 nodes of pool default will be replaced" in shown
    assert "cost of the replacements is not known" in shown


def test_a_node_that_cannot_be_replaced_is_left_out_of_the_cost(world, dunnage, written):
    serve(world, 2)
    world.cluster.apply(manifests.pod("job", cpu="100m", protected=True))
    world.run(60)

    shown = unwrapped(dunnage("apply", "-f", written(LARGER), "--dry-run").out)

    assert "replacing 1 with 1 x m5.2xlarge would add about $210" in shown
    assert "no cost is known for 1" in shown


def test_a_plan_on_a_snapshot_gives_all_the_drift_that_it_can_know(world, dunnage, tmp_path):
    serve(world, 10)
    replay = dunnage("snapshot", str(tmp_path), "-o", "json").json["replay"][1:]
    config = tmp_path / "config.yaml"

    config.write_text(yaml.safe_dump_all([node_pool(), node_class(tags={"team": "a"})]))
    assert "drift affects 10 nodes in all" in unwrapped(dunnage(*replay).out)
    config.write_text(yaml.safe_dump_all([LARGER, node_class()]))
    assert FORECAST in unwrapped(dunnage(*replay).out)
