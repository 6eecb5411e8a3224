"""Builds raw Kubernetes objects, and an API server that holds them exactly as given."""

import json

from dunnage.kube.decoding import ProjectedQuery
from dunnage.kube.manifests import cluster_from
from dunnage.kube.reader import Reader
from dunnage.kube.transport import KubeError
from dunnage_sandbox.cluster.simulated import SimulatedCluster
from dunnage_sandbox.timeline import Timeline

UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
READY = {"type": "Ready", "status": "True"}


def thing(kind, name, meta=None, **parts):
    return {"kind": kind, "metadata": {"name": name} | (meta or {}), **parts}


def container(cpu=None, name="main", **fields):
    resources = {"requests": {"cpu": cpu}} if cpu else {}
    return {"name": name, "image": "app", "resources": resources} | fields


def pod(name="web", meta=None, status=None, **spec):
    meta = {"namespace": "default"} | (meta or {})
    return thing(
        "Pod", name, meta, spec={"containers": [container("1")]} | spec, status=status or {}
    )


def pending(name="web", meta=None, **spec):
    return pod(name, meta, {"phase": "Pending", "conditions": [UNSCHEDULABLE]}, **spec)


def running(name="web", meta=None, node="node-1", **spec):
    return pod(name, meta, {"phase": "Running", "conditions": [READY]}, nodeName=node, **spec)


def node(name="node-1", meta=None, status=None, **spec):
    usual = {"allocatable": {"cpu": "4", "pods": "29"}, "conditions": [READY]}
    return thing("Node", name, meta, spec=spec, status=usual | (status or {}))


def workload(kind, name="web", template=None, meta=None, **spec):
    pods = {"metadata": {"labels": {"app": name}}, "spec": pod(**template or {})["spec"]}
    spec |= {"template": pods, "selector": {"matchLabels": {"app": name}}}
    return thing(kind, name, {"namespace": "default"} | (meta or {}), spec=spec)


def owned_by(kind, name):
    return {"ownerReferences": [{"kind": kind, "name": name, "controller": True}]}


def shape(*others, **spec):
    (only,) = cluster_from([pod(**spec), *others]).pods
    return only.shape


def paths(value, above=()):
    """Yields the path of every part of a raw object."""
    steps = enumerate(value) if isinstance(value, list) else value.items()
    for step, part in steps:
        yield (*above, step)
        if isinstance(part, dict | list):
            yield from paths(part, (*above, step))


class Server:
    """The sandbox's API server with none of its controllers.

    `before` is called ahead of each request, and may raise or change the cluster.
    """

    def __init__(self, *things):
        self.clock = Timeline()
        cluster = SimulatedCluster(self.clock)
        self.store, self.api = cluster.store, cluster.api
        self.store.listeners.clear()
        self.requests = []
        self.before = lambda method, path, query: None
        self.put(*things)

    def put(self, *things):
        for raw in things:
            self.store.put(raw)

    def request(self, method, path, *, query=None, body=None):
        self.requests.append((method, path, query or {}))
        self.before(method, path, query or {})
        reply = self.api.request(method, path, query=query, body=body)
        if isinstance(query, ProjectedQuery):  # so that a field which is not decoded is missed
            return query.projection.decode_page(json.dumps(reply).encode())
        return reply

    def watch(self, path, query):
        self.before("WATCH", path, query)
        return self.api.watch(path, query)

    def refuse(self, status, when=lambda method, path, query: True, message="refused"):
        def before(*request):
            if when(*request):
                raise KubeError(status, message)

        self.before = before

    def sent(self, method):
        return [path for used, path, _ in self.requests if used == method]

    def read(self):
        reader = Reader(self)
        return reader.cluster(reader.nodes())
