"""The first few hundred seeds of the soak, and that a seed replays exactly."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.simulation.faults import CALL_FAULTS, EVENT_FAULTS
from tests.simulation.persistent_faults import PERSISTENT_FAULTS
from tests.simulation.scenario import INCIDENTS, draw
from tests.simulation.soak import play, report

SEEDS = 240
AT_A_TIME = 120


@pytest.mark.parametrize("first", range(0, SEEDS, AT_A_TIME))
def test_caps_hold_and_nothing_leaks_whatever_fails(first):
    failures, totals = [], Counter()
    for seed, violation, counts, _ in map(play, range(first, first + AT_A_TIME)):
        totals += counts
        if violation:
            failures.append(report(seed, violation))
    assert not failures, "\n".join(failures)
    expected = {*CALL_FAULTS, *EVENT_FAULTS, *INCIDENTS, "large cluster", "instances", "evictions"}
    expected |= {"holds", "cordons"}
    assert expected <= set(totals)


@pytest.mark.parametrize("kind", PERSISTENT_FAULTS)
def test_launches_stay_bounded_and_pods_run_under_each_persistent_fault(kind):
    seed = next(
        seed
        for seed in range(SEEDS, 10_000)
        for fault in draw(seed).persistent_faults
        if fault.kind == kind and 20 * 60 <= fault.seconds <= 45 * 60
    )
    _, violation, _, _ = play(seed)
    assert violation is None, report(seed, violation)


def test_a_seed_replays_call_for_call_in_another_process():
    busy = next(
        scenario
        for scenario in map(draw, range(10_000))
        if len(scenario.capacity_types) > 1
        and scenario.list_seconds
        and set(CALL_FAULTS) <= set(scenario.profile.faults)
    )

    def replayed(hash_seed):
        return subprocess.run(
            [sys.executable, "-m", "tests.simulation.replay", str(busy.seed)],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"PYTHONHASHSEED": hash_seed},
            capture_output=True,
            text=True,
            check=True,
        ).stdout

    first = replayed("1")
    assert "FAULT" in first
    assert "create_fleet" in first
    assert replayed("2") == first
