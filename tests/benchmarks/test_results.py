import json
from dataclasses import asdict, replace

from benchmarks.results import Case, Result, Side, failures, result_from, summary
from benchmarks.settling import Settled


def result(size, baseline, ours, stranded=0):
    sides = (
        Side(1.0, 1, 0, Settled(baseline, 1, 1, 0)),
        Side(1.0, 1, 0, Settled(ours, 1, 1, stranded)),
    )
    return Result(Case("web", size, "open", 0), size, 1.0, *sides)


def test_the_mean_is_geometric_and_leaves_out_tiny_workloads_but_the_worst_case_does_not():
    mean, worst, excess = summary([result(20, 2, 3), result(200, 8, 2), result(2000, 2, 2)])
    assert "settled cost -50.0%" in mean
    assert "+50.0%, web at 20" in worst
    assert "at most +200.0% on its first plan" in excess


def test_a_side_that_was_only_planned_is_named_and_counts_at_its_planned_cost():
    partly = replace(result(200, 8, 2), baseline=Side(4.0, 1, 0))
    lines = list(summary([partly]))
    assert "-50.0%" in lines[0]
    assert "open: first-fit's cost is only as planned in 1 of 1 cases" in lines


def test_a_saved_result_is_read_back_whole():
    saved = result(20, 2, 3)
    assert result_from(json.loads(json.dumps(asdict(saved)))) == saved


def test_a_stranded_pod_or_a_cost_below_the_bound_fails_the_run():
    found = list(failures([result(20, 2, 2), result(20, 2, 2, stranded=3), result(20, 0.5, 2)]))
    assert [text.split(":")[0] for text in found] == [
        "Dunnage left 3 pods without a node",
        "first-fit costs less than the bound",
    ]
