"""Finds user data and kubelet settings that nodes could not start from, or would ignore."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from dunnage.config.faults import suggestion
from dunnage.config.kubelet_fields import KUBELET_FIELDS, value_fault
from dunnage.config.kubelet_settings import (
    AL2_FLAGS,
    BOTTLEROCKET_KEYS,
    UNPLANNABLE,
    huge_pages,
    kubelet_flags,
    kubelet_settings,
    reserved_cpus,
    settings_in_user_data,
)
from dunnage.config.schema.values import INT32_MAX
from dunnage.config.user_parts import (
    MAX_USER_DATA,
    NODE_CONFIG,
    BadUserData,
    local_storage,
    mime_parts,
    node_configs,
    table,
    toml_document,
)
from dunnage.model.labels import kubelet_may_set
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
_IMAGE_GC_DEFAULTS = {"imageGCLowThresholdPercent": 80, "imageGCHighThresholdPercent": 85}
_IMAGE_GC_FLAGS = tuple(f"--{AL2_FLAGS[name]}" for name in _IMAGE_GC_DEFAULTS)
_NEEDED_TO_JOIN = ("providerID", "registerNode", "runOnce")
_LOCAL_STRATEGIES = ("RAID0", "RAID10", "Mount")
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
        yield from _image_gc_faults(node_class)
        reserved_cpus(node_class)  # these two raise if the node could not read them
        huge_pages(node_class)
    except BadUserData as error:
        yield _USER_DATA, str(error)


def _field_faults(node_class: NodeClass) -> Faults:
    family = node_class.family
    for name, value in node_class.kubelet.other.items():
        path = f"spec.kubelet.{name}"
        if name in UNPLANNABLE:
            yield path, f"a plan cannot allow for it: {UNPLANNABLE[name]}"
        elif name not in KUBELET_FIELDS:
            advice = suggestion(name, KUBELET_FIELDS) or ": a newer kubelet's can go in userData"
            yield path, f"unknown field{advice}"
        elif name in _NEEDED_TO_JOIN:
            yield path, "is set by the image, and the node would not join with another value"
        elif cause := value_fault(name, value):
            yield path, cause
        elif family is Family.CUSTOM:
            yield path, "cannot reach kubelet, as a Custom class's user data is passed on untouched"
        elif (family is Family.AL2 and name not in AL2_FLAGS) or (
            family is Family.BOTTLEROCKET and name not in BOTTLEROCKET_KEYS
        ):
            yield path, f"is not supported for {family}; set it in userData"


def _image_gc_faults(node_class: NodeClass) -> Faults:
    """Yields a fault unless the low threshold is under the high one, as kubelet requires."""
    written = node_class.kubelet.other
    given = {**settings_in_user_data(node_class), **written}
    low, high = (
        str(given.get(flag, given.get(name, usual)))
        for flag, (name, usual) in zip(_IMAGE_GC_FLAGS, _IMAGE_GC_DEFAULTS.items(), strict=True)
    )
    if re.fullmatch("[0-9]{1,3} [0-9]{1,3}", f"{low} {high}") and int(low) >= int(high):
        paths = [f"spec.kubelet.{name}" for name in _IMAGE_GC_DEFAULTS if name in written]
        yield (
            paths[0] if paths else _USER_DATA,
            f"kubelet would not start: imageGCLowThresholdPercent ({low}) must be less than "
            f"imageGCHighThresholdPercent ({high}); set both",
        )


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
        yield from _label_faults(table(document, "settings", "kubernetes", "node-labels").items())
    elif node_class.family is Family.AL2:
        for part in mime_parts(text):
            if part.content_type == NODE_CONFIG:
                yield "has a NodeConfig, which only AL2023 reads"
            elif _RUNS_BOOTSTRAP.search(part.body):
                yield "runs bootstrap.sh, as Dunnage does; remove it or use amiFamily: Custom"
    elif node_class.family is Family.AL2023:
        for spec in node_configs(text):
            yield from _node_config_faults(spec)
        if node_class.instance_store_raid and local_storage(text) not in (None, "RAID0"):
            yield "sets a localStorage.strategy other than that of instanceStorePolicy: RAID0"


def _node_config_faults(spec: Mapping[str, Any]) -> Iterator[str]:
    """Yields each part of a NodeConfig at which nodeadm, containerd or kubelet would stop."""
    for name, value in kubelet_flags(table(spec, "kubelet").get("flags") or []):
        if name == "--node-labels":
            pairs = (pair.partition("=") for pair in value.strip("\"'").split(",") if pair)
            # A value may be a variable that an earlier script fills in, so only keys are judged.
            yield from _label_faults((key, "") for key, _, _ in pairs)
    for name, setting in table(spec, "kubelet", "config").items():
        if cause := value_fault(name, setting):
            yield f"kubelet.config.{name} {cause}"
    if not all(isinstance(gate, bool) for gate in table(spec, "featureGates").values()):
        yield "has featureGates that are not true or false"
    if table(spec, "instance", "localStorage").get("strategy") not in (None, *_LOCAL_STRATEGIES):
        yield f"has a localStorage.strategy that is none of {', '.join(_LOCAL_STRATEGIES)}"
    table(spec, "containerd", "baseRuntimeSpec")  # raises unless it is a mapping
    config = table(spec, "containerd").get("config")
    if not isinstance(config, str | None):
        yield "has a containerd.config that is not text; write TOML under `config: |`"
        return
    try:
        tomllib.loads(config or "")
    except (ValueError, RecursionError) as error:
        yield f"has a containerd.config that is not TOML: {error}"


def _label_faults(labels: Iterable[tuple[str, object]]) -> Iterator[str]:
    for key, value in labels:
        if not kubelet_may_set(key, ""):
            yield f"has the label {key}, which kubelet may not set; put it in the NodePool's labels"
        elif not isinstance(value, str) or not kubelet_may_set(key, value):
            yield f"gives the label {key} a value that is not a valid, quoted label value"
