"""Merges the kubelet settings that a class's nodes run with: `spec.kubelet` and `userData`'s.

The planner and the user data both take them from here, so they cannot disagree.
"""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, TypeVar

from dunnage.config.user_parts import BadUserData, node_configs, table, toml_document
from dunnage.model.node_classes import Family, KubeletConfig, NodeClass

_T = TypeVar("_T")

# The fields that `spec.kubelet` may set on AL2, besides those that size a node.
AL2_FLAGS = {
    "clusterDNS": "cluster-dns",
    "cpuCFSQuota": "cpu-cfs-quota",
    "evictionMaxPodGracePeriod": "eviction-max-pod-grace-period",
    "evictionSoft": "eviction-soft",
    "evictionSoftGracePeriod": "eviction-soft-grace-period",
    "imageGCHighThresholdPercent": "image-gc-high-threshold",
    "imageGCLowThresholdPercent": "image-gc-low-threshold",
}
# Each field's name under Bottlerocket's [settings.kubernetes].
BOTTLEROCKET_KEYS = {
    "clusterDNS": "cluster-dns-ip",
    "cpuCFSQuota": "cpu-cfs-quota-enforced",
    "evictionHard": "eviction-hard",
    "evictionMaxPodGracePeriod": "eviction-max-pod-grace-period",
    "evictionSoft": "eviction-soft",
    "evictionSoftGracePeriod": "eviction-soft-grace-period",
    "imageGCHighThresholdPercent": "image-gc-high-threshold-percent",
    "imageGCLowThresholdPercent": "image-gc-low-threshold-percent",
    "kubeReserved": "kube-reserved",
    "maxPods": "max-pods",
    "systemReserved": "system-reserved",
}

_CPU_RANGE = re.compile(r"(\d{1,4})(?:-(\d{1,4}))?", re.ASCII)
_EVICTION_HARD = {"memory.available": "100Mi", "nodefs.available": "10%", "nodefs.inodesFree": "5%"}
_USE_POOL = "set taints or startupTaints in the NodePool"
# Settings that would change what a node offers, or who may run on it, behind the planner's back.
UNPLANNABLE = {
    "registerWithTaints": _USE_POOL,
    "--register-with-taints": _USE_POOL,
    "node-taints": _USE_POOL,
    "maxPodsExpression": "set spec.kubelet.maxPods or podsPerCore",
    "--pods-per-core": "set spec.kubelet.podsPerCore",
    "--kube-reserved": "set spec.kubelet.kubeReserved",
    "--system-reserved": "set spec.kubelet.systemReserved",
    "--eviction-hard": "set spec.kubelet.evictionHard",
    "--reserved-cpus": "set spec.kubelet.kubeReserved.cpu",
    "reservedSystemCPUs": "set spec.kubelet.kubeReserved.cpu",
}


@lru_cache(maxsize=256)
def kubelet_settings(node_class: NodeClass) -> KubeletConfig:
    """Returns `spec.kubelet` merged with the kubelet settings in the class's `userData`.

    Raises BadUserData, but never for a class that has passed validation.
    """
    written, own = node_class.kubelet, settings_in_user_data(node_class)
    for name, value in written.other.items():
        _agreed(name, _plain(value), _plain(own.get(name)))
    return KubeletConfig(
        max_pods=_count("maxPods", written.max_pods, own),
        pods_per_core=_count("podsPerCore", written.pods_per_core, own),
        kube_reserved=_amounts("kubeReserved", written.kube_reserved, own),
        system_reserved=_amounts("systemReserved", written.system_reserved, own),
        eviction_hard=_EVICTION_HARD | _amounts("evictionHard", written.eviction_hard, own),
        other=written.other,
    )


def reserved_cpus(node_class: NodeClass) -> frozenset[int]:
    """Returns the ids of the CPUs that Bottlerocket's `reserved-cpus` keeps from pods.

    Kubelet reserves them in place of the cpu of kubeReserved and systemReserved. Raises BadUserData
    for a list that kubelet cannot read.
    """
    if node_class.family is not Family.BOTTLEROCKET:
        return frozenset()
    settings = table(toml_document(node_class.user_data), "settings", "kubernetes")
    written = settings.get("reserved-cpus", "")
    if written == "":
        return frozenset()
    cpus: set[int] = set()
    for item in str(written).split(","):
        match = _CPU_RANGE.fullmatch(item.strip()) if isinstance(written, str) else None
        ids = range(int(match[1]), int(match[2] or match[1]) + 1) if match else ()
        if not ids:
            raise BadUserData('sets a reserved-cpus that is not a quoted list such as "0-1,4"')
        cpus.update(ids)
    return frozenset(cpus)


