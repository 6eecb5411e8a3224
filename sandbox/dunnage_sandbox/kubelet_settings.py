"""Reads user data as the node images do, for the stand-in kubelet. Nothing in it is run."""

import base64
import email
import re
import shlex
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import yaml

from dunnage.model.taints import Taint

_NODE_CONFIG = "application/node.eks.aws"
_AL2_BOOTSTRAP = "/etc/eks/bootstrap.sh"
_DEVICE = re.compile(r"\b(?:xvd|sd)[a-z]{1,2}\b")


class BootFailure(Exception):  # noqa: N818
    """The error for a launch template with which a real instance would never join the cluster."""


@dataclass
class KubeletSettings:
    """The settings that user data gives kubelet. The others keep the image's defaults."""

    cluster: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    taints: list[Taint] = field(default_factory=list)
    max_pods: int | None = None
    pods_per_core: int = 0
    kube_reserved: dict[str, str] = field(default_factory=dict)
    system_reserved: dict[str, str] = field(default_factory=dict)
    eviction_hard: dict[str, str] = field(default_factory=dict)
    data_device: str = "xvda"  # holds kubelet's directory unless user data moves it
    moved_to: set[str] = field(default_factory=set)  # EBS devices that user data moves it to
    instance_store: bool = False
    reserved_cpus: int = 0  # whole CPUs, in place of the CPU of both reservations
    huge_pages: int = 0  # of 2Mi


@lru_cache(maxsize=1024)
def read_user_data(encoded: str) -> KubeletSettings:
    """Returns the settings in a launch template's UserData. They are cached: do not change them."""
    text = base64.b64decode(encoded).decode()
    settings = KubeletSettings()
    try:
        if text.lstrip().lower().startswith(("mime-version:", "content-type:", "#!")):
            _read_amazon_linux(text, settings)
        else:
            _read_bottlerocket(tomllib.loads(text).get("settings", {}), settings)
    except (KeyError, ValueError, yaml.YAMLError) as error:
        raise BootFailure(f"the image cannot read the user data: {error!r}") from error
    if not settings.cluster:
        raise BootFailure("the user data names no cluster to join")
    return settings


def _read_amazon_linux(text: str, settings: KubeletSettings) -> None:
    flags: list[str] = []
    for content_type, body in _parts(text):
        if content_type == _NODE_CONFIG:
            for document in yaml.safe_load_all(body):
                flags += _read_node_config(document["spec"], settings)
            continue
        code = "\n".join(line for line in body.splitlines() if not line.lstrip().startswith("#"))
        if "/var/lib/kubelet" in code and "mkfs" in code:
            settings.moved_to |= set(_DEVICE.findall(code)) - {settings.data_device}
        for line in code.replace("\\\n", " ").splitlines():
            if line.lstrip().startswith(_AL2_BOOTSTRAP):
                flags += _read_bootstrap_call(shlex.split(line)[1:], settings)
    # systemd splits the joined flags as a shell would, and they outrank the config file.
    _read_flags(shlex.split(" ".join(flags)), settings)


def _parts(text: str) -> Iterator[tuple[str, str]]:
    if text.startswith("#!"):
        yield "text/x-shellscript", text
        return
    for part in email.message_from_bytes(text.encode()).walk():
        if isinstance(body := part.get_payload(decode=True), bytes):
            yield part.get_content_type(), body.decode()


def _read_node_config(spec: Mapping[str, Any], settings: KubeletSettings) -> list[str]:
    """Merges a NodeConfig as nodeadm does, later values winning. Returns its kubelet flags."""
    settings.cluster = spec.get("cluster", {}).get("name", settings.cluster)
    if strategy := spec.get("instance", {}).get("localStorage", {}).get("strategy"):
        settings.instance_store = strategy == "RAID0"
    kubelet = spec.get("kubelet", {})
    config = kubelet.get("config", {})
    settings.max_pods = config.get("maxPods", settings.max_pods)
    settings.pods_per_core = config.get("podsPerCore", settings.pods_per_core)
    settings.kube_reserved |= config.get("kubeReserved", {})
    settings.system_reserved |= config.get("systemReserved", {})
    settings.eviction_hard |= config.get("evictionHard", {})
    if "registerWithTaints" in config:
        settings.taints = [
            Taint(taint["key"], taint["effect"], taint.get("value", ""))
            for taint in config["registerWithTaints"]
        ]
    return list(kubelet.get("flags", ()))


def _read_bootstrap_call(words: list[str], settings: KubeletSettings) -> list[str]:
    rest = iter(words)
    options = {}
    for word in rest:
        if word.startswith("--"):
            options[word] = next(rest, "")
        else:
            settings.cluster = word
    settings.instance_store = options.get("--local-disks") == "raid0"
    return [options.get("--kubelet-extra-args", "")]


def _read_flags(flags: Iterable[str], settings: KubeletSettings) -> None:
    for flag in flags:
        name, _, value = flag.partition("=")
        match name:
            case "--node-labels":
                settings.labels |= _pairs(value, "=")
            case "--register-with-taints":
                settings.taints = [parse_taint(text) for text in value.split(",")]
            case "--max-pods":
                settings.max_pods = int(value)
            case "--pods-per-core":
                settings.pods_per_core = int(value)
            case "--kube-reserved":
                settings.kube_reserved |= _pairs(value, "=")
            case "--system-reserved":
                settings.system_reserved |= _pairs(value, "=")
            case "--eviction-hard":
                settings.eviction_hard |= _pairs(value, "<")


def _pairs(text: str, separator: str) -> dict[str, str]:
    return dict(pair.split(separator, 1) for pair in text.split(",") if pair)


def parse_taint(text: str) -> Taint:
    """Parses a taint that is written as `key=value:Effect` or `key:Effect`."""
    named, effect = text.rsplit(":", 1)
    key, _, value = named.partition("=")
    return Taint(key, effect, value)


def _count_cpus(cpu_list: str) -> int:
    """Returns the number of CPUs in a list such as `0-1,4`."""
    ids: set[int] = set()
    for span in filter(None, cpu_list.split(",")):
        first, _, last = span.partition("-")
        ids.update(range(int(first), int(last or first) + 1))
    return len(ids)


def _read_bottlerocket(tree: Mapping[str, Any], settings: KubeletSettings) -> None:
    kubernetes = tree.get("kubernetes", {})
    settings.data_device = "xvdb"
    settings.huge_pages = int(tree.get("kernel", {}).get("sysctl", {}).get("vm.nr_hugepages", 0))
    settings.cluster = kubernetes.get("cluster-name", "")
    settings.labels = kubernetes.get("node-labels", {})
    settings.taints = [
        parse_taint(f"{key}={text}")
        for key, texts in kubernetes.get("node-taints", {}).items()
        for text in ([texts] if isinstance(texts, str) else texts)
    ]
    settings.max_pods = kubernetes.get("max-pods")
    settings.kube_reserved = kubernetes.get("kube-reserved", {})
    settings.system_reserved = kubernetes.get("system-reserved", {})
    settings.eviction_hard = kubernetes.get("eviction-hard", {})
    settings.reserved_cpus = _count_cpus(kubernetes.get("reserved-cpus", ""))
    commands = [
        " ".join(command)
        for group in tree.get("bootstrap-commands", {}).values()
        for command in group["commands"]
    ]
    binds = [command for command in commands if "ephemeral-storage bind" in command]
    if any("--dirs" not in bind or "/var/lib/kubelet" in bind for bind in binds):
        init = " ".join(command for command in commands if "ephemeral-storage init" in command)
        settings.moved_to = set(_DEVICE.findall(init))
        settings.instance_store = not settings.moved_to
