from dunnage.kube.events import MAX_WRITES, REPEAT_AFTER, Events, Note
from tests.builders import node, pod, pods
from tests.kube.builders import Server


def publish(server, *notes):
    """Each call stands for a new invocation, which remembers nothing."""
    Events(server, server.clock).publish(notes)
    return list(server.store["events"].values())


def capped(subject, message="pool default holds 6 of 6 nodes"):
    return Note(subject, "CapReached", message, warning=True)


def test_an_event_names_its_subject_as_kubectl_describe_expects():
    about_pod, about_node = publish(Server(), capped(pod(namespace="shop")), capped(node()))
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
