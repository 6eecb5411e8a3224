"""A workload that is backed off has at most one trial node at a time."""

from datetime import timedelta

from dunnage.model.backoff import FREE_ROUNDS, Backoff, Cause
from dunnage.model.claims import State
from dunnage.planning.feedback.backoff import trial_times
from tests.builders import NOW, claim, node


def test_no_trial_is_scheduled_for_a_workload_whose_last_one_is_still_on_its_way():
    backoff = Backoff(Cause.NEVER_READY, "", "", "default/web-0", rounds=FREE_ROUNDS)
    backoffs = {"web": backoff, "api": backoff}
    slow = claim(node(created_at=NOW - timedelta(minutes=20)), State.LAUNCHED, demand={"web": 1})
    assert trial_times(backoffs, [slow], waiting=backoffs).keys() == {"api"}
