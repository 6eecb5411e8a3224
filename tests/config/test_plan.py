import json
import subprocess
import sys

import pytest

from dunnage_sandbox.manifests import (
    daemon_set,
    deployment,
    job,
    node_class,
    node_pool,
    pod,
    settings,
)
from tests.config.documents import (
    EXAMPLES,
    TYPE,
    ZONE,
    node,
    requiring,
    running,
    volume,
    with_class,
    with_pool,
)

M5 = {TYPE: ["m5.large", "m5.xlarge", "m5.4xlarge"]}
ANY_NUMBER = {"budgets": [{"nodes": "100%"}]}


def reasons(plan, part="removals"):
    return {entry.get("node") or entry["pod"]: entry["reason"] for entry in plan[part]}


def test_a_launch_is_printed_in_full(planned):
    taints = [{"key": "team", "value": "a", "effect": "PreferNoSchedule"}]
    starting = [{"key": "cni", "effect": "NoSchedule"}]
    pool = with_pool(
        allowed={TYPE: ["m6i.xlarge"], ZONE: ["us-east-1a"]},
        node={"taints": taints, "startupTaints": starting},
        nodeCost=5,
    )
    plan = planned([*pool, deployment("web", 1)])
    [launch] = plan["launches"]
    expected = {
        "pool": "default",
        "instanceType": "m6i.xlarge",
        "zone": "us-east-1a",
        "capacityType": "on-demand",
        "hourlyCost": pytest.approx(0.192 + 20 * 0.08 / 730, abs=1e-6),
        "ephemeralGiB": 20,
        "volumes": [{"deviceName": "/dev/xvda", "sizeGiB": 20, "type": "gp3"}],
        "pods": ["default/web-0"],
        "replaces": [],
    }
    assert {key: launch[key] for key in expected} == expected
    assert plan["placed"] == plan["removals"] == plan["unplaced"] == []
    assert 0 < plan["lowerBound"] <= plan["hourlyCost"] == launch["hourlyCost"]
    new_node = launch["node"]
    assert (new_node["apiVersion"], new_node["kind"], new_node["spec"]) == (
        "v1",
        "Node",
        {"taints": taints},
    )
    assert new_node["metadata"]["labels"]["kubernetes.io/hostname"] == new_node["metadata"]["name"]
    assert new_node["status"]["capacity"]["cpu"] == "4"
    assert new_node["status"]["allocatable"]["cpu"] == "3920m"


def test_every_pending_pod_appears_once(planned):
    plan = planned(
        [
            *with_pool(allowed=M5, limits={"nodes": 2}),
            node("old"),
            daemon_set("logs"),
            job("each", 3, alone=True),
            pod("huge", cpu="99"),
            pod("picky", nodeSelector={"team": "a"}),
        ]
    )
    assert len(plan["placed"]) == len(plan["launches"][0]["pods"]) == 1
    assert sorted(reasons(plan, "unplaced").values()) == [
        "CapReached",
        "NoMatchingPool",
        "TooLarge",
    ]
    listed = [entry["pod"] for entry in plan["placed"] + plan["unplaced"]]
    listed += [name for launch in plan["launches"] for name in launch["pods"]]
    names = ["each-0", "each-1", "each-2", "huge", "picky"]
    assert sorted(listed) == [f"default/{name}" for name in names]


def test_a_limit_of_three_nodes_with_two_running_buys_one(planned):
    full = [
        document for name in "ab" for document in (node(name), running(name, name, cpu="3500m"))
    ]
    pool = with_pool(allowed={TYPE: ["m5.xlarge"]}, limits={"nodes": 3})
    plan = planned([*pool, *full, deployment("web", 3, alone=True)])
    assert len(plan["launches"]) == 1
    assert [unplaced["reason"] for unplaced in plan["unplaced"]] == ["CapReached"] * 2
    assert "3 of 3 nodes" in plan["unplaced"][0]["message"]


