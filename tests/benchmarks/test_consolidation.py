"""The consolidation benchmark's own measuring."""

import pytest

from benchmarks.consolidation.rounds import Consolidating, Round
from benchmarks.workloads import container, pod


def test_a_round_reports_what_ec2_and_the_cluster_show():
    sizes = {"large": 28_000, "small": 1000}
    run = Consolidating(
        [pod(name, {}, container(name, cpu, 1024)) for name, cpu in sizes.items()], "32-vcpu"
    )
    run.world.cluster.delete("Deployment", "bench/large")
    before = run.hourly_cost
    only = next(run.rounds(1))
    assert (only.moves, only.evictions, only.has_kept_its_promise) == (1, 1, True)
    assert only.saved == pytest.approx(before - run.hourly_cost)
    assert only.saved > 1


def test_a_round_that_saves_less_than_it_promised_has_failed():
    assert not Round(moves=2, promised=1.0, saved=0.9, evictions=5).has_kept_its_promise
