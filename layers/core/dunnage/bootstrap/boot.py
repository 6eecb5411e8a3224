"""Gathers the inputs of a node's user data, and derives kubelet's settings from them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dunnage.config.kubelet_settings import kubelet_settings
from dunnage.model import labels as keys
from dunnage.model.disks import Disk
from dunnage.model.node_classes import NodeClass
from dunnage.model.plan import KubeletSizing
from dunnage.model.supply import ClusterInfo
from dunnage.model.taints import UNREGISTERED, Taint

_NAME = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
_LABEL = re.compile(rf"(?:([a-z0-9][-a-z0-9.]{{0,252}})/)?{_NAME}=(?:{_NAME})?", re.ASCII)
_RESTRICTED = (".kubernetes.io", ".k8s.io")
_OPEN = (".kubelet.kubernetes.io", ".node.kubernetes.io")
_WELL_KNOWN = {keys.HOSTNAME, keys.OS, keys.ARCH, keys.ZONE, keys.REGION, *keys.ALIASES}


@dataclass(frozen=True, slots=True)
class Boot:
    """Everything that one node's user data depends on."""

    cluster: ClusterInfo
    node_class: NodeClass
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    kubelet: KubeletSizing
    disk: Disk

    def kubelet_labels(self) -> dict[str, str]:
        """Returns the node's labels that kubelet may set.

        Given any other, kubelet does not start, so those are set at registration.
        """
        return {key: value for key, value in sorted(self.labels.items()) if _may_set(key, value)}

    def kubelet_taints(self) -> list[Taint]:
        """Returns the taints that the node joins with: its pool's, and the unregistered taint."""
        return sorted({*self.taints, UNREGISTERED})

    def kubelet_config(self) -> dict[str, Any]:
        """Returns the KubeletConfiguration fields, with all that sizes a node, defaults too."""
        settings = kubelet_settings(self.node_class)
        config = {
            **settings.other,
            "maxPods": self.kubelet.max_pods,
            "kubeReserved": {**self.kubelet.kube_reserved.quantities(), **settings.kube_reserved},
            "evictionHard": settings.eviction_hard,
        }
        if settings.system_reserved:
            config["systemReserved"] = settings.system_reserved
        return {name: _ordered(value) for name, value in sorted(config.items())}


def _may_set(key: str, value: str) -> bool:
    # Labels travel in an unquoted flag, so one that Kubernetes would refuse must not get there.
    match = _LABEL.fullmatch(f"{key}={value}")
    if match is None:
        return False
    domain = f".{match[1] or ''}"
    return key in _WELL_KNOWN or domain.endswith(_OPEN) or not domain.endswith(_RESTRICTED)


def _ordered(value: Any) -> Any:
    """Returns a plain, sorted copy, so that equal settings share one launch template."""
    if isinstance(value, Mapping):
        return {key: _ordered(value[key]) for key in sorted(value)}
    return [_ordered(item) for item in value] if isinstance(value, list | tuple) else value
