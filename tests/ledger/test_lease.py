"""One invocation holds the lease at a time, and no wake-up is lost."""

import pytest

from dunnage.ledger.lease import Lease, LeaseLostError
from dunnage_sandbox.timeline import Timeline


@pytest.fixture
def clock():
    return Timeline()


@pytest.fixture
def holder(table, clock):
    lease = Lease(table, clock, "holder")
    assert lease.acquire()
    return lease


def test_whoever_finds_it_taken_is_owed_one_more_pass(table, clock, holder):
    assert not Lease(table, clock, "second").acquire()
    assert not Lease(table, clock, "third").acquire()
    assert not holder.release()
    assert holder.release()
    assert Lease(table, clock, "fourth").acquire()


def test_a_holder_that_keeps_working_keeps_it(table, clock, holder):
    for _ in range(5):
        clock.sleep(60)
        holder.keep()
    assert not Lease(table, clock, "other").acquire()


def test_a_stalled_holder_learns_that_it_has_passed_on(table, clock, holder):
    clock.sleep(91)
    successor = Lease(table, clock, "other")
    assert successor.acquire()
    assert successor.fence > holder.fence
    with pytest.raises(LeaseLostError):
        holder.keep()
    with pytest.raises(LeaseLostError):
        holder.release()
    assert successor.release()
