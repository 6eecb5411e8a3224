"""Connects to a real API server.

It avoids the Kubernetes client's typed APIs, which take seconds to import.
"""

import json
import ssl
from base64 import b64decode
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus
from queue import Queue
from threading import Event, Thread

import urllib3
import yaml
from kubernetes.client import ApiClient, ApiException, Configuration
from kubernetes.config import ConfigException, load_kube_config

from dunnage.kube.decoding import ProjectedQuery
from dunnage.kube.throttling import retrying
from dunnage.kube.transport import Body, Json, KubeError, Stream, Transport
from dunnage.model.supply import ClusterInfo
from dunnage.model.workers import MOST_CALLS

CONNECT_SECONDS = 5
READ_SECONDS = 30
WATCH_SECONDS = 120  # longer than any watcher lives

# Only reads are sent twice: a write that got no answer may have been carried out.
_RETRIES = urllib3.Retry(
    total=3,
    connect=1,
    read=1,
    other=0,
    redirect=False,
    allowed_methods=["GET"],
    status_forcelist=[500, 502, 503, 504],
    backoff_factor=0.5,
    respect_retry_after_header=False,  # `retrying` does, within the time that is left
    raise_on_status=False,
)
_SHORTEST_WAIT = 1.0  # seconds; also the wait when `Retry-After` is no number of seconds
_BACKLOG = 500  # events; past it the server is made to wait, so a burst cannot exhaust memory


def connect(cluster: ClusterInfo, token: Callable[[], str]) -> Transport:
    """Returns a transport to an EKS cluster. `token` is called before each request."""

    def authorise(configuration: Configuration) -> None:
        configuration.api_key["BearerToken"] = f"Bearer {token()}"

    configuration = Configuration(host=cluster.endpoint, api_key={"BearerToken": ""})
    configuration.ca_cert_data = b64decode(cluster.certificate).decode() or None
    configuration.refresh_api_key_hook = authorise  # type: ignore[assignment]
    return retrying(_Https(configuration))


def connect_kubeconfig(path: str | None = None, context: str | None = None) -> Transport:
    """Returns a transport that connects as kubectl would.

    By default it uses the current context of the usual kubeconfig file.
    """
    configuration = Configuration()
    try:
        load_kube_config(path, context, configuration, persist_config=False)  # type: ignore[no-untyped-call]
    except (ConfigException, OSError, yaml.YAMLError) as error:
        raise KubeError(0, f"cannot use the kubeconfig: {error}") from error
    return retrying(_Https(configuration))


class _Https:
    """A Transport over HTTPS that repeats only failed reads. Threads may share it."""

    def __init__(self, configuration: Configuration) -> None:
        configuration.retries = _RETRIES
        configuration.connection_pool_maxsize = MOST_CALLS
        self._client = ApiClient(configuration)
        self._client.user_agent = "dunnage"
        if configuration.verify_ssl and (configuration.ca_cert_data or configuration.ssl_ca_cert):
            # Clusters made before EKS 1.17 have certificates without key identifiers, which
            # Python refuses from 3.13 on. The chain and the host name are checked all the same.
            context = urllib3.util.create_urllib3_context()
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            self._client.rest_client.pool_manager.connection_pool_kw["ssl_context"] = context

    def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        body: Body | None = None,
    ) -> Json:
        headers = {"Accept-Encoding": "gzip"}
        if body is not None:
            patch_form = "json-patch+json" if isinstance(body, list) else "merge-patch+json"
            form = patch_form if method == "PATCH" else "json"
            headers["Content-Type"] = f"application/{form}"
        with _as_kube_error(f"{method} {path}"):
            response = self._send(method, path, query or {}, headers, body, READ_SECONDS)
            if isinstance(query, ProjectedQuery):
                return query.projection.decode_page(response.data)
            answer: Json = json.loads(response.data)
            return answer

    def watch(self, path: str, query: Mapping[str, str]) -> Stream:
        query = {**query, "watch": "true", "timeoutSeconds": str(WATCH_SECONDS)}
        with _as_kube_error(f"watch {path}"):
            return _Watch(self._send("GET", path, query, {}, None, WATCH_SECONDS))

    def _send(
        self,
        method: str,
        path: str,
        query: Mapping[str, str],
        headers: dict[str, str],
        body: Body | None,
        read_seconds: int,
    ) -> urllib3.HTTPResponse:
        request = self._client.param_serialize(
            method,
            path,
            query_params=list(query.items()),
            header_params={"Accept": "application/json", **headers},
            body=body,
            auth_settings=["BearerToken"],
        )
        timeouts = (CONNECT_SECONDS, read_seconds)
        response: urllib3.HTTPResponse
        response = self._client.call_api(*request, _request_timeout=timeouts).response
        if response.status >= HTTPStatus.MULTIPLE_CHOICES:
            raise KubeError(response.status, _refusal(response), _retry_after(method, response))
        return response


