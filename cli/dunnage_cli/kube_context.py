"""Checks that the context given with `--context` or `--kubeconfig` leads to the stack's cluster."""

import re
from base64 import b64decode
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import yaml
from kubernetes.config import ConfigException, kube_config

from dunnage.kube.transport import KubeError, Transport
from dunnage.model.supply import ClusterInfo
from dunnage_cli.failures import BAD_INPUT, Failure

# kube-controller-manager publishes the cluster's certificate authority in every namespace.
_ROOT_CA = "/api/v1/namespaces/default/configmaps/kube-root-ca.crt"
_PEM_BOUNDARY = re.compile(r"-----(?:BEGIN|END) CERTIFICATE-----")


@dataclass(frozen=True, slots=True)
class KubeContext:
    """What a kubeconfig says about the API server of one context."""

    name: str
    server: str
    authority: str  # the PEM that the server's certificate must chain to; empty if none is enforced


def read_context(path: str | None, name: str | None) -> KubeContext:
    """Returns a kubeconfig's context, by default its current one. It runs no credential plugin."""
    try:
        files = path or kube_config.KUBE_CONFIG_DEFAULT_LOCATION
        config = kube_config.KubeConfigMerger(files).config  # type: ignore[no-untyped-call]
        if config is None:
            raise ConfigException(f"{files} does not exist")
        name = name or config["current-context"]
        cluster_name = config["contexts"].get_with_name(name)["context"]["cluster"]
        entry = config["clusters"].get_with_name(cluster_name)["cluster"]
        server, authority = str(entry["server"]), ""
        if server.startswith("https:") and not entry.safe_get("insecure-skip-tls-verify"):
            if encoded := entry.safe_get("certificate-authority-data"):
                authority = b64decode(encoded).decode()
            elif file := entry.safe_get("certificate-authority"):
                authority = (Path(entry.path).parent / file).read_text()
    except (
        ConfigException,
        OSError,
        yaml.YAMLError,
        # The client does not check a kubeconfig's shape before it reads it.
        AttributeError,
        LookupError,
        TypeError,
        ValueError,
    ) as error:
        raise Failure(f"cannot use the kubeconfig: {error}", BAD_INPUT) from error
    return KubeContext(str(name), server, authority)


def difference(context: KubeContext, cluster: ClusterInfo, connect: Callable[[], Transport]) -> str:
    """Returns why a context cannot be taken for the cluster, or an empty string if it is the same.

    It is the same if it has EKS's endpoint, or trusts only EKS's certificate authority, as a tunnel
    does. A proxy has neither, so the cluster behind it is asked for its own authority.
    """
    if _address(context.server) == _address(cluster.endpoint):
        return ""
    expected = _certificates(b64decode(cluster.certificate).decode())
    if (trusted := _certificates(context.authority)) and trusted <= expected:
        return ""
    try:
        published = connect().request("GET", _ROOT_CA).get("data", {}).get("ca.crt", "")
    except KubeError as error:
        return (
            f"its server is {context.server}, not {cluster.endpoint}, and it does not give the "
            f"ConfigMap default/kube-root-ca.crt to show that it is a proxy for it ({error})"
        )
    if _certificates(published) & expected:
        return ""
    return f"the cluster at {context.server} has another certificate authority"


def _address(url: str) -> str:
    return url.lower().rstrip("/").removesuffix(":443")


def _certificates(pem: str) -> set[str]:
    """Returns the certificates of a PEM bundle, without regard to how its lines are wrapped."""
    return {"".join(part.split()) for part in _PEM_BOUNDARY.split(pem)} - {""}
