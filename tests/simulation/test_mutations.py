"""The simulation can fail: take out one safeguard, and some seed that passed no longer does."""

from dataclasses import replace
from itertools import count

import pytest

from dunnage.controllers import situation
from dunnage.controllers.launch import send
from dunnage.controllers.lifecycle import failures, instance_sync
from dunnage.ledger import counters, nodes, orders
from dunnage.ledger.table import Condition
from dunnage.model.backoff import Backoff
from tests.simulation.persistent_faults import PersistentFault
from tests.simulation.run import Run
from tests.simulation.scenario import FULL, LONGEST_LAG, FaultProfile, Scenario, Workload, draw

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


def no_slots_kept_for_the_surge(patch):
    patch.setattr("dunnage.model.situation.free_surge", lambda *_: 0)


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
    no_slots_kept_for_the_surge: (profile("lost reply"), ("surge",)),
}


@pytest.mark.parametrize("mutate", CASES, ids=lambda mutate: mutate.__name__)
def test_the_simulation_catches_a_missing_safeguard(mutate):
    fault_profile, rules = CASES[mutate]
    with pytest.MonkeyPatch.context() as patch:
        mutate(patch)
        for seed in range(MOST_SEEDS):
            scenario = replace(
                draw(seed, FULL), profile=fault_profile, persistent_faults=(), list_seconds=None
            )
            violation = Run(scenario).inject_faults()
            if violation and violation.rule in rules:
                break
        else:
            pytest.fail(f"none of {MOST_SEEDS} seeds noticed")
    assert Run(scenario).play() is None


def no_backoff(patch):
    patch.setattr(Backoff, "is_in_force", False)


def no_blame(patch):
    patch.setattr(failures, "suspects_after_failure", lambda *_, **__: ())


def no_memory_of_rebalances(patch):
    offerings_at_risk = situation.offerings_at_risk
    patch.setattr(situation, "offerings_at_risk", lambda *given: type(offerings_at_risk(*given))())


def under(fault, pods, capacity_type="on-demand"):
    """Returns a scenario of steady demand, in which nothing goes wrong but this fault."""
    return Scenario(
        seed=0,
        profile=profile(lag=0),
        capacity_types={"solo": (capacity_type,)},
        limits={"": {}, "solo": {}},
        workloads=(Workload("solo-app", "solo", pods, cpu=1, starts_at=0),),
        fault_seconds=0,
        incidents=(),
        expire_after="Never",
        addresses=0,
        has_watcher=False,
        winds_down=False,
        persistent_faults=(fault,),
        list_seconds=None,
    )


FEEDBACK_CASES = {
    no_backoff: (under(PersistentFault("taint", 0, 2400), 5), "too many launches"),
    no_blame: (under(PersistentFault("never joins", 0, 2400, "m6a.*"), 1), "pod left waiting"),
    no_memory_of_rebalances: (
        under(PersistentFault("rebalance notices", 0, 2400), 1, "spot"),
        "too many launches",
    ),
}


@pytest.mark.parametrize("mutate", FEEDBACK_CASES, ids=lambda mutate: mutate.__name__)
def test_the_simulation_catches_missing_feedback(mutate):
    scenario, rule = FEEDBACK_CASES[mutate]
    with pytest.MonkeyPatch.context() as patch:
        mutate(patch)
        violation = Run(scenario).play()
    assert violation is not None
    assert violation.rule == rule
    assert Run(scenario).play() is None
