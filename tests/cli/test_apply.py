"""`dunnage apply`, `history` and `rollback`."""

from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from dunnage.ledger.control import Control
from dunnage.model.configuration import Pauses
from dunnage_sandbox import manifests
from dunnage_sandbox.manifests import node_class, node_pool, settings

OPERATOR = "arn:aws:iam::123456789012:user/operator"


@pytest.fixture
def apply(dunnage, written):
    def run(*documents, flags=(), status=0):
        return dunnage("apply", "-f", written(*documents), *flags, status=status)

    return run


def in_force(world):
    """Returns the version of the configuration that is in force."""
    control = Control(world.table)
    return control.applied(control.switches().config_version)


def run_one_node(world, apply):
    apply(node_pool(), node_class())
    world.cluster.apply(manifests.deployment("web", 1))
    assert world.run_until(lambda: world.cluster.pods and not world.cluster.pending)


def test_what_is_applied_launches_at_once_with_the_roles_profile(world, apply):
    world.cluster.apply(manifests.deployment("web", 1))
    world.run(5)

    out = apply(node_pool(), node_class()).out

    assert "NodePool/default added" in out
    assert out.endswith("Applied version 1.\n")
    world.run(5)
    (machine,) = world.ec2.live()
    assert machine.template["IamInstanceProfile"] == {"Name": "nodes"}


def test_a_change_is_shown_as_a_diff_and_a_dry_run_stores_nothing(world, apply):
    apply(node_pool(limits={"nodes": 5}), node_class())

    lines = apply(node_pool(limits={"nodes": 9}), flags=["--dry-run"]).out.splitlines()

    assert lines[0] == "NodePool/default changed"
    assert [line for line in lines if line[2] in "+-"] == ["  -    nodes: 5", "  +    nodes: 9"]
    assert in_force(world).version == 1


def test_the_same_configuration_however_it_was_saved_makes_no_version(
    world, apply, dunnage, written
):
    apply(node_pool(), node_class())
    served = node_pool() | {"status": {"nodes": 3}}
    served["metadata"] |= {"resourceVersion": "7"}
    file = Path(written(node_class(), served))
    file.write_bytes(b"\xef\xbb\xbf# pools\r\n" + file.read_bytes().replace(b"\n", b"\r\n"))

    result = dunnage("apply", "-f", str(file), "-o", "json").json

    assert result == {"version": 1, "stored": False, "changes": [], "effects": [], "forecast": None}


def test_what_the_input_lacks_is_kept_unless_it_is_pruned(world, apply):
    apply(node_pool(), node_class(), settings(limits={"nodes": 10}))

    apply(node_pool("gpu"))
    config = in_force(world).config
    assert (set(config.pools), config.settings.limits.amounts) == (
        {"default", "gpu"},
        {"nodes": 10},
    )

    out = apply(node_pool("gpu"), node_class(), flags=["--prune"]).out
    assert "NodePool/default removed" in out
    assert "Settings/default removed" in out
    assert set(in_force(world).config.pools) == {"gpu"}


def test_settings_replace_the_stored_ones_whatever_their_name(world, apply):
    apply(node_pool(), node_class(), settings(limits={"nodes": 10}))

    apply(settings(limits={"nodes": 3}) | {"metadata": {"name": "cluster"}})

    assert in_force(world).config.settings.limits.amounts == {"nodes": 3}


def test_a_skipped_pool_does_not_displace_a_stored_one_of_its_name(world, apply):
    apply(node_pool(), node_class())
    auto_mode = node_pool()
    auto_mode["spec"]["template"]["spec"]["nodeClassRef"]["group"] = "eks.amazonaws.com"

    err = apply(auto_mode, node_pool("other"), manifests.pod("web")).err

    assert "EKS Auto Mode" in err
    assert "skipped 1 object of other kinds" in err
    assert set(in_force(world).config.pools) == {"default", "other"}


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (node_pool(weigth=1), "did you mean weight"),
        (node_pool(class_name="absent"), "absent"),
        (node_class(role="${ROLE}"), "ROLE is not filled in"),
        (node_class(tags={"team": "<<TEAM>>"}), "TEAM is not filled in"),
        (node_class(role="absent"), "EC2NodeClass/default: spec.role: The role with name absent"),
        (node_class(subnetSelectorTerms=[{"tags": {"a": "b"}}]), "match nothing: tag a=b"),
        (manifests.pod("web"), "holds no NodePool"),
    ],
)
def test_after_a_fault_the_last_good_configuration_keeps_running(world, apply, document, cause):
    apply(node_pool(), node_class())

    assert cause in apply(document, status=2).err
    assert in_force(world).version == 1


def test_a_file_that_cannot_be_read_stops_the_others_too(world, dunnage, written):
    good = written(node_pool(), node_class())

    assert "absent.yaml" in dunnage("apply", "-f", good, "-f", "absent.yaml", status=2).err
    assert in_force(world) is None


def test_a_filled_name_replaces_the_stored_object_of_that_name(world, apply):
    apply(node_pool("ci"), node_class())

    apply(node_pool("${NAME}", weight=5), flags=["--set", "NAME=ci"])

    assert {name: pool.weight for name, pool in in_force(world).config.pools.items()} == {"ci": 5}


