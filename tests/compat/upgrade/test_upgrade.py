"""Today's functions take over from the release in the middle of its work, and only finish it.

Each recording was written by the released code. Every count of instances is EC2's own.
"""

from pathlib import Path

import pytest

from dunnage.ledger.ledger import Ledger
from dunnage.ledger.status import read_status
from dunnage.model.claims import State
from dunnage_sandbox.cluster.reading import has_condition, labels_of, node_of
from tests.compat.upgrade.restore import restored
from tests.controllers.worlds import launch_times, peak, slots

RECORDINGS = Path(__file__).with_name("4ef345c")
# For each moment, how many instances are still to be launched, and how many to be terminated.
IN_FLIGHT = {
    "at_rest": (0, 0),
    "with_less_memory_observed": (0, 0),
    "killed_after_sending": (0, 0),
    "killed_before_sending": (1, 0),
    "reply_lost": (0, 0),
    "launched": (0, 0),
    "registered": (0, 0),
    "held_at_the_cap": (1, 1),
    "drift_awaiting_its_replacement": (0, 1),
    "drift_evicting": (0, 1),
    "empty_node_terminating": (0, 1),
    "spot_drain": (0, 1),
    "adopted": (0, 0),
    "breaker_tripped": (3, 0),
    "out_of_stock": (1, 0),
}


def taken_over(moment):
    return restored(RECORDINGS / f"{moment}.json.gz")


def test_every_recording_has_an_expected_outcome():
    assert {file.name.partition(".")[0] for file in RECORDINGS.iterdir()} == IN_FLIGHT.keys()


@pytest.mark.parametrize("moment", IN_FLIGHT)
def test_only_what_was_in_flight_is_launched_or_terminated(moment):
    world = taken_over(moment)
    before, launches = world.ec2.live(), launch_times(world)
    leaving = {c.instance_id for c in Ledger(world.table).having(State.DRAINING, State.TERMINATING)}
    leaving_nodes = {machine.name for machine in before if machine.id in leaving}
    staying = {
        pod["metadata"]["name"]
        for pod in world.cluster.pods
        if node_of(pod) and node_of(pod) not in leaving_nodes
    }

    world.run(32 * 60)  # past every deadline for joining, delivering and keeping a slot

    live = world.ec2.live()
    ended = {machine.id for machine in before if machine not in live}
    assert (len(launches), len(ended)) == IN_FLIGHT[moment]
    assert ended == leaving
    assert staying <= {pod["metadata"]["name"] for pod in world.cluster.pods}
    assert all(has_condition(pod, "Ready") for pod in world.cluster.pods)
    ledger = Ledger(world.table)
    assert {claim.instance_id for claim in ledger.having(State.READY)} == {m.id for m in live}
    assert slots(world) == len(world.cluster.nodes) == len(live)
    assert (ledger.orders, ledger.miscounted()) == ({}, {})
    assert not read_status(world.table).problems


def test_a_replacement_that_was_held_at_the_cap_stays_within_it():
    world = taken_over("held_at_the_cap")
    most = peak(world)
    assert world.run_until(lambda: len(world.ec2.machines) == 3)
    assert most == [2]


def test_a_launch_in_doubt_is_replayed_with_the_token_that_the_release_stored():
    world = taken_over("killed_before_sending")
    (order,) = Ledger(world.table).orders.values()
    assert world.run_until(lambda: world.account.fleet.requests)
    assert world.account.fleet.requests == [{**order.request, "ClientToken": order.token}]


def test_a_drain_still_waits_for_the_replacement_that_the_release_launched():
    world = taken_over("drift_awaiting_its_replacement")
    assert world.run_until(lambda: world.cluster.evictions)
    (replacement,) = (node for node in world.cluster.nodes if "release" in labels_of(node))
    assert has_condition(replacement, "Ready")


@pytest.mark.parametrize("moment", ["breaker_tripped", "out_of_stock"])
def test_what_the_release_learned_still_holds_launches_back(moment):
    world = taken_over(moment)
    world.run(30)
    assert world.cluster.pending
    assert not world.account.fleet.requests
