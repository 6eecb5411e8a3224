"""The simulation can fail: take out one safeguard, and some seed that passed no longer does."""

from dataclasses import replace
from itertools import count, islice

import pytest

from dunnage.controllers import sending, settling
from dunnage.ledger import counters, nodes, orders
from dunnage.ledger.table import Condition
from tests.simulation.run import Run
from tests.simulation.scenario import draw

ALWAYS = Condition("attribute_exists(#id) OR attribute_not_exists(#id)")
MOST_SEEDS = 300
OVERSHOT = ("cap", "bought twice")


def no_counter_condition(patch):
    patch.setattr(counters, "leaves_room", lambda *_: ALWAYS)


def no_stored_token(patch):
    tokens = map(str, count())
    patch.setattr(sending, "replayed", lambda order: order.request | {"ClientToken": next(tokens)})


def no_attempt_check(patch):
    patch.setattr(orders, "unchanged", lambda _: ALWAYS)


def no_instance_item(patch):
    # The item is still written, for events to find their rows by, but it excludes nothing.
    binding = nodes.binding
    patch.setattr(nodes, "binding", lambda claim: replace(binding(claim), when=None))


def no_proof_before_release(patch):
    patch.setattr(settling, "proven_unfilled", lambda *_: True)


def has(*faults):
    return lambda weather: weather.lag > 100 and set(faults) <= set(weather.faults)


def has_no_lease(weather):
    """With the lease in force, it stops a stale invocation before these safeguards need to."""
    return not weather.has_lease and any("stall" in fault for fault in weather.faults)


@pytest.mark.parametrize(
    ("mutate", "is_promising", "rules"),
    [
        (no_counter_condition, has_no_lease, ("cap",)),
        (no_stored_token, has("lost reply"), OVERSHOT),
        (no_attempt_check, has("stall after", "throttle"), OVERSHOT),
        (no_instance_item, has_no_lease, ("two rows",)),
        (no_proof_before_release, has("kill after"), OVERSHOT),
    ],
    ids=lambda value: value.__name__ if getattr(value, "__name__", "").startswith("no_") else "",
)
def test_the_simulation_catches_a_missing_safeguard(mutate, is_promising, rules):
    scenarios = (one for one in map(draw, count()) if is_promising(one.weather))
    with pytest.MonkeyPatch.context() as patch:
        mutate(patch)
        for scenario in islice(scenarios, MOST_SEEDS):
            violation = Run(scenario).play()
            if violation and violation.rule in rules:
                break
        else:
            pytest.fail(f"none of {MOST_SEEDS} seeds noticed")
    assert Run(scenario).play() is None