def test_the_cluster_cap_counts_other_nodes_but_not_fargate(planned):
    closed = {"unschedulable": True}
    fargate = node("fargate", pool=None, spec=closed)
    fargate["metadata"]["labels"]["eks.amazonaws.com/compute-type"] = "fargate"
    others = [node("group", pool=None, spec=closed), node("left", pool="other", spec=closed)]
    capped = [settings(limits={"nodes": 3}), *with_pool(allowed=M5)]
    plan = planned([*capped, fargate, *others, deployment("web", 3, alone=True)])
    assert (len(plan["launches"]), plan["removals"]) == (1, [])


def test_a_node_of_a_type_that_the_catalog_lacks_still_counts(planned):
    pool = with_pool(limits={"cpu": 4}, disruption={"consolidateAfter": "Never"})
    plan = planned([*pool, node("a", "zz9.xlarge"), running("db", "a", cpu="3"), pod("web")])
    assert reasons(plan, "unplaced") == {"default/web": "CapReached"}
    assert any("no price for 1 node" in note for note in plan["notes"])


def test_an_interface_lost_to_custom_networking_costs_pod_slots(planned):
    pool = with_pool(allowed={TYPE: ["m5.large"]})
    plan = planned(
        [settings(reservedENIs=1), *pool, deployment("tiny", 25, cpu="1m", memory="1Mi")]
    )
    assert [launch["node"]["status"]["allocatable"]["pods"] for launch in plan["launches"]] == [
        "20"
    ] * 2


def test_a_limit_range_gives_daemons_their_requests(planned):
    ranges = {"limits": [{"type": "Container", "defaultRequest": {"cpu": 1}}]}
    limit_range = {"kind": "LimitRange", "metadata": {"name": "all"}, "spec": ranges}
    bare = daemon_set("logs")
    del bare["spec"]["template"]["spec"]["containers"][0]["resources"]
    pool = with_pool(allowed={TYPE: ["m5.4xlarge", "m5.8xlarge"]})
    [launch] = planned([*pool, limit_range, bare, pod("big", cpu="15")])["launches"]
    assert launch["instanceType"] == "m5.8xlarge"


def test_a_disk_grows_for_its_pod_unless_it_is_fixed(planned, dunnage):
    hungry = pod("build", requests={"ephemeral-storage": "48Gi"})
    fifty = {"blockDeviceMappings": [volume(volumeSize="50Gi")]}
    [launch] = planned([*with_class(**fifty), hungry])["launches"]
    assert launch["ephemeralGiB"] >= 55 + 10
    assert "48Gi requested + 10Gi headroom" in dunnage("plan", [*with_class(**fifty), hungry]).out
    fixed = planned([*with_class(**fifty, ephemeralStorage={"sizing": "Fixed"}), hungry])
    assert reasons(fixed, "unplaced") == {"default/build": "TooLarge"}


def test_now_decides_what_has_expired_or_been_quiet(planned):
    pool = with_pool(disruption={"consolidateAfter": "1h"}, node={"expireAfter": "24h"})
    cluster = [*pool, node("a", creationTimestamp="2026-08-03T11:30:00Z")]
    assert reasons(planned(cluster)) == {}
    assert reasons(planned(cluster, "--now", "2026-08-03T14:31+02:00")) == {"a": "Empty"}
    busy = [*cluster, running("db", "a")]
    assert reasons(planned(busy, "--now", "2026-08-05")) == {"a": "Expired"}


def test_a_node_with_no_age_has_not_expired(planned):
    pool = with_pool(allowed={TYPE: ["m5.xlarge"]})
    assert reasons(planned([*pool, node("a"), running("db", "a")])) == {}


