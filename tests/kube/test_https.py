"""Tests the transport against a scripted server on loopback."""

import gzip
import json
import ssl
import threading
import time
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from itertools import count

import pytest
import urllib3
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from dunnage.kube.decoding import Projection
from dunnage.kube.https import connect, connect_kubeconfig
from dunnage.kube.lists import Listing
from dunnage.kube.rules import fields, text
from dunnage.kube.throttling import retrying
from dunnage.kube.transport import KubeError
from dunnage.model.supply import ClusterInfo


def certify(name, key, issuer_key, extension):
    subject, issuer = (
        x509.Name.from_rfc4514_string(f"CN={common_name}") for common_name in (name, "authority")
    )
    span = [datetime.now(UTC) + timedelta(days=days) for days in (-1, 1)]
    builder = x509.CertificateBuilder(issuer, subject, key.public_key(), 1, *span)
    signed = builder.add_extension(extension, critical=False).sign(issuer_key, hashes.SHA256())
    return signed.public_bytes(Encoding.PEM)


def new_identity(address="127.0.0.1"):
    """Returns an authority, and a server's certificate and key. As in old EKS, none has key ids."""
    signer, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    authority = certify("authority", signer, signer, x509.BasicConstraints(True, None))
    names = x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))])
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return authority, certify("server", key, signer, names) + private


def answer(status, body, headers=""):
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    return (
        f"HTTP/1.1 {status} X\r\nContent-Length: {len(content)}\r\n{headers}\r\n".encode() + content
    )


def stream(*chunks):
    body = b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in chunks)
    return b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + body


class Scripted(BaseHTTPRequestHandler):
    """Sends the server's next reply as it stands. With none left, it hangs up."""

    protocol_version = "HTTP/1.1"

    def reply(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.path, self.headers, body))
        self.close_connection = not self.server.replies or self.server.hangs_up
        if self.server.replies:
            self.wfile.write(self.server.replies.pop(0))

    do_GET = do_POST = do_PATCH = do_DELETE = reply  # noqa: N815


@pytest.fixture
def address():
    """The address that the server's certificate names."""
    return "127.0.0.1"


@pytest.fixture
def server(tmp_path, address):
    certificate, identity = new_identity(address)
    (tmp_path / "identity").write_bytes(identity)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "identity")
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.seen, server.replies, server.hangs_up = [], [], False
        server.certificate = certificate
        server.handle_error = lambda *_: None  # clients hang up on it
        server.url = f"https://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def client(server, *replies, trusting=None):
    server.replies += replies
    tokens = (f"token-{number}" for number in count())
    certificate = b64encode(trusting or server.certificate).decode()
    return connect(ClusterInfo("prod", server.url, certificate, "", ""), tokens.__next__)


def first_news(watch):
    for _ in range(1000):
        if events := watch.take():
            return events
        time.sleep(0.01)
    raise TimeoutError


def test_each_request_carries_a_fresh_token(server):
    transport = client(server, answer(200, {}), answer(200, {}))
    transport.request("GET", "/a")
    transport.request("GET", "/a")
    first, second = (headers["Authorization"] for _, headers, _ in server.seen)
    assert first.startswith("Bearer token-")
    assert first != second


def test_a_server_with_another_certificate_gets_no_token(server):
    with pytest.raises(KubeError, match="CERTIFICATE_VERIFY_FAILED"):
        client(server, answer(200, {}), trusting=new_identity()[0]).request("GET", "/a")
    assert server.seen == []


@pytest.mark.parametrize("address", ["127.0.0.2"])
def test_a_certificate_for_another_host_gets_no_token(server):
    with pytest.raises(KubeError, match="mismatch"):
        client(server, answer(200, {})).request("GET", "/a")
    assert server.seen == []


