"""The simulation can fail: take out one safeguard, and some seed that passed no longer does."""

from dataclasses import replace
from itertools import count

import pytest

from dunnage.controllers.launch import send
from dunnage.controllers.lifecycle import instance_sync
from dunnage.ledger import counters, nodes, orders
from dunnage.ledger.table import Condition
from tests.simulation.run import Run
from tests.simulation.scenario import LONGEST_LAG, FaultProfile, draw

ALWAYS = Condition("attribute_exists(#id) OR attribute_not_exists(#id)")
MOST_SEEDS = 300
OVERSHOT = ("cap", "bought twice")


def no_counter_condition(patch):
    patch.setattr(counters, "leaves_room", lambda *_: ALWAYS)


def no_stored_token(patch):
    tokens = map(str, count())
    patch.setattr(send, "replayed", lambda order: order.request | {"ClientToken": next(tokens)})


def no_attempt_check(patch):
    patch.setattr(orders, "unchanged", lambda _: ALWAYS)


def no_instance_item(patch):
    # The item is still written, for events to find their rows by, but it excludes nothing.
    binding = nodes.binding
    patch.setattr(nodes, "binding", lambda claim: replace(binding(claim), when=None))


def no_proof_before_release(patch):
    patch.setattr(instance_sync, "proven_unfilled", lambda *_: True)


def profile(*faults, write_chance=0.0, lag=LONGEST_LAG, has_lease=True):
    """Returns only the faults that a safeguard is there for, so that few seeds are needed."""
    return FaultProfile(
        faults, 0.8, write_chance, latency=0.3, lag=lag, never_join_share=0, has_lease=has_lease
    )


# With the lease in force, it stops a stale invocation before two of the safeguards need to.
STALE = profile("stall before", write_chance=0.2, lag=0, has_lease=False)
CASES = {
    no_counter_condition: (STALE, ("cap",)),
    no_stored_token: (profile("lost reply"), OVERSHOT),
    no_attempt_check: (profile("stall after", "stall after", "throttle", "kill after"), OVERSHOT),
    no_instance_item: (STALE, ("two rows",)),
    no_proof_before_release: (profile("kill after"), OVERSHOT),
}


@pytest.mark.parametrize("mutate", CASES, ids=lambda mutate: mutate.__name__)
def test_the_simulation_catches_a_missing_safeguard(mutate):
    fault_profile, rules = CASES[mutate]
    with pytest.MonkeyPatch.context() as patch:
        mutate(patch)
        for seed in range(MOST_SEEDS):
            scenario = replace(draw(seed), profile=fault_profile, persistent_faults=())
            violation = Run(scenario).inject_faults()
            if violation and violation.rule in rules:
                break
        else:
            pytest.fail(f"none of {MOST_SEEDS} seeds noticed")
    assert Run(scenario).play() is None
