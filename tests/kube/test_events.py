"""Tests that events are sent once, in order of importance, and within bounds."""

import pytest

from dunnage.kube.events import MAX_WRITES, REPEAT_AFTER, Events, Note
from tests.builders import node, pod, pods
from tests.kube.builders import Server


def publish(server, *notes):
    """Publishes notes as a new invocation would, and returns all the events on the server."""
    Events(server, server.clock).publish(notes)
    return list(server.store["events"].values())


def capped(subject, message="pool default holds 6 of 6 nodes"):
    return Note(subject, "CapReached", message, warning=True)


def test_an_event_names_its_subject_as_kubectl_describe_expects():
    about_node, about_pod = publish(Server(), capped(node()), capped(pod(namespace="shop")))
    assert about_pod["metadata"]["namespace"] == about_pod["involvedObject"]["namespace"] == "shop"
    assert about_pod["involvedObject"]["uid"] == "uid-web-0"
    assert (about_node["involvedObject"]["kind"], about_node["type"]) == ("Node", "Warning")


def test_the_same_news_is_told_once_a_half_hour_though_its_figures_change():
    server = Server()
    publish(server, capped(pod()))
    assert len(publish(server, capped(pod(), "pool default holds 7 of 7 nodes"))) == 1
    assert len(publish(server, capped(pod(), "zone a is full"))) == 2
    server.clock.sleep(REPEAT_AFTER.total_seconds())
    assert len(publish(server, capped(pod()))) == 3


def test_a_flood_is_spread_over_passes_and_then_costs_no_writes():
    server, notes = Server(), list(map(capped, pods(MAX_WRITES + 60)))
    assert [len(publish(server, *notes)) for _ in range(3)] == [MAX_WRITES, len(notes), len(notes)]
    assert len(server.sent("POST")) == len(notes)


def test_a_server_in_trouble_is_left_alone():
    server = Server()
    server.refuse(429)
    assert publish(server, *map(capped, pods(9))) == []
    assert len(server.requests) == 1


def test_a_slow_server_does_not_hold_up_the_pass():
    server = Server()
    server.before = lambda *_: server.clock.sleep(2)
    assert len(publish(server, *map(capped, pods(9)))) == 3


def test_a_namespace_that_is_being_deleted_stops_no_other_event():
    server = Server()
    server.refuse(403, lambda method, path, query: "/gone/" in path)
    assert len(publish(server, capped(pod(namespace="gone")), capped(pod("other")))) == 1


def test_one_off_events_go_before_a_flood_of_waiting_pods():
    one_offs = [
        Note(pod("lucky"), "Launched", "a node is on its way"),
        Note(node(), "Removing", "it is stuck", warning=True),
        Note(pod("odd"), "Refused", "the scheduler disagrees", warning=True, recurring=False),
    ]
    events = publish(Server(), *map(capped, pods(2001)), *one_offs)
    assert [event["reason"] for event in events[:3]] == ["Launched", "Removing", "Refused"]
    assert len(events) == MAX_WRITES


def passes_until_all_are_told(server, count, minutes, most):
    """Publishes a note for each of `count` pods at exact intervals. Events expire after an hour."""
    notes, told = list(map(capped, pods(count))), set()
    for number in range(1, most + 1):
        started = server.clock.elapsed
        for event in publish(server, *notes):
            told.add(event["involvedObject"]["name"])
            server.clock.after(3600, lambda event=event: server.store.remove(event))
        if len(told) == count:
            return number
        server.clock.sleep(60 * minutes - (server.clock.elapsed - started))
    return None


@pytest.mark.parametrize("minutes", [1, 5])
def test_each_of_2001_waiting_pods_has_its_event_after_the_fewest_passes_possible(minutes):
    assert passes_until_all_are_told(Server(), 2001, minutes, most=11) == 11


@pytest.mark.parametrize("minutes", [5, 6, 10])
@pytest.mark.parametrize("can_list", [True, False])
def test_pods_take_turns_though_events_expire_first_or_cannot_be_listed(
    monkeypatch, minutes, can_list
):
    monkeypatch.setattr("dunnage.kube.events.MAX_WRITES", 5)
    server = Server()
    server.refuse(500, lambda method, *_: method == "GET" and not can_list)
    assert passes_until_all_are_told(server, 100, minutes, most=80)


def test_pods_take_turns_when_a_slow_server_takes_few_events_in_a_pass():
    server = Server()
    server.before = lambda *_: server.clock.sleep(2)
    assert passes_until_all_are_told(server, 60, minutes=5, most=60)