def test_an_old_clusters_certificates_pass_though_python_has_turned_strict(server, monkeypatch):
    usual = urllib3.util.create_urllib3_context

    def strict(**options):
        context = usual(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    for module in (urllib3.util, urllib3.connection):
        monkeypatch.setattr(module, "create_urllib3_context", strict)
    assert client(server, answer(200, {"a": 1})).request("GET", "/a") == {"a": 1}


def test_queries_are_escaped_and_compressed_answers_are_read(server):
    packed = answer(200, gzip.compress(b'{"a": 1}'), "Content-Encoding: gzip\r\n")
    assert client(server, packed).request("GET", "/a", query={"continue": "x+y=&"}) == {"a": 1}
    assert server.seen[0][0] == "/a?continue=x%2By%3D%26"


@pytest.mark.parametrize(
    ("method", "form"), [("PATCH", "merge-patch+json"), ("DELETE", "json"), ("POST", "json")]
)
def test_a_write_is_sent_whole(server, method, form):
    body = {"spec": {"taints": [], "gone": None}}
    client(server, answer(200, {})).request(method, "/a", body=body)
    ((_, headers, sent),) = server.seen
    assert (headers["Content-Type"], json.loads(sent)) == (f"application/{form}", body)


def test_a_read_is_tried_again(server):
    assert client(server, answer(503, {}), answer(200, {"a": 1})).request("GET", "/a") == {"a": 1}


def throttled(seconds):
    return answer(429, b"Busy.", f"Retry-After: {seconds}\r\n")


@pytest.fixture
def waits(monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    return waits


@pytest.mark.parametrize("method", ["GET", "POST", "PATCH", "DELETE"])
def test_a_throttled_request_is_sent_again_when_the_server_says(server, waits, method):
    transport = client(server, throttled(3), throttled("soon"), answer(200, {"a": 1}))
    assert (transport.request(method, "/a"), waits) == ({"a": 1}, [3, 1])


@pytest.mark.parametrize(("seconds", "waited"), [(600, []), (4, [4, 4]), (0, [1, 1, 1, 1])])
def test_throttling_is_waited_out_only_within_bounds(server, waits, seconds, waited):
    with pytest.raises(KubeError) as caught:
        client(server, *[throttled(seconds)] * 9).request("POST", "/a", body={})
    assert (caught.value.status, waits, len(server.seen)) == (429, waited, len(waited) + 1)


def test_throttling_is_not_waited_out_past_the_callers_time(server):
    waits = []
    transport = client(server, *[throttled(2)] * 9)
    transport = retrying(transport, waits.append, lambda seconds: sum(waits) + seconds < 3)
    with pytest.raises(KubeError):
        transport.request("PATCH", "/a", body={})
    assert (waits, len(server.seen)) == ([2], 2)


def test_a_429_from_a_webhook_is_an_answer(server):
    with pytest.raises(KubeError) as caught:
        client(server, answer(429, {"message": "Not now."})).request("POST", "/a", body={})
    assert (caught.value.retry_after, len(server.seen)) == (None, 1)


def test_a_list_is_cut_down_to_the_fields_that_its_caller_uses(server):
    page = answer(200, {"metadata": {}, "items": [{"used": "a", "unused": "b"}]})
    projection = Projection(fields({"used": text}))
    assert list(Listing(client(server, page), "/a", projection=projection)) == [{"used": "a"}]


def test_a_write_that_got_no_answer_is_not_sent_twice(server):
    with pytest.raises(KubeError) as caught:
        client(server).request("POST", "/a", body={})
    assert (caught.value.status, len(server.seen)) == (0, 1)


def test_a_budgets_refusal_keeps_its_status_and_causes_and_is_not_sent_again(server):
    causes = [{"reason": "DisruptionBudget", "message": "web needs 2"}]
    status = {"message": "Cannot evict.", "details": {"causes": causes}}
    with pytest.raises(KubeError, match=r"^Cannot evict\. web needs 2$") as caught:
        client(server, answer(429, status, "Retry-After: 1\r\n")).request("POST", "/a", body={})
    assert (caught.value.status, len(server.seen)) == (429, 1)


@pytest.mark.parametrize("reply", [answer(200, {"items": [1, 2]})[:-4], answer(200, b"<html>")])
def test_an_answer_that_is_cut_short_or_is_not_json_is_an_error(server, reply):
    server.hangs_up = True
    with pytest.raises(KubeError):
        client(server, reply).request("GET", "/a")


def test_a_watch_yields_events_as_they_come_and_leaves_no_thread(server):
    watch = client(server, stream(b'{"type": "AD', b'DED"}\n')).watch("/a", {})
    assert first_news(watch) == [{"type": "ADDED"}]
    assert watch.take() == []
    watch.close()
    assert "watch" not in [thread.name for thread in threading.enumerate()]


def test_a_watch_that_is_cut_off_says_so(server):
    server.hangs_up = True
    watch = client(server, stream(b'{"a": 1}\n{"half')).watch("/a", {})
    assert first_news(watch) == [{"a": 1}]
    with pytest.raises(KubeError, match="has ended"):
        first_news(watch)
    watch.close()


def test_a_kubeconfig_connects_as_kubectl_would(server, tmp_path):
    authority = b64encode(server.certificate).decode()
    (tmp_path / "config").write_text(f"""
        current-context: a
        contexts: [{{name: a, context: {{cluster: a, user: a}}}}]
        users: [{{name: a, user: {{token: mine}}}}]
        clusters:
          - name: a
            cluster: {{server: "{server.url}", certificate-authority-data: {authority}}}
    """)
    server.replies.append(answer(200, {}))
    connect_kubeconfig(str(tmp_path / "config")).request("GET", "/a")
    assert server.seen[0][1]["Authorization"] == "Bearer mine"
    with pytest.raises(KubeError, match="cannot use the kubeconfig"):
        connect_kubeconfig(str(tmp_path / "config"), "missing")
