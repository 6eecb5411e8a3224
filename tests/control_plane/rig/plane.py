"""A real Kubernetes control plane on 127.0.0.1, with its own tokens and nothing durable."""

import base64
import json
import os
import secrets
import socket
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.control_plane.rig.api import Api, ApiError, Json, collection_of, wait_for
from tests.control_plane.rig.programs import programs

_ADMIN = "admin"
_SCHEDULER = "system:kube-scheduler"
_RESETTABLE = (
    "controllerrevisions",
    "csinodes",
    "daemonsets",
    "deployments",
    "events",
    "minions",
    "persistentvolumeclaims",
    "persistentvolumes",
    "poddisruptionbudgets",
    "pods",
    "replicasets",
    "storageclasses",
)


@contextmanager
def control_plane(
    users: dict[str, Sequence[str]] | None = None, *, throttles: bool = False
) -> Iterator["ControlPlane"]:
    """Starts etcd and kube-apiserver. `users` names further identities, with their groups.

    API Priority and Fairness is on only if `throttles` is set.
    """
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="dunnage-plane-")))
        yield ControlPlane(programs(), folder, users or {}, stack, throttles)


class ControlPlane:
    def __init__(
        self,
        binaries: Path,
        folder: Path,
        users: dict[str, Sequence[str]],
        stack: ExitStack,
        throttles: bool,
    ) -> None:
        self._throttles = throttles
        self._binaries = binaries
        self._folder = folder
        self._secret = secrets.token_hex(16)
        self.port, self._etcd_port, peer_port = _free_ports(3)
        stack.enter_context(self._etcd(peer_port))
        server = stack.enter_context(self._api_server(users))
        wait_for(lambda: self._is_ready(server), "kube-apiserver")
        self.api = Api.connect(self.port, self.certificate, self.token(_ADMIN))
        stack.callback(self.api.close)

    @property
    def endpoint(self) -> str:
        return f"https://127.0.0.1:{self.port}"

    @property
    def certificate(self) -> str:
        return (self._folder / "apiserver.crt").read_text()

    def token(self, user: str) -> str:
        return f"{self._secret}.{user}"

    def scheduler(self, *, events: bool = False) -> AbstractContextManager[subprocess.Popen[bytes]]:
        """kube-scheduler with its default profile: only its pace is changed."""
        self._allow_scheduler_events(events)
        kubeconfig = str(self.kubeconfig(_SCHEDULER))
        configuration = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": kubeconfig, "qps": 5000, "burst": 5000},
            "leaderElection": {"leaderElect": False},
            "parallelism": 1,
        }
        path = self._write("scheduler.json", json.dumps(configuration))
        return self._running("kube-scheduler", f"--config={path}", "--secure-port=0")

    def controller_manager(self) -> AbstractContextManager[subprocess.Popen[bytes]]:
        return self._running(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig(_ADMIN)}",
            "--controllers=deployment,replicaset,daemonset,disruption,podgc,nodelifecycle",
            # The stand-in kubelets send no heartbeats.
            "--node-monitor-grace-period=24h",
            "--node-startup-grace-period=24h",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=1000",
            "--kube-api-burst=1000",
        )

    def reset(self) -> None:
        """Forgets nodes and workloads. Deleting in etcd costs a fraction of asking the API server,
        but watchers may miss part of so large a change: run no scheduler across it."""
        # "0" is the character after "/".
        self._delete_in_etcd(
            {"key": f"/registry/{resource}/", "range_end": f"/registry/{resource}0"}
            for resource in _RESETTABLE
        )
        cached = [f"/api/v1/{kind}?resourceVersion=0&limit=1" for kind in ("pods", "nodes")]
        wait_for(lambda: not any(self.api.get(path)["items"] for path in cached), "an empty cache")

    def erase(self, things: Iterable[Json]) -> None:
        """Deletes objects in etcd, whatever their finalizers. One by one, so watchers see all."""
        self._delete_in_etcd({"key": _etcd_key(thing)} for thing in things)

    def _delete_in_etcd(self, spans: Iterable[dict[str, str]]) -> None:
        with closing(HTTPConnection("127.0.0.1", self._etcd_port)) as etcd:
            for span in spans:
                body = {name: base64.b64encode(key.encode()).decode() for name, key in span.items()}
                etcd.request("POST", "/v3/kv/deleterange", json.dumps(body).encode())
                etcd.getresponse().read()

    def _etcd(self, peer_port: int) -> AbstractContextManager[subprocess.Popen[bytes]]:
        client, peer = f"http://127.0.0.1:{self._etcd_port}", f"http://127.0.0.1:{peer_port}"
        return self._running(
            "etcd",
            f"--data-dir={self._folder / 'etcd'}",
            f"--listen-client-urls={client}",
            f"--advertise-client-urls={client}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
        )

    def _api_server(
        self, users: dict[str, Sequence[str]]
    ) -> AbstractContextManager[subprocess.Popen[bytes]]:
        everyone = {_ADMIN: ["system:masters"], _SCHEDULER: ["schedulers"], **users}
        rows = [f'{self.token(u)},{u},{u},"{",".join(groups)}"' for u, groups in everyone.items()]
        tokens = self._write("tokens.csv", "\n".join(rows))
        key = self._write("service-accounts.key", _new_key())
        return self._running(
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            f"--cert-dir={self._folder}",
            f"--token-auth-file={tokens}",
            "--authorization-mode=Node,RBAC",
            "--enable-admission-plugins=NodeRestriction",
            # No controller here makes the default account, or lifts a volume's finalizer.
            "--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection",
            f"--service-account-issuer={self.endpoint}",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-cluster-ip-range=10.100.0.0/16",
            "--endpoint-reconciler-type=none",
            f"--enable-priority-and-fairness={str(self._throttles).lower()}",
        )

    def _allow_scheduler_events(self, allowed: bool) -> None:
        """Storing its event for each pod is a tenth of all the work."""
        path = f"/apis/rbac.authorization.k8s.io/v1/clusterroles/{_SCHEDULER}"
        rules = [rule for rule in self.api.get(path)["rules"] if "events" not in rule["resources"]]
        events = {"apiGroups": ["", "events.k8s.io"], "resources": ["events"], "verbs": ["*"]}
        self.api.send("PATCH", path, {"rules": [*rules, events] if allowed else rules})

    def _is_ready(self, server: subprocess.Popen[bytes]) -> bool:
        if server.poll() is not None:
            raise RuntimeError((self._folder / "kube-apiserver.log").read_text()[-2000:])
        try:
            probe = Api.connect(self.port, self.certificate, self.token(_ADMIN))
            try:
                probe.send("GET", "/readyz")
                probe.send("GET", "/api/v1/namespaces/default")
            finally:
                probe.close()
        except (ApiError, OSError, ValueError):  # no certificate or no listener yet
            return False
        return True

    def kubeconfig(self, user: str) -> Path:
        cluster = {
            "server": self.endpoint,
            "certificate-authority": f"{self._folder}/apiserver.crt",
        }
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "rig", "cluster": cluster}],
            "users": [{"name": "rig", "user": {"token": self.token(user)}}],
            "contexts": [{"name": "rig", "context": {"cluster": "rig", "user": "rig"}}],
            "current-context": "rig",
        }
        return self._write(f"{user}.kubeconfig", json.dumps(kubeconfig))

    def _write(self, name: str, text: str) -> Path:
        (self._folder / name).write_text(text)
        return self._folder / name

    @contextmanager
    def _running(self, program: str, *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
        # One thread and rare collections: Go then spends least CPU on spinning and sweeping.
        environment = {"PATH": os.defpath, "GOMAXPROCS": "1", "GOGC": "300"}
        with (self._folder / f"{program}.log").open("wb") as log:
            process = subprocess.Popen(
                [self._binaries / program, *arguments], env=environment, stdout=log, stderr=log
            )
        try:
            yield process
        finally:
            process.kill()
            process.wait()


def _etcd_key(thing: Json) -> str:
    resource = "minions" if thing["kind"] == "Node" else collection_of(thing).rpartition("/")[2]
    path = (resource, thing["metadata"].get("namespace"), thing["metadata"]["name"])
    return f"/registry/{'/'.join(filter(None, path))}"


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


def _new_key() -> str:
    key = ec.generate_private_key(ec.SECP256R1())
    return key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    ).decode()
