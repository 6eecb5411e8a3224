"""A stand-in API server for a cluster of any size. It makes each page when it is asked for."""

import gzip
import json
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from benchmarks.reading import objects
from dunnage.kube.transport import Json
from dunnage.model import labels

INSTANCE_TYPE = "m5.2xlarge"
OFFERED = {"cpu": "7910m", "memory": "29317Mi", "ephemeral-storage": "17Gi", "pods": "58"}
REPLICAS = 15
DAEMONS = ("aws-node", "kube-proxy", "logs")
# With the daemons these leave each node too full for any other pod, so no node can be removed.
MILLICORES = (100, 150, 200, 250, 250, 300, 350, 400, 500) * 3
PODS_A_NODE = len(DAEMONS) + len(MILLICORES)


def _app(node: int, slot: int) -> str:
    """Returns the app in a node's pod slot. A Deployment has one replica on each of some nodes."""
    return DAEMONS[slot] if slot < len(DAEMONS) else f"app-{node // REPLICAS}-{slot}"


def _spec(app: str, slot: int) -> Json:
    if slot < len(DAEMONS):
        return objects.pod_spec(app, 120)
    alike = {"labelSelector": {"matchLabels": {"app": app}}}
    rules: Json = {}
    if slot % 4 == 0:
        rules["topologySpreadConstraints"] = [alike | {"topologyKey": labels.ZONE, "maxSkew": 1}]
    if slot % 9 == 0:
        terms = [alike | {"topologyKey": labels.HOSTNAME}]
        apart = {"requiredDuringSchedulingIgnoredDuringExecution": terms}
        rules["affinity"] = {"podAntiAffinity": apart}
    return objects.pod_spec(app, MILLICORES[slot - len(DAEMONS)], **rules)


@lru_cache(maxsize=256)
def _pattern(app: str, slot: int) -> str:
    return objects.pod_pattern(
        app, "DaemonSet" if app in DAEMONS else "ReplicaSet", _spec(app, slot)
    )


class StandIn(ThreadingHTTPServer):
    """An API server that accepts events and drops them.

    `machines` are instance ids, each with its node's labels.
    """

    def __init__(self, machines: Sequence[tuple[str, Json]]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.machines = machines
        self.pending = 0
        self.bytes_sent = 0  # before compression
        spec = objects.pod_spec("new", 1000, tolerations=[{"operator": "Exists"}])
        self._waiting = objects.pod_pattern("new", "ReplicaSet", spec, running=False)

    def listing(self, resource: str, selector: str) -> tuple[int, Callable[[int], str]]:
        """Returns how many items a list has, and a function that makes each."""
        nodes = len(self.machines)
        match resource:
            case "nodes":
                return nodes, self._node
            case "pods" if selector.startswith("spec.nodeName!="):  # finished or tied pods: none
                return 0, self._pod
            case "pods" if on_node := re.match(r"spec.nodeName=node-(\d+)", selector):
                first = self.pending + int(on_node[1]) * PODS_A_NODE
                return PODS_A_NODE, lambda slot: self._pod(first + slot)
            case "pods":
                running = 0 if "spec.nodeName=," in selector else nodes * PODS_A_NODE
                return self.pending + running, self._pod
            case "daemonsets":
                return len(DAEMONS), self._daemon_set
            case "poddisruptionbudgets":
                return nodes // REPLICAS * 3, self._budget
            case "csinodes":
                return nodes, self._csi_node
        return 0, str

    def _node(self, index: int) -> str:
        apps = [_app(index, slot) for slot in range(PODS_A_NODE)]
        return objects.node(f"node-{index}", *self.machines[index], OFFERED, apps)

    def _pod(self, index: int) -> str:
        if index < self.pending:
            return objects.filled(self._waiting, f"new-{index}")
        node, slot = divmod(index - self.pending, PODS_A_NODE)
        app = _app(node, slot)
        return objects.filled(_pattern(app, slot), f"{app}-{node}", f"node-{node}")

    def _daemon_set(self, slot: int) -> str:
        template = {"spec": _spec(DAEMONS[slot], slot)}
        return json.dumps({"metadata": {"name": DAEMONS[slot]}, "spec": {"template": template}})

    def _budget(self, index: int) -> str:
        app = _app(index // 3 * REPLICAS, len(DAEMONS) + index % 3)
        spec = {"selector": {"matchLabels": {"app": app}}, "maxUnavailable": 1}
        status = {"disruptionsAllowed": 1}
        return json.dumps({"metadata": {"name": app}, "spec": spec, "status": status})

    def _csi_node(self, index: int) -> str:
        drivers = [{"name": "ebs.csi.aws.com", "allocatable": {"count": 25}}]
        return json.dumps({"metadata": {"name": f"node-{index}"}, "spec": {"drivers": drivers}})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: StandIn

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        resource = url.path.rpartition("/")[2]
        total, item = self.server.listing(resource, query.get("fieldSelector", ""))
        start = int(query.get("continue", 0))
        end = min(total, start + int(query["limit"]))
        more = {"continue": str(end), "remainingItemCount": total - end} if end < total else {}
        items = ",".join(map(item, range(start, end)))
        self._answer(f'{{"metadata":{json.dumps(more)},"items":[{items}]}}'.encode())

    def do_POST(self) -> None:
        self._answer(self.rfile.read(int(self.headers["Content-Length"])))

    def _answer(self, body: bytes) -> None:
        self.server.bytes_sent += len(body)
        packed = gzip.compress(body, compresslevel=1)
        self.send_response(200)
        self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Length", str(len(packed)))
        self.end_headers()
        self.wfile.write(packed)

    def log_message(self, *_: object) -> None:
        pass
