"""Finds user data and kubelet settings that nodes could not start from, or would ignore."""

import re
from collections.abc import Iterator

from dunnage.config.kubelet_settings import (
    AL2_FLAGS,
    BOTTLEROCKET_KEYS,
    UNPLANNABLE,
    kubelet_settings,
    reserved_cpus,
)
from dunnage.config.schema.values import INT32_MAX
from dunnage.config.user_parts import (
    MAX_USER_DATA,
    NODE_CONFIG,
    BadUserData,
    local_storage,
    mime_parts,
    table,
    toml_document,
)
from dunnage.model.node_classes import Family, KubeletConfig, NodeClass
from dunnage.model.quantity import parse_quantity
from dunnage.model.resources import CPU, MEMORY, STORAGE

Faults = Iterator[tuple[str, str]]

_USER_DATA = "spec.userData"
_RESERVABLE = (CPU, MEMORY, STORAGE, "pid")
_SIGNALS = (
    "memory.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
    "containerfs.available",
    "containerfs.inodesFree",
    "pid.available",
)
_RUNS_BOOTSTRAP = re.compile(rb"^[ \t]*(sudo +)?/etc/eks/bootstrap\.sh\s", re.MULTILINE)


def boot_faults(node_class: NodeClass) -> Faults:
    """Yields each fault of a class's `kubelet` and `userData`, as a field path and a cause."""
    yield from _field_faults(node_class)
    written = dict(_amount_faults(node_class.kubelet))
    yield from ((f"spec.kubelet.{field}", cause) for field, cause in written.items())
    if (size := len(node_class.user_data.encode())) > MAX_USER_DATA:
        yield _USER_DATA, f"is {size} bytes; EC2 takes 16 KB ({MAX_USER_DATA} bytes)"
        return
    try:
        for field, cause in _amount_faults(kubelet_settings(node_class)):
            if field not in written:
                yield _USER_DATA, f"{field}: {cause}"
        yield from ((_USER_DATA, cause) for cause in _clashes(node_class))
        reserved_cpus(node_class)  # raises if kubelet could not read them
    except BadUserData as error:
        yield _USER_DATA, str(error)


def _field_faults(node_class: NodeClass) -> Faults:
    family = node_class.family
    for name in node_class.kubelet.other:
        path = f"spec.kubelet.{name}"
        if name in UNPLANNABLE:
            yield path, f"a plan cannot allow for it: {UNPLANNABLE[name]}"
        elif family is Family.CUSTOM:
            yield path, "cannot reach kubelet, as a Custom class's user data is passed on untouched"
        elif (family is Family.AL2 and name not in AL2_FLAGS) or (
            family is Family.BOTTLEROCKET and name not in BOTTLEROCKET_KEYS
        ):
            yield path, f"is not supported for {family}; set it in userData"


def _amount_faults(kubelet: KubeletConfig) -> Faults:
    for field, count in (("maxPods", kubelet.max_pods), ("podsPerCore", kubelet.pods_per_core)):
        if count is not None and count > INT32_MAX:
            yield field, f"must be at most {INT32_MAX}"
    for field, amounts, names in (
        ("kubeReserved", kubelet.kube_reserved, _RESERVABLE),
        ("systemReserved", kubelet.system_reserved, _RESERVABLE),
        ("evictionHard", kubelet.eviction_hard, _SIGNALS),
    ):
        for name, text in amounts.items():
            if name not in names:
                yield f"{field}.{name}", f"is not one of {', '.join(names)}"
            elif cause := _amount_fault(text, may_be_share=names is _SIGNALS):
                yield f"{field}.{name}", cause


def _amount_fault(text: str, *, may_be_share: bool) -> str:
    is_share = may_be_share and text.endswith("%")
    try:
        amount = parse_quantity(text.removesuffix("%") if is_share else text)
    except ValueError as error:
        return str(error)
    if amount < 0:
        return "cannot be negative"
    return "cannot be more than 100%" if is_share and amount > 100 else ""


def _clashes(node_class: NodeClass) -> Iterator[str]:
    """Yields each way in which the user data works against the bootstrap that Dunnage adds."""
    text = node_class.user_data
    if node_class.family is Family.BOTTLEROCKET:
        document = toml_document(text)
        if table(document, "settings", "autoscaling").get("should-wait"):
            yield "sets autoscaling.should-wait, but these nodes join no Auto Scaling group"
    elif node_class.family is Family.AL2:
        for part in mime_parts(text):
            if part.content_type == NODE_CONFIG:
                yield "has a NodeConfig, which only AL2023 reads"
            elif _RUNS_BOOTSTRAP.search(part.body):
                yield "runs bootstrap.sh, as Dunnage does; remove it or use amiFamily: Custom"
    elif (
        node_class.family is Family.AL2023
        and node_class.instance_store_raid
        and local_storage(text) not in (None, "RAID0")
    ):
        yield "sets a localStorage.strategy other than that of instanceStorePolicy: RAID0"
