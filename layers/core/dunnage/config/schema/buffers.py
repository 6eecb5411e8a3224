"""The schemas of CapacityBuffer, and of the PodTemplate that gives the shape of its pods."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, ValidationInfo, field_validator

from dunnage.config.schema.disruption import Schedule, TimeZone
from dunnage.config.schema.section import Metadata, Section, left_out
from dunnage.config.schema.values import NUMBER, Duration, LabelKey, Name, Natural, Quantity, Word
from dunnage.model.buffers import MAX_BUFFER_PODS, Buffer
from dunnage.model.resources import parse_amount

SCHEDULE, DURATION, TIME_ZONE = "dunnage/schedule", "dunnage/duration", "dunnage/time-zone"


class NamespacedMetadata(Metadata):
    """The `metadata` of an object that lives in a namespace."""

    namespace: Name = "default"

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


class BufferAnnotations(Section):
    """The annotations that make a buffer keep its room only at some times. *Dunnage only.*"""

    schedule: Schedule | None = Field(
        None, alias=SCHEDULE, description="Cron times at which it comes on; always when left out."
    )
    duration: Duration | None = Field(
        None, alias=DURATION, validate_default=True, description="How long it stays on each time."
    )
    time_zone: TimeZone = Field(
        "UTC", alias=TIME_ZONE, description="The time zone of the schedule."
    )

    @field_validator("duration")
    @classmethod
    def _goes_with_schedule(cls, span: timedelta | None, info: ValidationInfo) -> timedelta | None:
        if span is None and info.data.get("schedule"):
            raise ValueError(f"is required with {SCHEDULE}")
        if span is not None and span < timedelta(minutes=1):
            raise ValueError("must be at least 1m")
        return span

    @field_validator("duration", "time_zone")
    @classmethod
    def _needs_schedule(cls, value: Any, info: ValidationInfo) -> Any:
        if value is not None and left_out(info, "schedule"):
            raise ValueError(f"has no effect without {SCHEDULE}")
        return value


class BufferMetadata(NamespacedMetadata):
    """A buffer's `metadata`. Only the annotations that start with `dunnage/` are read."""

    annotations: BufferAnnotations = Field(default_factory=BufferAnnotations)


class PodTemplateRef(Section):
    """A PodTemplate in the buffer's namespace."""

    name: Name


class ScalableRef(Section):
    """A workload in the buffer's namespace."""

    hints: ClassVar = {"apiVersion": "write apiGroup: apps"}

    api_group: Literal["apps", ""] = "apps"
    kind: Literal["Deployment", "StatefulSet", "ReplicaSet"]
    name: Word


class CapacityBufferSpec(Section):
    """The pods that a buffer keeps room for."""

    provisioning_strategy: Literal["buffer.x-k8s.io/active-capacity"] = (
        "buffer.x-k8s.io/active-capacity"
    )
    scalable_ref: ScalableRef | None = Field(
        None, description="The workload whose pods to keep room for."
    )
    pod_template_ref: PodTemplateRef | None = Field(
        None,
        validate_default=True,
        description="The PodTemplate whose pods to keep room for, in place of `scalableRef`.",
    )
    percentage: Natural | None = Field(
        None, description="Pods, as a percentage of the workload's replicas, rounded up."
    )
    limits: dict[LabelKey, Quantity] = Field(
        {},
        description="The most that the pods may request together. Without `replicas` or "
        "`percentage`, room is kept for as many pods as that allows.",
    )
    replicas: Annotated[int, Field(ge=0, le=MAX_BUFFER_PODS), NUMBER] | None = Field(
        None,
        validate_default=True,
        description="How many pods. With `percentage`, the larger of the two counts.",
    )

    @field_validator("pod_template_ref")
    @classmethod
    def _is_the_only_shape(cls, reference: Any, info: ValidationInfo) -> Any:
        if reference is None and left_out(info, "scalable_ref"):
            raise ValueError("is required, unless there is a scalableRef")
        if reference is not None and info.data.get("scalable_ref"):
            raise ValueError("may not be set together with scalableRef")
        return reference

    @field_validator("percentage")
    @classmethod
    def _has_a_workload(cls, percentage: int, info: ValidationInfo) -> int:
        if left_out(info, "scalable_ref"):
            raise ValueError("needs a scalableRef, whose replicas it is a percentage of")
        return percentage

    @field_validator("replicas")
    @classmethod
    def _has_a_size(cls, replicas: int | None, info: ValidationInfo) -> int | None:
        if replicas is None and left_out(info, "percentage", "limits"):
            raise ValueError("is required, unless percentage or limits gives the size")
        return replicas


class CapacityBuffer(Section):
    """Room that is kept ready for pods that are yet to come; see [buffers](buffers.md)."""

    api_version: Literal["autoscaling.x-k8s.io/v1beta1", "autoscaling.x-k8s.io/v1alpha1"]
    kind: Literal["CapacityBuffer"]
    metadata: BufferMetadata
    spec: CapacityBufferSpec

    @property
    def template_key(self) -> str | None:
        """The `namespace/name` of the PodTemplate that it names, if it names one."""
        reference = self.spec.pod_template_ref
        return f"{self.metadata.namespace}/{reference.name}" if reference else None

    def compiled(self, templates: Mapping[str, Mapping[str, Any]]) -> Buffer:
        """Returns the buffer, given the `template` of each PodTemplate by `namespace/name`."""
        spec, window = self.spec, self.metadata.annotations
        source = spec.scalable_ref or spec.pod_template_ref
        assert source is not None
        return Buffer(
            namespace=self.metadata.namespace,
            name=self.metadata.name,
            source_kind=spec.scalable_ref.kind if spec.scalable_ref else "PodTemplate",
            source_name=source.name,
            template=templates.get(self.template_key or ""),
            replicas=spec.replicas,
            percentage=spec.percentage,
            limits={name: parse_amount(name, amount) for name, amount in spec.limits.items()},
            schedule=window.schedule,
            duration=window.duration or timedelta(0),
            time_zone=window.time_zone,
        )


class PodTemplate(Section):
    """The pod that a CapacityBuffer keeps room for. It is applied together with the buffer."""

    hints: ClassVar = {"spec": "a PodTemplate has the pod's spec under template:"}

    api_version: Literal["v1"]
    kind: Literal["PodTemplate"]
    metadata: NamespacedMetadata
    template: dict[str, Any] = Field(description="A pod's `metadata` and `spec`.")
