"""Tests that independent lists and events are sent side by side, and nothing else is."""

import threading
from types import SimpleNamespace

from dunnage.handlers.live import ThreadedWorkers
from dunnage.kube.events import MAX_TIME, Events, Note
from dunnage.kube.reader import Reader
from dunnage_sandbox.workers import TimelineWorkers
from tests.kube.builders import Server, node, running


def slow_server(nodes):
    """Returns a server with a pod on each node, whose every request takes a second."""
    server = Server(*(node(f"n{i}") for i in range(nodes)))
    server.put(*(running(f"web-{i}", node=f"n{i}") for i in range(nodes)))
    cluster = server.read()
    server.before = lambda *_: server.clock.sleep(1)
    return server, cluster


def seconds_taken(server, work):
    start, ends = server.clock.elapsed, []

    def run():
        work(TimelineWorkers(server.clock))
        ends.append(server.clock.elapsed)

    server.clock.spawn(run)
    server.clock.sleep(100)
    return ends[0] - start


def test_a_full_reading_of_short_lists_takes_two_rounds_of_requests():
    server, _ = slow_server(3)
    assert seconds_taken(server, lambda workers: Reader(server, workers=workers).cluster(())) == 2


def test_the_pods_of_a_dozen_open_nodes_take_one_round_of_requests():
    server, cluster = slow_server(12)

    def read(workers):
        names = [host.name for host in cluster.nodes]
        partial = Reader(server, workers=workers).partial_cluster(cluster.nodes, names)
        assert set(partial.pods) == set(cluster.pods)

    assert seconds_taken(server, read) == 2


def test_events_are_sent_several_at_a_time():
    server, cluster = slow_server(24)
    notes = [Note(host, "Removing", "why") for host in cluster.nodes]
    seconds = seconds_taken(
        server, lambda workers: Events(server, server.clock, workers).publish(notes)
    )
    assert len(server.store["events"]) == 24
    assert seconds < MAX_TIME.total_seconds()


def test_the_time_is_checked_only_on_the_callers_thread():
    server, lock, checkers, senders = (
        Server(running("a"), running("b")),
        threading.Lock(),
        set(),
        set(),
    )
    server.api.page_size = 1

    def request(*arguments, **options):
        with lock:
            senders.add(threading.current_thread())
            return server.request(*arguments, **options)

    def check_time():
        checkers.add(threading.current_thread())

    reader = Reader(SimpleNamespace(request=request), check_time, ThreadedWorkers())
    assert len(reader.cluster(()).pods) == 2
    assert checkers == {threading.current_thread()} < senders
