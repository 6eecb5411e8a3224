"""Import, plans for a live cluster, snapshots, and handing a pool over from Karpenter."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
import yaml

from dunnage.kube.manifests import cluster_from
from dunnage.kube.transport import KubeError
from dunnage_cli.inputs.live import cluster_objects
from dunnage_sandbox import manifests
from dunnage_sandbox.cluster.store import merged
from dunnage_sandbox.manifests import node_class, node_pool, settings

pytestmark = pytest.mark.usefixtures("kubectl")

EITHER = {"karpenter.sh/capacity-type": ["spot", "on-demand"]}
SECRET = "hunter2"
USER_DATA = f"#!/bin/sh\necho {SECRET} $HOME\n"


def pods_of(plan):
    return sorted(pod for launch in plan["launches"] for pod in launch["pods"])


def run_web(world, *more):
    world.configure([node_pool(), node_class(userData=USER_DATA), *more])
    world.cluster.apply(manifests.deployment("web", 2, alone=True), manifests.daemon_set("agent"))
    assert world.run_until(lambda: len(world.cluster.nodes) == 2 and not world.cluster.pending)
    world.run(60)
    world.lambdas.delays = lambda *_: ()


def test_import_prints_pools_and_their_classes_as_they_were_written(world, dunnage):
    pool, used = node_pool(allowed=EITHER, limits={"cpu": "100"}), node_class(userData=USER_DATA)
    world.cluster.apply(pool | {"status": {"nodes": 3}}, used, node_class("unused"))

    result = dunnage("import")

    documents = list(yaml.safe_load_all(result.out))
    assert documents[:-1] == [pool, used]
    assert dunnage("import", "-o", "json").json["items"] == documents


def test_import_takes_one_pool_and_suggests_a_misspelt_one(world, dunnage):
    world.cluster.apply(
        node_pool(), node_class(), node_pool("gpu", class_name="g"), node_class("g")
    )

    items = dunnage("import", "--pool", "gpu", "-o", "json").json["items"]

    assert [item["metadata"]["name"] for item in items] == ["gpu", "g"]
    assert "did you mean default?" in dunnage("import", "--pool", "defualt", status=2).err


def test_import_says_what_will_not_carry_over(world, dunnage):
    auto_mode = node_pool("auto")
    auto_mode["spec"]["template"]["spec"]["nodeClassRef"]["group"] = "eks.amazonaws.com"
    windows = node_class(amiSelectorTerms=[{"alias": "windows2022@latest"}])
    world.cluster.apply(auto_mode, node_pool(limits={"cpu": 0}), windows)

    result = dunnage("import")

    assert "NodePool/auto: skipped" in result.err
    assert "Windows nodes are not supported (stops `apply`)" in result.err
    assert "a limit of 0 will stop Dunnage too" in result.err
    assert len(list(yaml.safe_load_all(result.out))) == 3


def test_import_from_a_cluster_without_karpenter_says_so(dunnage):
    assert "no karpenter.sh/v1 NodePool" in dunnage("import", status=1).err


def test_a_pool_is_handed_over_without_both_buying_for_one_pod(world, dunnage, written, tmp_path):
    pool = node_pool(limits={"cpu": "100"})
    world.cluster.apply(pool, node_class(), manifests.deployment("web", 2))
    imported = tmp_path / "imported.yaml"
    imported.write_text(dunnage("import").out)

    dunnage("apply", "-f", str(imported), "-f", written(settings(mode="Shadow")))
    world.run(120)
    assert len(pods_of(dunnage("plan", "--live", "-o", "json").json)) == 2
    dunnage("apply", "-f", written(settings(mode="Active")))
    world.run(120)
    assert not world.ec2.machines

    coming = {"name": "default-x", "labels": {"karpenter.sh/nodepool": "default"}}
    world.cluster.apply(
        merged(pool, {"spec": {"limits": {"cpu": "0"}}}), {"kind": "NodeClaim", "metadata": coming}
    )
    world.run(400)
    assert not world.ec2.machines

    world.cluster.delete("NodeClaim", "default-x")
    assert world.run_until(lambda: not world.cluster.pending)


def test_the_manuals_steps_give_a_pool_back_to_karpenter_and_free_its_limits(world, dunnage):
    world.configure([node_pool(), node_class()])
    world.cluster.apply(node_pool(limits={"cpu": "0"}), manifests.deployment("web", 1))
    assert world.run_until(lambda: world.cluster.nodes and not world.cluster.pending)

    dunnage("pause", "launches", "--pool", "default")
    world.cluster.apply(node_pool(limits={"cpu": "100"}))
    dunnage("drain", world.cluster.nodes[0]["metadata"]["name"])

    assert world.run_until(lambda: not world.cluster.nodes)
    world.run(400)
    assert (len(world.cluster.pending), len(world.ec2.machines)) == (1, 1)


def test_apply_warns_of_a_capacity_block_that_it_cannot_price(world, dunnage, written):
    block = {"ReservationType": "capacity-block"}
    key = world.account.market.reserve("p9.48xlarge", "us-east-1a", 2, {"use": "eks"}, **block)
    pool = node_pool(allowed={"karpenter.sh/capacity-type": ["reserved", "on-demand"]})
    reserving = node_class(capacityReservationSelectorTerms=[{"id": key}])

    warnings = dunnage("apply", "-f", written(pool, reserving)).err

    assert f"capacity block {key} is not used" in " ".join(warnings.split())


def test_a_live_plan_is_what_the_reconciler_then_does(world, dunnage):
    run_web(world)
    world.cluster.apply(manifests.job("build", 3, cpu="7"))
    world.run(1)

    planned = dunnage("plan", "--live", "-o", "json").json
    assert len(world.ec2.machines) == 2
    world.lambdas.invoke("reconciler")
    world.run(5)

    assert len(pods_of(planned)) == 3
    bought = [machine.instance_type for machine in world.ec2.live()[2:]]
    assert sorted(bought) == sorted(launch["instanceType"] for launch in planned["launches"])


def test_files_are_tried_on_a_cluster_with_no_stack(world, dunnage, written, services):
    services["cloudformation"] = object()
    world.cluster.apply(manifests.pod("waiting"))
    file = written(node_pool(), node_class(), manifests.deployment("new", 1))

    for flags in (["--live"], ["--context", "staging"]):
        plan = dunnage("plan", "-f", file, *flags, "-o", "json").json
        assert pods_of(plan) == ["default/new-0", "default/waiting"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "give -f"),
        (["--live", "--catalog", "prices.json"], "go with -f"),
        (["--live", "-f", "pools.yaml", "--stack", "other"], "uses no stack"),
    ],
)
def test_an_option_that_a_plan_would_not_use_is_refused(dunnage, arguments, cause):
    assert cause in dunnage("plan", *arguments, status=2).err


def leaky_pod():
    spread = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
    pod = manifests.pod(
        "leaky",
        protected=True,
        priority=5,
        nodeSelector={"team": "a"},
        tolerations=[{"operator": "Exists"}],
        topologySpreadConstraints=[spread | {"labelSelector": {"matchLabels": {"app": "leaky"}}}],
        volumes=[
            {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
            {"name": "keys", "csi": {"volumeAttributes": {"password": SECRET}}},
        ],
    )
    pod["metadata"]["annotations"] |= {"dunnage/image-size": "9Gi", "last-applied": SECRET}
    (container,) = pod["spec"]["containers"]
    container |= {
        "env": [{"name": "PASSWORD", "value": SECRET}],
        "args": [SECRET],
        "ports": [{"containerPort": 80, "hostPort": 80}],
        "livenessProbe": {"exec": {"command": [SECRET]}},
    }
    pod["spec"]["initContainers"] = [container | {"name": "side", "restartPolicy": "Always"}]
    return pod


def test_cutting_objects_down_loses_nothing_that_a_plan_reads(world):
    run_web(world)
    budget = manifests.pod_budget("web", minAvailable=1)
    world.cluster.apply(leaky_pod(), budget, *manifests.ebs_volume("data"))
    world.run(1)
    resources = ("pods", "nodes", "namespaces", "daemonsets", "poddisruptionbudgets", "csinodes")
    resources += ("persistentvolumeclaims", "persistentvolumes")
    whole = cluster_from(item for name in resources for item in world.cluster.store[name].values())

    cut = cluster_from(cluster_objects(world.cluster.api))

    # No plan reads a condition's message, and free text could hold a secret.
    pods = tuple(replace(pod, scheduler_message="") for pod in whole.pods)
    assert cut == replace(whole, pods=pods)
    assert cut.pending[0].shape.attachments


def test_a_snapshot_holds_no_secret_and_replays_the_live_plan(world, dunnage, tmp_path):
    run_web(world)
    daemon = manifests.daemon_set("agent")
    daemon["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "A", "value": SECRET}]
    world.cluster.apply(leaky_pod(), daemon, manifests.job("build", 3, cpu="7"))
    world.run(1)
    folder = tmp_path / "my snapshot"

    replay = dunnage("snapshot", str(folder), "-o", "json").json["replay"]

    assert [SECRET in file.read_text() for file in folder.iterdir()] == [False] * 3
    replayed = dunnage(*replay[1:], "-o", "json").json
    live = dunnage("plan", "--live", "-o", "json").json
    assert len(pods_of(live)) == 3
    assert (pods_of(replayed), replayed["hourlyCost"]) == (pods_of(live), live["hourlyCost"])


def test_with_no_stack_a_snapshot_has_karpenters_pools_and_fresh_prices(
    world, dunnage, services, tmp_path
):
    services["cloudformation"] = object()
    world.cluster.apply(node_pool(), node_class(userData=USER_DATA), manifests.pod("waiting"))

    out = dunnage("snapshot", str(tmp_path), "--no-stack").out

    assert "Saved 0 nodes and 1 pod" in out
    assert "approximate" not in json.loads((tmp_path / "catalog.json").read_text())
    assert list(yaml.safe_load_all((tmp_path / "config.yaml").read_text())) == [
        node_pool(allowed=EITHER),
        node_class(),
    ]


def test_a_snapshot_overwrites_nothing_and_leaves_no_half(world, dunnage, services, tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    assert "not an empty folder" in dunnage("snapshot", str(tmp_path), status=2).err

    def request(method, path, **options):
        if path.endswith("/nodes"):
            raise KubeError(403, "nodes is forbidden")
        return world.cluster.api.request(method, path, **options)

    services["kubernetes"] = SimpleNamespace(request=request)

    assert "forbidden" in dunnage("snapshot", str(tmp_path / "new"), status=1).err
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