def test_a_node_that_is_starting_is_not_bought_again(planned):
    taints = {"taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]}
    starting = node("a", spec=taints, creationTimestamp="2026-08-03T11:59:00Z")
    plan = planned([*with_pool(), starting, pod("web")])
    assert plan["placed"] == [{"pod": "default/web", "node": "a"}]
    assert plan["launches"] == plan["removals"] == []


def test_the_built_in_catalog_follows_a_dump_to_its_region(planned):
    cluster = [node("a", zone="eu-west-2b"), running("db", "a", cpu="3"), pod("web", cpu="3")]
    [launch] = planned([*with_pool(allowed={TYPE: ["m5.xlarge"]}), *cluster])["launches"]
    assert launch["zone"] == "eu-west-2b"


def test_a_replacement_is_shown_with_its_saving(planned, dunnage):
    pool = with_pool(allowed=M5, disruption=ANY_NUMBER)
    cluster = [*pool, node("dear", "m5.4xlarge"), running("db", "dear")]
    plan = planned(cluster)
    [launch] = plan["launches"]
    assert (launch["replaces"], launch["pods"]) == (["dear"], ["default/db"])
    assert reasons(plan) == {"dear": "Underutilized"}
    assert plan["monthlySaving"] == pytest.approx((0.768 - 0.096) * 730)
    [row] = [row for row in dunnage("plan", cluster).out.splitlines() if "Underutilized" in row]
    assert row.split()[:7] == [
        "dear",
        "m5.4xlarge",
        "Underutilized",
        "1",
        "x",
        "m5.large",
        "$490.56",
    ]


def test_what_files_cannot_tell_is_said(planned):
    by_tag = with_class(elasticIPSelectorTerms=[{"tags": {"a": "b"}}])
    notes = planned([*by_tag, settings(limits={"nodesPerSubnet": {"subnet-1": 1}}), node("a")])
    for subject in ("nodesPerSubnet", "Elastic IPs", "no pod on any"):
        assert any(subject in note for note in notes["notes"])


@pytest.mark.parametrize("terminal", ["", "1"])
def test_names_stay_text_in_a_terminal(dunnage, monkeypatch, terminal):
    monkeypatch.setenv("TTY_COMPATIBLE", terminal)
    name, shown = "[/b]:x:\x1b[2J\nok\u202e", r"[/b]:x:\x1b[2J\nok\u202e"
    assert (
        shown
        in dunnage("plan", [*with_pool(allowed=M5), pod("a") | {"metadata": {"name": name}}]).out
    )
    assert shown in dunnage("plan", with_pool(**{name: 1}), status=2).err


def test_a_gated_pod_gets_no_node_but_a_note(planned):
    plan = planned([*with_pool(), pod("queued", schedulingGates=[{"name": "quota"}])])
    assert plan["launches"] == []
    assert "gated" in plan["notes"][0]


def test_a_plan_fits_80_columns_whatever_its_names(dunnage):
    long_node, long_pool = "ip-10-120-131-207.ap-southeast-2.compute.internal", "p" * 63
    pool = [node_pool(long_pool, allowed=M5, disruption=ANY_NUMBER), node_class()]
    dear = [node(long_node, "m5.4xlarge", pool=long_pool), running("db", long_node)]
    shown = dunnage("plan", [*pool, *dear, pod("w" * 200, cpu="4"), pod("huge", cpu="99")]).out
    assert max(map(len, shown.splitlines())) <= 80
    assert all(word in shown.split() for word in (long_node, long_pool, "Underutilized"))


def test_a_plan_without_guidance_says_what_that_would_save(planned, dunnage):
    pods = [
        deployment(f"app-{cpu}", 12, cpu=f"{cpu}m", memory=f"{memory}Gi")
        for cpu, memory in ((700, 9), (1900, 2), (3100, 5))
    ]
    given = [*with_pool(allowed={TYPE: ["m5.xlarge", "c5.2xlarge", "r5.xlarge"]}), *pods]
    saving = planned(given)["guidanceSaving"]
    assert saving > 0.01
    assert f"should cost about ${saving:.2f} an hour less" in dunnage("plan", given).out
    assert "Guided" not in dunnage("plan", [*given, settings(placement="Guided")]).out


def test_a_plan_under_a_commitment_also_gives_the_bill(dunnage):
    plan = {"name": "m5", "hourly": 0.05, "discount": "50%", "requirements": []}
    given = [*with_pool(allowed={TYPE: ["m5.xlarge"]}), settings(commitments=[plan]), pod("a")]
    assert "from $0.05 to $0.14 an hour" in " ".join(dunnage("plan", given).out.split())


def test_bad_input_prints_no_plan(dunnage):
    assert dunnage("plan", with_pool(weight="x"), "-o", "json", status=2).out == ""
    assert "--now takes a time" in dunnage("plan", with_pool(), "--now", "noon", status=2).err


def test_a_fault_of_our_own_ends_in_one_line(dunnage, monkeypatch):
    monkeypatch.setattr("dunnage_cli.commands.plan.plan", lambda situation: 1 / 0)
    [error] = dunnage("plan", with_pool(), status=1).err.splitlines()
    assert "ZeroDivisionError" in error


def test_a_plan_from_files_needs_no_credentials_and_no_client_library():
    command = [sys.executable, "-X", "importtime", "-m", "dunnage_cli", "plan", "-o", "json"]
    ran = subprocess.run(
        [*command, "-f", EXAMPLES / "basic"],
        env={"AWS_EC2_METADATA_DISABLED": "true"},
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.split()[-1] for line in ran.stderr.splitlines()}
    assert json.loads(ran.stdout)["launches"]
    assert "pydantic" in imported
    assert imported.isdisjoint({"boto3", "botocore", "kubernetes"})


def test_a_node_that_karpenter_has_yet_to_register_is_not_bought_again(planned):
    taints = {"taints": [{"key": "karpenter.sh/unregistered", "effect": "NoExecute"}]}
    starting = node("a", spec=taints, creationTimestamp="2026-08-03T11:59:00Z")
    plan = planned([*with_pool(), starting, pod("web")])
    assert (plan["placed"], plan["launches"]) == ([{"pod": "default/web", "node": "a"}], [])


@pytest.mark.parametrize(
    "term", [(ZONE, "NotIn", "eu-west-1c"), ("topology.kubernetes.io/region", "In", "eu-west-1")]
)
def test_the_built_in_catalog_follows_a_pool_that_lists_no_zone_to_its_region(planned, term):
    [launch] = planned([*requiring(*term), pod("web")])["launches"]
    assert launch["zone"] == "eu-west-1a"


def daemon_pod():
    daemon_pod = running("logs-x", "a")
    daemon_pod["metadata"]["ownerReferences"] = [{"kind": "DaemonSet", "name": "logs"}]
    return daemon_pod


@pytest.mark.parametrize(
    ("given", "note"),
    [
        ([settings(mode="Shadow")], "Shadow"),
        ([running("db", "elsewhere")], "1 pod bound to Nodes not in the input"),
        ([node("a", pool="old")], "never removed: old"),
        ([node("a"), daemon_pod()], "no DaemonSet"),
        ([node("a", deletionTimestamp="2026-08-03T11:59:00Z")], "already being removed"),
        ([node("a", zone="eu-west-2b")], "nodes run in eu-west-2b"),
        ([node_pool("cheap", allowed={"karpenter.sh/capacity-type": ["spot"]})], "no spot prices"),
    ],
)
def test_what_would_make_a_plan_puzzling_gets_a_note(planned, exact, given, note):
    assert note in " ".join(planned([*with_pool(), *given], *exact)["notes"])


def test_a_whole_dump_gets_no_note(planned, exact):
    cluster = [node("a"), daemon_pod(), daemon_set("logs")]
    assert planned([*with_pool(), *cluster], *exact)["notes"] == []


def test_a_saving_that_leaves_out_node_cost_says_so(dunnage):
    assert "leave out nodeCost" in dunnage("plan", [*with_pool(nodeCost=1), node("a")]).out
    assert "nodeCost" not in dunnage("plan", [*with_pool(), node("a")]).out
