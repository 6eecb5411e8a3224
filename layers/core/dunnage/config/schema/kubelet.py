"""The schema of a class's `kubelet`."""

import re
from ipaddress import ip_address
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field, ValidationInfo, field_validator

from dunnage.config.schema.section import Section
from dunnage.config.schema.values import (
    INT32_MAX,
    NUMBER,
    DurationText,
    Natural,
    Percent,
    Quantity,
    Text,
    quantity,
)
from dunnage.model.node_classes import KubeletConfig

Reservable = Literal["cpu", "memory", "ephemeral-storage", "pid"]
Signal = Literal[
    "memory.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
    "pid.available",
]

_SIZING = {"max_pods", "pods_per_core", "kube_reserved", "system_reserved", "eviction_hard"}


def _threshold(text: str) -> str:
    if not text.endswith("%"):
        quantity(text)
    elif not re.fullmatch(r"(\d{1,2}(\.\d{1,9})?|100(\.0+)?)%", text, re.ASCII):
        raise ValueError(f"{text!r} is not a percentage from 0% to 100%")
    return text.strip()


Threshold = Annotated[Text, AfterValidator(_threshold)]
Address = Annotated[Text, AfterValidator(lambda text: str(ip_address(text)))]


class Kubelet(Section):
    """The kubelet settings of a class's nodes."""

    # The checks know the other fields of a KubeletConfiguration, and refuse any unknown name.
    model_config = ConfigDict(extra="allow")

    max_pods: Annotated[int, Field(ge=1, le=INT32_MAX), NUMBER] | None = Field(
        None, description="In place of the limit that the type's network interfaces set."
    )
    pods_per_core: Natural | None = Field(None, description="Caps pods by vCPU count; 0 is off.")
    kube_reserved: dict[Reservable, Quantity] = Field(
        {}, description="Each entry replaces the amount that Dunnage works out for the type."
    )
    system_reserved: dict[Reservable, Quantity] = Field({}, description="Kept for the OS.")
    eviction_hard: dict[Signal, Threshold] = Field(
        {}, description="Quantities or percentages. These reduce what a node offers."
    )
    eviction_soft: dict[Signal, Threshold] = Field({}, description="Quantities or percentages.")
    eviction_soft_grace_period: dict[Signal, DurationText] = Field(
        {}, validate_default=True, description="One for each signal in `evictionSoft`."
    )
    eviction_max_pod_grace_period: Natural | None = Field(None, description="Seconds.")
    image_gc_high: Percent | None = Field(None, alias="imageGCHighThresholdPercent")
    image_gc_low: Percent | None = Field(None, alias="imageGCLowThresholdPercent")
    cpu_cfs_quota: bool | None = Field(None, alias="cpuCFSQuota")
    cluster_dns: tuple[Address, ...] = Field((), alias="clusterDNS", description="IP addresses.")

    @field_validator("eviction_soft_grace_period")
    @classmethod
    def _match_the_signals(cls, periods: dict[str, str], info: ValidationInfo) -> dict[str, str]:
        if unmatched := periods.keys() ^ info.data.get("eviction_soft", periods).keys():
            names = ", ".join(sorted(unmatched))
            raise ValueError(f"{names} must be in both evictionSoft and evictionSoftGracePeriod")
        return periods

    @field_validator("image_gc_low")
    @classmethod
    def _is_below_high(cls, low: int | None, info: ValidationInfo) -> int | None:
        high = info.data.get("image_gc_high")
        if low is not None and high is not None and low >= high:
            raise ValueError(f"must be less than imageGCHighThresholdPercent, which is {high}")
        return low

    def compiled(self) -> KubeletConfig:
        other = self.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude=_SIZING)
        return KubeletConfig(**self.model_dump(include=_SIZING), other=other)
