"""What the report says of clusters that are read from files."""

import pytest

from dunnage_sandbox.manifests import daemon_set, deployment, pod_budget, settings
from tests.config.documents import ARCH, TRAIT, TYPE, node, running, with_pool
from tests.savings.clusters import (
    DISK,
    LARGE,
    XLARGE,
    in_group,
    large_node,
    option,
    pool,
    reasons,
    underused,
)

ONE_NODE = 4 * XLARGE + DISK
AT_ONCE = {"budgets": [{"nodes": "100%"}]}


def test_thirty_nodes_with_one_pod_each_come_down_to_under_two_dollars(saved):
    general = {TRAIT + "category": ["c", "m", "r"], ARCH: ["amd64"]}
    report = saved([*with_pool(allowed=general), *underused(30)])

    now, steady = report["now"], report["steady"]
    assert (now["nodes"], now["hourlyCost"]) == (30, pytest.approx(30 * ONE_NODE))
    assert 30 * 0.038 < steady["hourlyCost"] < 1.90
    assert len(report["removed"]) <= steady["evictions"] <= 36
    assert steady["finished"]
    assert [(p["name"], p["steady"]["hourlyCost"]) for p in report["pools"]] == [
        ("default", steady["hourlyCost"])
    ]
    last = {"evictions": steady["evictions"], "hourlyCost": steady["hourlyCost"]}
    assert report["steps"][-1] == last


@pytest.mark.parametrize(("given", "is_assumed"), [([], True), ([settings()], False)])
def test_guided_placement_is_assumed_only_if_the_input_has_no_settings(saved, given, is_assumed):
    report = saved([*with_pool(), *underused(30), *given])
    assert any("assumes `placement: Guided`" in note for note in report["notes"]) == is_assumed
    assert (report["steady"]["evictions"] <= 36) == is_assumed


def test_a_pod_that_moves_twice_counts_as_two_evictions(saved, exact):
    paced, at_once = (
        saved([*pool(allowed={TYPE: ["c5.xlarge", "m5.4xlarge"]}, **spec), *underused(3)], *exact)
        for spec in ({}, {"disruption": AT_ONCE})
    )
    assert (paced["steady"]["movedPods"], at_once["steady"]["evictions"]) == (3, 3)
    assert paced["steady"]["evictions"] > 3


def test_a_large_cluster_is_moved_in_bulk_but_not_past_what_protects_a_node(saved, exact):
    pinned = {"nodeSelector": {"team": "a"}, "cpu": "15500m"}
    held = [
        *underused(1, "safe", pods={"protected": True, "cpu": "15500m"}),
        *underused(1, "tied", labels={"team": "a"}, pods=pinned),
        *underused(1, "shut", pods={"cpu": "15500m"}),
        pod_budget("shut-pod-0", maxUnavailable=0),
    ]
    report = saved([*pool(), *underused(105), *held, large_node("idle")], *exact)

    assert "do-not-disrupt" in reasons(report)["safe-0"]
    assert "nowhere to go" in reasons(report)["tied-0"]
    assert "PodDisruptionBudget" in reasons(report)["shut-0"]
    assert {"node": "idle", "reason": "Empty"} in report["removed"]
    assert 9.5 * ONE_NODE < report["steady"]["hourlyCost"] < 11 * ONE_NODE


def test_timers_and_scheduled_budgets_only_delay_the_saving(saved):
    office_hours = {"nodes": "0", "schedule": "0 9 * * mon-fri", "duration": "8h"}
    slow = pool(disruption={"consolidateAfter": "12h", "budgets": [office_hours]})
    new = underused(1, creationTimestamp="2026-08-03T11:40:00Z")
    assert saved([*slow, *new])["steady"]["hourlyCost"] == pytest.approx(LARGE + DISK, abs=1e-5)


def bare(documents):
    del documents[1]["metadata"]["ownerReferences"]
    return documents


ALWAYS = {"nodes": "0", "schedule": "@daily", "duration": "24h"}
ANNOTATED = {"karpenter.sh/do-not-disrupt": "true"}


