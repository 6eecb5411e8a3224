"""The kubelet settings that a class's nodes run with."""

from dataclasses import replace
from functools import lru_cache

from dunnage.model.node_classes import KubeletConfig, NodeClass

_EVICTION_HARD = {
    "memory.available": "100Mi",
    "nodefs.available": "10%",
    "nodefs.inodesFree": "5%",
}


@lru_cache(maxsize=256)
def kubelet_settings(node_class: NodeClass) -> KubeletConfig:
    kubelet = node_class.kubelet
    return replace(kubelet, eviction_hard={**_EVICTION_HARD, **kubelet.eviction_hard})
