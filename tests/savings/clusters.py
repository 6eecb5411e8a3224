"""Dumps of running clusters."""

from dunnage_sandbox.manifests import node_class, node_pool
from tests.config.documents import TYPE, node, running

GROUP = "eks.amazonaws.com/nodegroup"
M5 = {TYPE: ["m5.large", "m5.xlarge", "m5.2xlarge", "m5.4xlarge"]}
LARGE, XLARGE, DISK = 0.096, 0.192, 20 * 0.08 / 730  # dollars an hour


def pool(**spec):
    return [node_pool(**{"allowed": M5} | spec), node_class()]


def large_node(name, kind="m5.4xlarge", *, labels=None, **options):
    """With the room of an m5.4xlarge."""
    made = node(name, kind, **options)
    made["metadata"]["labels"] |= labels or {}
    room = {"cpu": "15890m", "memory": "56Gi", "ephemeral-storage": "17Gi", "pods": 234}
    return made | {"status": {"allocatable": room, "capacity": room | {"cpu": 16}}}


def underused(count, name="node", *, pods=None, **options):
    """Nodes that each run one pod of 1 CPU."""
    return [
        document
        for number in range(count)
        for document in (
            large_node(f"{name}-{number}", **options),
            running(f"{name}-pod-{number}", f"{name}-{number}", **pods or {}),
        )
    ]


def in_group(count, name, *, labels=None, **options):
    return underused(count, name, pool=None, labels={GROUP: name, **(labels or {})}, **options)


def reasons(report):
    return {kept["node"]: kept["why"] for kept in report["kept"]}


def option(report, word):
    (found,) = (option for option in report["options"] if word in option["change"])
    return found