@pytest.mark.parametrize(
    ("given", "why", "change"),
    [
        (
            [*pool(), *underused(1, pods={"protected": True})],
            "pod default/node-pod-0 is annotated",
            "do-not-disrupt off 1 pod",
        ),
        ([*pool(), *underused(1, annotations=ANNOTATED)], "node is annotated", "off 1 node"),
        ([*pool(), *bare(underused(1))], "no controller", "give a controller"),
        (
            [*pool(), *underused(1), pod_budget("node-pod-0", maxUnavailable=0)],
            "PodDisruptionBudget default/node-pod-0",
            "allow one eviction",
        ),
        (
            [*pool(disruption={"consolidationPolicy": "WhenEmpty"}), *underused(1)],
            "removes only empty nodes",
            "let pool default consolidate",
        ),
        (
            [*pool(disruption={"budgets": [ALWAYS]}), *underused(1)],
            "allows no disruption",
            "let pool default consolidate",
        ),
        (
            [*pool(), *underused(1, pods={"restartPolicy": "Never", "cpu": "1900m"})],
            "only jobs",
            "jobs",
        ),
    ],
)
def test_a_kept_node_is_named_and_lifting_its_blocker_is_priced(saved, exact, given, why, change):
    report = saved(given, *exact)
    assert why in reasons(report)["node-0"]
    assert report["steady"]["hourlyCost"] == report["now"]["hourlyCost"]
    assert option(report, change)["hourlyCost"] == pytest.approx(LARGE + DISK, abs=1e-5)


def test_spot_arm64_and_more_types_are_priced_as_if_the_pool_allowed_them(saved):
    report = saved([*pool(), *underused(1)])
    assert {option["change"]: option["hourlyCost"] for option in report["options"]} == {
        "allow spot in pool default": pytest.approx(0.4 * LARGE + DISK, abs=1e-5),
        "allow arm64 in pool default": pytest.approx(0.068 + DISK, abs=1e-5),
        "allow more instance types in pool default": pytest.approx(0.0765 + DISK, abs=1e-5),
    }


def test_a_change_that_the_pods_rule_out_is_no_option(saved):
    tied = underused(1, labels={ARCH: "amd64"}, pods={"nodeSelector": {ARCH: "amd64"}})
    assert not any("arm64" in option["change"] for option in saved([*pool(), *tied])["options"])


@pytest.mark.parametrize(
    "unknown",
    [
        {"kind": "zz9.4xlarge"},
        {"labels": {"karpenter.sh/capacity-type": "spot"}},
        {"labels": {"kubernetes.io/os": "windows"}},
        {"kind": "zz9.4xlarge", "pool": None},
    ],
)
def test_a_node_without_a_price_is_never_counted_as_free(saved, dunnage, exact, unknown):
    given = [*pool(), *underused(1), large_node("odd", **unknown)]
    report = saved(given, *exact)

    assert "no price" in reasons(report)["odd"]
    for side in (report["now"], report["steady"]):
        assert (side["nodes"], side["unpricedNodes"]) == (2, 1)
    # Its spare room would have held the other node's pod for nothing.
    assert report["steady"]["hourlyCost"] == pytest.approx(LARGE + DISK, abs=1e-5)
    assert all(option["hourlyCost"] > 0.05 for option in report["options"])
    assert "$72+" in dunnage("savings", given, *exact).out


def test_with_no_pool_one_is_assumed_for_each_node_group(saved):
    taint = {"key": "team", "value": "ml", "effect": "NoSchedule"}
    tied = {"nodeSelector": {"team": "ml"}, "tolerations": [{"operator": "Exists"}]}
    report = saved(
        [
            *in_group(2, "web"),
            *in_group(1, "batch", labels={"eks.amazonaws.com/capacityType": "SPOT"}),
            *in_group(1, "ml", labels={"team": "ml"}, spec={"taints": [taint]}, pods=tied),
        ]
    )

    pools = {pool["name"]: pool for pool in report["pools"]}
    assert pools["nodegroup/batch"]["now"]["hourlyCost"] == pytest.approx(1.6 * XLARGE + DISK, 1e-4)
    assert report["kept"] == []
    # No on-demand pod has been moved to spot for being cheaper there.
    assert pools["nodegroup/batch"]["steady"]["instanceTypes"] == {"c6a.large": 1}
    assert pools["nodegroup/ml"]["steady"]["nodes"] == 1
    assert report["steady"]["hourlyCost"] < 0.3
    assert "no NodePool, so one is assumed" in report["notes"][0]


