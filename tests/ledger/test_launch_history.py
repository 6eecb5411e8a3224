"""Shortages, breakers and observed allocatable outlive the invocation."""

from datetime import timedelta

from dunnage.ledger.launch_history import Breaker, LaunchHistory
from dunnage.model.supply import Build, Stock
from tests.builders import NOW

STOCK = Stock("m5.large", "us-east-1a", "spot")
MINUTE = timedelta(minutes=1)


def test_a_shortage_outlives_the_invocation_and_lengthens_on_repeats(table):
    now, lengths = NOW, []
    for _ in range(7):
        LaunchHistory(table).ran_short(STOCK, "InsufficientInstanceCapacity", now)
        until = LaunchHistory(table).shortages(now)[STOCK].until
        lengths.append((until - now) / MINUTE)
        now = until
    assert lengths == [3, 6, 12, 24, 24, 24, 24]
    assert LaunchHistory(table).shortages(now) == {}


def test_the_lowest_allocatable_seen_stands(table):
    build = Build("digest", "m5.large", "ami-1")
    for seen in (1400, 1350, 0, 1380):
        LaunchHistory(table).observe(build, seen, NOW)
    assert LaunchHistory(table).observed == {build: 1350}


def test_a_breaker_opens_on_the_third_failure_and_for_longer_when_its_trial_fails():
    breaker = Breaker("digest")
    for _ in range(3):
        assert breaker.open_until < NOW
        breaker = breaker.failed(NOW, "died", NOW)
    assert breaker.open_until == NOW + 5 * MINUTE
    later = NOW + 6 * MINUTE
    assert breaker.failed(later, "died", later).open_until == later + 10 * MINUTE


def test_stragglers_of_a_launch_that_worked_do_not_count():
    breaker = Breaker("digest").worked(NOW)
    assert breaker.failed(NOW, "never joined", NOW + 15 * MINUTE).failures == 0


def test_changing_the_class_closes_its_breaker(table):
    LaunchHistory(table).set_breaker("default", Breaker("old", failures=3))
    assert LaunchHistory(table).breaker("default", "old").is_tripped
    assert not LaunchHistory(table).breaker("default", "new").is_tripped