class _Watch:
    """A Stream whose lines are read by a thread, so that `take` never blocks. `close` ends it."""

    def __init__(self, response: urllib3.HTTPResponse) -> None:
        self._response = response
        self._lines: Queue[bytes] = Queue(_BACKLOG)
        self._closed = Event()
        self._thread = Thread(target=self._read, name="watch", daemon=True)
        self._thread.start()

    def take(self) -> list[Json]:
        has_ended = not self._thread.is_alive()  # asked first, or its last lines could be missed
        lines = self._waiting()
        if has_ended and not lines:
            raise KubeError(0, "the watch has ended")
        with _as_kube_error("watch"):
            return [json.loads(line) for line in lines]

    def close(self) -> None:
        self._closed.set()
        with suppress(OSError, RuntimeError, ValueError):  # it has ended by itself
            self._response.shutdown()
        self._waiting()  # frees the thread if the backlog is full
        self._thread.join()
        self._response.close()

    def _waiting(self) -> list[bytes]:
        return [self._lines.get_nowait() for _ in range(self._lines.qsize())]

    def _read(self) -> None:
        with suppress(urllib3.exceptions.HTTPError, OSError):
            for line in self._response:
                if self._closed.is_set():
                    return
                if line.endswith(b"\n"):  # otherwise it was cut short
                    self._lines.put(line)


@contextmanager
def _as_kube_error(what: str) -> Iterator[None]:
    try:
        yield
    except (ApiException, urllib3.exceptions.HTTPError, OSError, ValueError) as error:
        raise KubeError(0, f"{what}: {error}") from error


def _retry_after(method: str, response: urllib3.HTTPResponse) -> float | None:
    """Returns the seconds to wait if a refusal is the server shedding load, and None otherwise.

    An eviction is also refused with a 429 by a webhook, which sets no `Retry-After`, and by a
    PodDisruptionBudget, which may set one but gives itself as the cause.
    """
    header = response.headers.get("Retry-After", "")
    if response.status != HTTPStatus.TOO_MANY_REQUESTS or not (header or method == "GET"):
        return None
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        causes = json.loads(response.data)["details"]["causes"]
        if any(cause.get("reason") == "DisruptionBudget" for cause in causes):
            return None
    return max(float(header[:6]), _SHORTEST_WAIT) if header.isdecimal() else _SHORTEST_WAIT


def _refusal(response: urllib3.HTTPResponse) -> str:
    """Returns a Status object's message with its causes, which alone name a blocking budget."""
    try:
        status = json.loads(response.data)
        causes = status.get("details", {}).get("causes", ())
        # The causes of an invalid object are in its message already.
        details = [
            cause["message"] for cause in causes if cause["message"] not in status["message"]
        ]
        return " ".join([status["message"], *details])
    except (ValueError, KeyError, AttributeError):
        return f"{response.status} {response.reason}"
