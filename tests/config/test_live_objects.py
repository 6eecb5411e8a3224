"""What is kept of a live cluster's objects for a plan or a snapshot."""

from types import SimpleNamespace

from dunnage.model.labels import DELETION_COST
from dunnage_cli.inputs.live import cluster_objects


def test_a_pod_keeps_what_removals_read_and_loses_its_termination_message():
    ended = {"finishedAt": "2026-08-03T12:00:00Z"}
    pod = {
        "metadata": {"annotations": {DELETION_COST: "5", "token": "secret"}},
        "spec": {"restartPolicy": "Never"},
        "status": {"containerStatuses": [{"state": {"terminated": ended | {"message": "secret"}}}]},
    }
    transport = SimpleNamespace(request=lambda *_, **__: {"metadata": {}, "items": [pod]})

    kept = next(cluster_objects(transport))

    assert kept["metadata"] == {"annotations": {DELETION_COST: "5"}}
    assert kept["spec"] == {"restartPolicy": "Never"}
    assert kept["status"] == {"containerStatuses": [{"state": {"terminated": ended}}]}
