"""Sets up worlds in which Dunnage has been at work."""

import io
from types import SimpleNamespace

from dunnage.kube.transport import KubeError
from dunnage.ledger.ledger import Ledger
from dunnage.model.claims import State
from dunnage.model.labels import INSTANCE_TYPE
from dunnage_sandbox import manifests


def configure(world, *others, **spec):
    pool = manifests.node_pool(allowed={INSTANCE_TYPE: ["m5.large"]}, **spec)
    world.configure([pool, manifests.node_class(), *others])


def serve(world, replicas=1, **spec):
    """Runs until each replica of `web` has a ready node, and returns the nodes' claims."""
    configure(world, **spec)
    world.cluster.apply(manifests.deployment("web", replicas, alone=True))
    world.run(130)
    ready = Ledger(world.table).having(State.READY)
    assert ready
    return ready


def cut_off_kubernetes(services):
    def refuse(*_, **__):
        raise KubeError(0, "no route to the cluster")

    services["kubernetes"] = SimpleNamespace(request=refuse)


def typing(monkeypatch, text):
    """Makes standard input a terminal at which this text is typed."""
    terminal = io.StringIO(text)
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", terminal)
