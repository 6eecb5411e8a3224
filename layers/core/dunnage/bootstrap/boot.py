"""Gathers the inputs of a node's user data, and derives kubelet's settings from them."""

from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import ip_network
from typing import Any

from dunnage.config.kubelet_settings import kubelet_settings
from dunnage.model.disks import Disk
from dunnage.model.labels import kubelet_may_set
from dunnage.model.node_classes import NodeClass
from dunnage.model.plan import KubeletSizing
from dunnage.model.supply import ClusterInfo
from dunnage.model.taints import UNREGISTERED, Taint

_DNS_OFFSET = 10  # of the cluster's DNS service within the service range


@dataclass(frozen=True, slots=True)
class Boot:
    """Everything that one node's user data depends on."""

    cluster: ClusterInfo
    node_class: NodeClass
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    kubelet: KubeletSizing
    disk: Disk
    image_name: str = ""  # empty when not known

    def dns_address(self) -> str:
        """Returns the address that EKS gives the cluster's DNS service."""
        return str(ip_network(self.cluster.service_cidr)[_DNS_OFFSET])

    def kubelet_labels(self) -> dict[str, str]:
        """Returns the node's labels that kubelet may set.

        Given any other, kubelet does not start, so those are set at registration.
        """
        return {
            key: value for key, value in sorted(self.labels.items()) if kubelet_may_set(key, value)
        }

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


def _ordered(value: Any) -> Any:
    """Returns a plain, sorted copy, so that equal settings share one launch template."""
    if isinstance(value, Mapping):
        return {key: _ordered(value[key]) for key in sorted(value)}
    return [_ordered(item) for item in value] if isinstance(value, list | tuple) else value
