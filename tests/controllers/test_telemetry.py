"""Each invocation's log lines and metrics go to that invocation, as JSON."""

import json
import logging
import weakref

from dunnage.controllers.telemetry import Telemetry


def test_a_line_has_its_level_message_service_cluster_and_facts():
    lines = []
    telemetry = Telemetry("reconciler", "demo", lines.append)
    telemetry.warn("100% of %s", claim="default-0")
    telemetry.log("Bare")
    warning, bare = map(json.loads, lines)
    assert list(warning) == ["level", "message", "timestamp", "service", "cluster", "facts"]
    assert warning | {"timestamp": ""} == {
        "level": "WARNING",
        "message": "100% of %s",
        "timestamp": "",
        "service": "reconciler",
        "cluster": "demo",
        "facts": {"claim": "default-0"},
    }
    assert (bare["level"], "facts" in bare) == ("INFO", False)


def test_invocations_in_one_process_keep_their_lines_apart():
    first_lines, second_lines = [], []
    first = Telemetry("reconciler", "east", first_lines.append)
    second = Telemetry("watcher", "west", second_lines.append)
    for telemetry in (first, second, first):
        telemetry.log("Hello")
    assert [json.loads(line)["cluster"] for line in first_lines] == ["east", "east"]
    assert [json.loads(line)["service"] for line in second_lines] == ["watcher"]


def test_an_invocation_leaves_nothing_behind_in_the_process():
    Telemetry("reconciler", "demo", lambda _: None).log("First")
    loggers = set(logging.root.manager.loggerDict)

    def emit(_):
        pass

    Telemetry("another", "cluster", emit).log("Second")
    reference = weakref.ref(emit)
    del emit
    assert reference() is None
    assert set(logging.root.manager.loggerDict) == loggers