def test_pools_that_have_no_node_yet_take_over_from_the_node_groups(saved):
    old = in_group(1, "web", creationTimestamp="2020-01-01T00:00:00Z")
    report = saved([*pool(), *old])
    assert report["removed"] == [{"node": "web-0", "reason": "Underutilized"}]
    assert report["steady"]["instanceTypes"] == {"m5.large": 1}


def test_beside_a_pools_nodes_a_node_group_stays_and_taking_it_over_is_an_option(saved, exact):
    full = [node("a"), running("db", "a", cpu="3900m")]
    group = in_group(1, "system", spec={"taints": [{"key": "a", "effect": "NoSchedule"}]})
    report = saved([*pool(), *full, *group], *exact)

    assert report["now"]["hourlyCost"] == pytest.approx(XLARGE + DISK + ONE_NODE, abs=1e-5)
    assert "nodegroup/system" in reasons(report)["system-0"]
    taken_over = option(report, "take over nodegroup/system")["hourlyCost"]
    assert taken_over == pytest.approx(XLARGE + LARGE + 2 * DISK, abs=1e-5)


def test_an_unused_commitment_is_a_cost_now_and_in_the_steady_state(saved, exact):
    r5 = [{"key": TYPE, "operator": "In", "values": ["r5.large"]}]
    plan = {"name": "idle", "requirements": r5, "hourly": 2.0, "discount": "30%"}
    report = saved([*pool(), settings(commitments=[plan]), *underused(1)], *exact)

    assert report["now"]["hourlyCost"] == pytest.approx(2 + ONE_NODE, abs=1e-5)
    assert report["steady"]["hourlyCost"] == pytest.approx(2 + LARGE + DISK, abs=1e-5)
    assert report["steady"]["unusedCommitments"] == 2
    assert option(report, "more instance types")["hourlyCost"] == pytest.approx(2 + DISK, abs=1e-5)
    assert "1 commitment" in report["prices"]


def test_node_cost_is_part_of_the_bill(saved, exact):
    report = saved([*pool(nodeCost=1), *underused(1)], *exact)
    assert report["steady"]["hourlyCost"] == pytest.approx(1 + LARGE + DISK, abs=1e-5)


def test_pending_pods_are_bought_for_within_the_caps(saved, exact):
    report = saved([*pool(limits={"nodes": 2}), deployment("web", 3, alone=True)], *exact)
    assert (report["now"]["nodes"], report["steady"]["nodes"]) == (0, 2)
    assert "no node for 1 pod" in " ".join(report["notes"])


def test_new_nodes_keep_room_for_daemons_of_which_a_dump_has_only_the_pods(saved, exact):
    agent = running("agent-x7k2p", "node-0")
    agent["metadata"]["ownerReferences"] = [{"kind": "DaemonSet", "name": "agent"}]
    for daemons in ([agent], [agent, daemon_set("agent", cpu="1")]):
        report = saved([*pool(), *underused(1), *daemons], *exact)
        assert (report["steady"]["instanceTypes"], report["steady"]["evictions"]) == (
            {"m5.xlarge": 1},
            1,
        )


def test_the_report_says_which_prices_it_used(saved, exact):
    assert "built-in prices of us-east-1 in 2026-07" in saved(pool())["prices"]
    assert "list prices of us-east-1" in saved(pool(), *exact)["prices"]
    abroad = saved([*pool(), *underused(1, zone="eu-west-1a")])
    assert "in eu-west-1, whose prices differ" in " ".join(abroad["notes"])


@pytest.mark.parametrize(
    ("given", "options", "cause"),
    [
        (None, [], "give -f"),
        ([settings()], [], "no nodes or pods"),
        (pool(), ["--stack", "other"], "do not go with -f"),
        (pool(weight="x"), [], "weight"),
    ],
)
def test_bad_input_prints_no_report(dunnage, given, options, cause):
    result = dunnage("savings", given, *options, "-o", "html", status=2)
    assert result.out == ""
    assert cause in " ".join(result.err.split())
