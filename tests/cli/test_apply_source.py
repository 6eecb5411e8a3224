"""Under `source: Cluster`, `apply` and `rollback` change the Settings alone."""

import pytest

from dunnage_sandbox import manifests as m
from dunnage_sandbox.account.account import NODE_ROLE
from tests.buffers import runners
from tests.controllers.test_cluster_source import CLASS, POOL, in_force, kubectl_apply, ready

CLUSTER = m.settings(source="Cluster")


@pytest.fixture
def switched(world, dunnage, written):
    """Version 1 has the table's pools, 2 the new Settings, and 3 a change made in the cluster."""
    dunnage("apply", "-f", written(POOL, CLASS))
    dunnage("apply", "-f", written(CLUSTER))
    kubectl_apply(world, m.node_pool(weight=7), CLASS)
    assert in_force(world).version == 3


@pytest.mark.usefixtures("switched")
def test_a_class_in_the_cluster_gets_the_profile_that_apply_found_for_its_role(world):
    kubectl_apply(world, m.node_class("second"))
    assert ready(world, "EC2NodeClass", "second") == "True: In force"
    applied = in_force(world)
    assert applied.profiles["second"] == applied.profiles["default"] == applied.roles[NODE_ROLE][0]


@pytest.mark.usefixtures("switched")
def test_a_change_to_a_pool_is_refused_however_it_is_asked_for(world, dunnage, written):
    for refused in (
        dunnage("apply", "-f", written(m.node_pool(weight=9)), status=2),
        dunnage("apply", "--prune", "-f", written(CLUSTER), status=2),
        dunnage("rollback", status=2),
    ):
        message = " ".join(refused.err.split())
        assert "NodePool/default" in message
        assert "with kubectl or in git" in message
    assert in_force(world).version == 3


@pytest.mark.usefixtures("switched")
def test_the_settings_can_be_changed_and_rolled_back_to_the_table(world, dunnage, written):
    dunnage("apply", "-f", written(m.settings(source="Cluster", limits={"nodes": 5})))
    assert in_force(world).config.pools["default"].weight == 7
    dunnage("rollback", "1", "--yes")
    world.run(120)
    assert in_force(world).config.pools["default"].weight == 0
    assert "the cluster" in dunnage("history").out


@pytest.mark.usefixtures("switched")
def test_applying_the_same_settings_stores_a_new_role(world, dunnage, written, outputs):
    assert "Nothing changes" in dunnage("apply", "-f", written(CLUSTER)).out
    outputs["PassableRoleArns"] += ",arn:aws:iam::123456789012:role/gpu"
    assert "+gpu: in no instance profile" in dunnage("apply", "-f", written(CLUSTER)).out
    assert in_force(world).roles["gpu"] == []


@pytest.mark.usefixtures("switched")
def test_doctor_fails_beside_a_live_karpenter(world, dunnage):
    def verdict():
        checks = dunnage("doctor", "-o", "json", status=1).json
        return next((c["verdict"], c["detail"]) for c in checks if c["check"] == "Karpenter")

    assert verdict()[0] == "ok"
    karpenter = m.deployment("karpenter", 0) | {"status": {"readyReplicas": 1}}
    karpenter["metadata"]["labels"] = {"app.kubernetes.io/name": "karpenter"}
    world.cluster.apply(karpenter)
    assert verdict()[0] == "failed"
    assert "the Deployment default/karpenter has a ready pod" in verdict()[1]


def test_a_buffer_is_applied_with_its_template_and_status_shows_it(world, dunnage, written):
    applied = dunnage("apply", "-f", written(POOL, CLASS, *runners(2))).out
    assert "CapacityBuffer/default/runners added" in applied
    world.run(240)
    assert "Buffer default/runners: room is ready for 2 of 2 pods" in dunnage("status").out
    changed = dunnage("apply", "-f", written(runners(2, cpu="3")[1])).out
    assert "PodTemplate/default/runner changed" in changed
    plan = dunnage("plan", "--live", "-o", "json").json
    assert any("default/buffer:runners" in launch["why"] for launch in plan["launches"])