def huge_pages(node_class: NodeClass) -> int:
    """Returns how many 2Mi huge pages Bottlerocket's `vm.nr_hugepages` sets aside at boot.

    Raises BadUserData for a value that is no such number.
    """
    if node_class.family is not Family.BOTTLEROCKET:
        return 0
    sysctls = table(toml_document(node_class.user_data), "settings", "kernel", "sysctl")
    written = sysctls.get("vm.nr_hugepages", sysctls.get("vm/nr_hugepages", "0"))
    if not isinstance(written, str) or not re.fullmatch("[0-9]{1,9}", written):
        raise BadUserData('sets a vm.nr_hugepages that is not a quoted number such as "512"')
    return int(written)


def settings_in_user_data(node_class: NodeClass) -> dict[str, Any]:
    """Returns the kubelet settings in `userData`, by KubeletConfiguration's names."""
    own: dict[str, Any] = {}
    if node_class.family is Family.BOTTLEROCKET:
        own = table(toml_document(node_class.user_data), "settings", "kubernetes")
        own |= {name: own[key] for name, key in BOTTLEROCKET_KEYS.items() if key in own}
    elif node_class.family is Family.AL2023:
        own = _in_node_configs(node_class.user_data)
    for name, advice in UNPLANNABLE.items():
        if name in own:
            raise BadUserData(f"sets {name}, which a plan cannot allow for: {advice}")
    return own


def _in_node_configs(user_data: str) -> dict[str, Any]:
    """Returns the NodeConfigs' kubelet settings, merged: later parts win, and flags beat config."""
    own: dict[str, Any] = {}
    for spec in node_configs(user_data):
        kubelet = table(spec, "kubelet")
        for name, value in table(spec, "kubelet", "config").items():
            is_merged = isinstance(value, dict) and isinstance(own.get(name), dict)
            own[name] = own[name] | value if is_merged else value
        own |= dict(kubelet_flags(kubelet.get("flags") or []))
        own |= {name: kubelet[name] for name in UNPLANNABLE if name in kubelet}
    if (flag := own.get("--max-pods")) is not None:
        try:
            own["maxPods"] = int(flag) if isinstance(flag, str) and flag.isdecimal() else flag
        except ValueError:
            raise BadUserData("sets a --max-pods with too many digits") from None
    return own


def kubelet_flags(flags: object) -> Iterator[tuple[str, str]]:
    """Yields the name and value of each flag in a NodeConfig's `kubelet.flags`."""
    if not isinstance(flags, list) or not all(isinstance(flag, str) for flag in flags):
        raise BadUserData("has kubelet.flags that are not a list of strings")
    words = " ".join(flags).split()
    for word, following in zip(words, [*words[1:], ""], strict=False):
        name, has_value, value = word.partition("=")
        if name.startswith("--"):
            yield name, value if has_value else following


def _count(name: str, written: int | None, own: Mapping[str, Any]) -> int | None:
    in_user_data = own.get(name)
    if in_user_data is not None and (type(in_user_data) is not int or in_user_data < 0):
        raise BadUserData(f"sets a {name} that is not a whole number")
    return _agreed(name, written, in_user_data)


def _amounts(name: str, written: Mapping[str, str], own: Mapping[str, Any]) -> dict[str, str]:
    amounts = dict(written)
    for key, in_user_data in table(own, name).items():
        if not isinstance(in_user_data, str):
            raise BadUserData(f"sets a {name}.{key} that is not a quoted quantity")
        amounts[str(key)] = _agreed(f"{name}.{key}", written.get(key), in_user_data) or ""
    return amounts


def _plain(value: Any) -> Any:
    """Returns a comparable form: Bottlerocket takes 85 or "85", and a DNS address or a list."""
    if isinstance(value, list | tuple):
        return value[0] if len(value) == 1 else list(value)
    return str(value) if isinstance(value, int) else value


def _agreed(name: str, written: _T | None, in_user_data: _T | None) -> _T | None:
    """Returns whichever of the two values is set. Raises BadUserData if both are, and differ."""
    if written is not None and in_user_data is not None and written != in_user_data:
        raise BadUserData(f"sets {name} differently from spec.kubelet; keep one of the two")
    return in_user_data if written is None else written
