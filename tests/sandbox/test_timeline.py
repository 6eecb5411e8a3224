"""Tasks take turns on the virtual clock, and can be killed."""

import pytest

from dunnage_sandbox.timeline import Killed, Timeline


def test_tasks_take_turns_in_the_order_of_their_sleeps():
    clock, seen = Timeline(), []

    def ticker(name, period):
        for _ in range(2):
            clock.sleep(period)
            seen.append((clock.elapsed, name))

    clock.spawn(lambda: ticker("slow", 3))
    clock.spawn(lambda: ticker("quick", 2))
    clock.sleep(3600)

    assert seen == [(2, "quick"), (3, "slow"), (4, "quick"), (6, "slow")]
    assert (clock.now() - clock.start).total_seconds() == 3600


def test_a_killed_task_cannot_sleep_its_way_through_a_clean_up():
    clock, seen = Timeline(), []

    def body():
        with pytest.raises(Killed):
            clock.sleep(60)
        with pytest.raises(Killed):
            clock.sleep(1)
        seen.append(clock.elapsed)

    clock.after(10, clock.spawn(body).kill)
    clock.sleep(120)

    assert seen == [10]


def test_running_stops_at_the_action_that_meets_the_condition():
    clock, seen = Timeline(), []
    for seconds in (5, 7):
        clock.after(seconds, lambda: seen.append(clock.elapsed))

    assert clock.run_until(lambda: seen, within=60)
    assert clock.elapsed == 5
    assert not clock.run_until(lambda: len(seen) == 3, within=60)
    assert clock.elapsed == 65
