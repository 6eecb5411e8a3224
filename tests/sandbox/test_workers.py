"""Tests the pool of concurrent calls, on the timeline and on threads."""

from functools import partial
from threading import Barrier

import pytest

from dunnage.handlers.live import ThreadedWorkers
from dunnage.model.workers import SERIAL, CallPool, run_all
from dunnage_sandbox.timeline import Killed, Timeline
from dunnage_sandbox.workers import TimelineWorkers


def slow(clock, seconds, ended):
    clock.sleep(seconds)
    ended.append(seconds)
    return seconds


@pytest.mark.parametrize("workers", [SERIAL, ThreadedWorkers(), TimelineWorkers(Timeline())])
def test_each_call_gives_its_result_or_its_exception_in_order(workers):
    first, second, third = run_all(workers, [lambda: 1, lambda: 1 / 0, lambda: 3])
    assert (first.result(), third.result()) == (1, 3)
    assert isinstance(second.exception(), ZeroDivisionError)


def test_threads_make_calls_at_the_same_time():
    barrier = Barrier(8, timeout=30)
    futures = run_all(ThreadedWorkers(), [barrier.wait] * 8)
    assert sorted(future.result() for future in futures) == list(range(8))


def test_no_more_calls_than_the_limit_are_under_way():
    clock, ended = Timeline(), []
    calls = [partial(slow, clock, seconds, ended) for seconds in (9, 2, 3, 4)]
    futures = run_all(TimelineWorkers(clock), calls, limit=2)
    assert [future.result() for future in futures] == [9, 2, 3, 4]
    assert (ended[:2], clock.elapsed) == ([2, 3], 9)


def test_leaving_a_pool_waits_for_started_calls_and_drops_the_rest():
    clock, ended = Timeline(), []
    with CallPool(TimelineWorkers(clock), limit=2) as pool:
        for seconds in (1, 20, 3):
            pool.submit(seconds, partial(slow, clock, seconds, ended))
        assert [key for key, _ in pool.finished()] == [1]
    assert ended == [1, 20]


@pytest.mark.parametrize("killer", ["the timeline", "a worker", "a gate"])
def test_a_killed_process_takes_its_workers_with_it(killer):
    clock, ended = Timeline(), []

    def fatal():
        clock.sleep(2)
        if killer == "a worker":
            process.kill()
        if killer == "a gate":
            raise Killed
        clock.sleep(9)

    def body():
        calls = [partial(slow, clock, 1, ended), fatal, partial(slow, clock, 5, ended)]
        try:
            run_all(TimelineWorkers(clock, process), calls)
        except Killed:
            ended.append(f"killed at {clock.elapsed:.0f}")

    process = clock.spawn(body)
    if killer == "the timeline":
        clock.after(2, process.kill)
    clock.sleep(60)
    assert ended == [1, "killed at 2"]
    assert not process.workers