@pytest.mark.parametrize("identity", [{"role": "admin"}, {"instanceProfile": "admins"}])
def test_a_role_that_the_stack_cannot_pass_is_refused(world, apply, outputs, identity):
    world.account.add_role("admin", "admins")
    admin = node_class()
    del admin["spec"]["role"]
    admin["spec"] |= identity

    err = apply(node_pool(), admin, status=2).err
    assert "pools.yaml:" in err
    assert "but not arn:aws:iam::123456789012:role/admin" in err
    assert "ExtraNodeRoleArns" in err

    outputs["PassableRoleArns"] += ",arn:aws:iam::123456789012:role/admin"
    apply(node_pool(), admin)
    assert in_force(world).config.classes["default"].instance_profile == "admins"


def test_an_image_is_checked_against_the_pools_architecture(world, apply):
    image = world.account.images.add("golden", "x86_64")
    custom = node_class(amiFamily="AL2023", amiSelectorTerms=[{"id": image}])

    err = apply(node_pool(allowed={"kubernetes.io/arch": ["arm64"]}), custom, status=2).err

    assert "arm64" in err


def test_a_class_that_has_broken_since_does_not_hold_up_a_change_to_a_cap(world, apply, outputs):
    apply(node_pool(), node_class())
    outputs["PassableRoleArns"] = "arn:aws:iam::123456789012:role/other"

    assert "warning: version 1: EC2NodeClass/default" in apply(settings(limits={"nodes": 1})).err

    assert (in_force(world).version, in_force(world).profiles) == (2, {"default": "nodes"})


def test_applying_again_takes_up_the_stacks_own_profile(world, apply, outputs):
    apply(node_pool(), node_class())
    iam = world.account.client("iam")
    iam.create_instance_profile(InstanceProfileName="stack-profile", Path="/dunnage/")
    iam.add_role_to_instance_profile(InstanceProfileName="stack-profile", RoleName="nodes")
    outputs["NodeInstanceProfileName"] = "stack-profile"

    assert "+instance profile stack-profile" in apply(node_class()).out
    assert in_force(world).profiles == {"default": "stack-profile"}


def test_an_apply_that_races_with_a_pause_stores_nothing_and_loses_no_pause(world, apply, services):
    paused = Pauses(launches=frozenset("*"))

    def meanwhile():
        Control(world.table).set_pauses(paused)
        return {"Arn": OPERATOR}

    services["sts"] = SimpleNamespace(get_caller_identity=meanwhile)

    assert "run it again" in apply(node_pool(), node_class(), status=1).err
    assert (in_force(world), Control(world.table).switches().pauses) == (None, paused)


@pytest.mark.parametrize(
    ("documents", "effect"),
    [
        (
            [node_pool(), node_class(userData="#!/bin/sh")],
            "1 node of pool default will be replaced",
        ),
        ([node_pool("other"), node_class()], "1 node of pool default will have no pool"),
        ([node_pool(limits={"nodes": 0}), node_class()], "stands at 1, above its limit of 0"),
    ],
)
def test_a_change_says_what_it_means_for_running_nodes(world, apply, documents, effect):
    run_one_node(world, apply)

    assert effect in apply(*documents, flags=["--prune", "--dry-run"]).out


def test_user_data_in_a_diff_cannot_drive_the_terminal(apply):
    out = apply(node_pool(), node_class(userData="#!/bin/sh\necho \x1b[2J\n")).out

    assert "\x1b" not in out


def test_history_says_who_changed_what_and_prints_any_version(apply, dunnage):
    assert "Nothing has been applied" in dunnage("history").out
    apply(node_pool(), node_class())
    apply(node_pool(weight=5))

    first, second = dunnage("history", "-o", "json").json

    assert (first["version"], first["appliedBy"], len(first["changes"])) == (1, OPERATOR, 2)
    assert [change["object"] for change in second["changes"]] == ["NodePool/default"]
    assert (
        dunnage("history").out.splitlines()[-1].endswith("user/operator  NodePool/default changed")
    )
    assert list(yaml.safe_load_all(dunnage("history", "1").out)) == [node_class(), node_pool()]
    assert "no version 3" in dunnage("history", "3", status=2).err


def test_a_rollback_is_a_new_version_with_the_old_content(world, apply, dunnage):
    apply(node_pool(), node_class())
    assert "no earlier version" in dunnage("rollback", status=1).err
    original = in_force(world).documents
    apply(node_pool(weight=5))
    apply(node_pool("gpu"))

    assert "NodePool/gpu removed" in dunnage("rollback").out
    dunnage("rollback", "1")

    assert (in_force(world).version, in_force(world).documents) == (5, original)


def test_a_version_that_can_no_longer_work_is_not_rolled_back_to(world, apply, dunnage, outputs):
    world.account.add_role("old")
    passable = outputs["PassableRoleArns"]
    outputs["PassableRoleArns"] += ",arn:aws:iam::123456789012:role/old"
    apply(node_pool(), node_class(role="old"))
    apply(node_class())
    outputs["PassableRoleArns"] = passable

    assert "version 1: EC2NodeClass/default: spec.role" in dunnage("rollback", status=2).err
    assert in_force(world).version == 2
