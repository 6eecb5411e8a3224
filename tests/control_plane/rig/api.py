"""A small Kubernetes client for the rig's own use. It shares no code with Dunnage's."""

import json
import ssl
import time
from collections.abc import Callable, Iterable
from http.client import HTTPSConnection
from typing import Any
from urllib.parse import urlencode

Json = dict[str, Any]

_CLUSTER_SCOPED = {
    "CSINode",
    "ClusterRole",
    "ClusterRoleBinding",
    "FlowSchema",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityClass",
    "PriorityLevelConfiguration",
    "StorageClass",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
}


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status


def collection_of(manifest: Json) -> str:
    version, kind = manifest["apiVersion"], manifest["kind"]
    path = "/api/v1" if version == "v1" else f"/apis/{version}"
    if kind not in _CLUSTER_SCOPED:
        path += f"/namespaces/{manifest['metadata'].get('namespace', 'default')}"
    plural = kind.lower() + ("es" if kind.endswith("s") else "s")
    return f"{path}/{plural.replace('policys', 'policies')}"


def pod_path(pod: Json) -> str:
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"


def wait_for(condition: Callable[[], object], what: str, seconds: float = 300) -> None:
    deadline = time.monotonic() + seconds
    pause = 0.01
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(pause)
        pause = min(0.5, pause * 1.5)


class Api:
    def __init__(self, connection: HTTPSConnection, identity: dict[str, str]) -> None:
        self._connection = connection
        self._identity = identity

    @classmethod
    def connect(cls, port: int, certificate: str, token: str) -> "Api":
        context = ssl.create_default_context(cadata=certificate)
        connection = HTTPSConnection("127.0.0.1", port, context=context, timeout=120)
        return cls(connection, {"Authorization": f"Bearer {token}"})

    def as_node(self, name: str) -> "Api":
        """The same connection with a kubelet's rights, which NodeRestriction holds it to."""
        node = {"Impersonate-User": f"system:node:{name}", "Impersonate-Group": "system:nodes"}
        return Api(self._connection, self._identity | node)

    def close(self) -> None:
        self._connection.close()

    def send(self, method: str, path: str, body: Json | None = None) -> bytes:
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = self._identity | {"Content-Type": media}
        payload = None if body is None else json.dumps(body).encode()
        try:
            self._connection.request(method, path, payload, headers)
            response = self._connection.getresponse()
        except ConnectionError:  # the server closes a connection that has been idle
            self._connection.close()
            self._connection.request(method, path, payload, headers)
            response = self._connection.getresponse()
        reply = response.read()
        if response.status >= 300:
            raise ApiError(response.status, reply.decode())
        return reply

    def get(self, path: str) -> Json:
        return dict(json.loads(self.send("GET", path)))

    def items(self, path: str, fields: str = "") -> list[Json]:
        return list(self.get(f"{path}?{urlencode({'fieldSelector': fields})}")["items"])

    def create(self, manifests: Iterable[Json]) -> None:
        for manifest in manifests:
            self.send("POST", collection_of(manifest), manifest)

    def delete_pod(self, pod: Json) -> None:
        self.send("DELETE", pod_path(pod), {"gracePeriodSeconds": 0})
