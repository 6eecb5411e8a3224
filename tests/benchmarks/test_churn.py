"""The churn benchmark's own measuring."""

import pytest

from benchmarks.churn.__main__ import bound
from benchmarks.churn.baseline import first_fit_planning
from benchmarks.churn.replay import Replay
from benchmarks.churn.traces import HOUR, Task, Trace, openb
from benchmarks.workloads import container, pod
from dunnage.model.pools import Consolidation


def test_a_job_is_billed_from_boot_to_removal_and_costs_more_than_the_bound():
    trace = Trace(0, (Task(pod("job", {}, container("job", 1000, 1024)), 0, 600),))
    replay = Replay("32-vcpu", Consolidation.WHEN_UNDERUTILIZED)
    outcome = replay.play(trace)
    (machine,), (bill,), (wait,) = replay.world.ec2.machines.values(), outcome.bills, outcome.waits
    assert 40 < wait < 70
    assert 600 + 60 < bill.end - bill.start < 600 + 240
    assert bill.hourly_cost == pytest.approx(machine.price + 20 * 0.08 / 730)
    assert 0 < bound(trace, "32-vcpu", 0, HOUR) < outcome.cost


def test_the_busiest_two_days_of_openb_include_the_pods_already_running(shared_data):
    tasks = openb(0).tasks
    assert sum(task.arrives > 0 for task in tasks) > 1100
    assert sum(task.arrives == 0 and task.is_service for task in tasks) == 43
    assert max(task.arrives + task.lasts for task in tasks) == 48 * HOUR


def test_the_baseline_puts_first_fit_in_the_planners_place():
    """First-fit puts both jobs on one large node, where Dunnage buys two smaller ones for less."""
    jobs = [pod(name, {}, container(name, cpu, 1024)) for name, cpu in (("a", 15000), ("b", 1500))]
    trace = Trace(0, tuple(Task(job, 0, 60) for job in jobs))
    with first_fit_planning():
        assert len(Replay("32-vcpu", Consolidation.WHEN_EMPTY).play(trace).bills) == 1
    assert len(Replay("32-vcpu", Consolidation.WHEN_EMPTY).play(trace).bills) == 2
