"""The schema of a pool's `disruption`: when its nodes may be removed, and how many at once."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, ClassVar, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, Field, ValidationInfo, field_validator

from dunnage.config.schema.section import Section, left_out
from dunnage.config.schema.values import Duration, DurationOrNever, Text, matching
from dunnage.model import pools
from dunnage.model.pools import Consolidation

_MACROS = {
    "@annually": "0 0 1 1 *",
    "@yearly": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}


def _schedule(written: str) -> str:
    # Karpenter's cron library takes `?` for `*`.
    fields = _MACROS.get(written.strip(), written).replace("?", "*").split()
    if "TZ=" in written:
        raise ValueError(
            "give the time zone apart from the schedule: a budget's timeZone, or a buffer's"
            " dunnage/time-zone"
        )
    if len(fields) != 5:
        raise ValueError(f"{written!r} is not five cron fields, or a macro such as @daily")
    try:
        CronSim(" ".join(fields), datetime(2000, 1, 1, tzinfo=UTC))
    except CronSimError as error:
        raise ValueError(f"{written!r} is not a cron schedule: {str(error).lower()}") from None
    return " ".join(fields)


def _time_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone such as Europe/Berlin") from None
    return name


Schedule = Annotated[Text, AfterValidator(_schedule)]
TimeZone = Annotated[Text, AfterValidator(_time_zone)]


class Budget(Section):
    """A limit on how many of a pool's nodes may be leaving at once, always or on a schedule."""

    nodes: Annotated[
        Text, matching(r"(100|\d{1,2})%|\d{1,9}", "a number of nodes or a percentage up to 100%")
    ] = Field("10%", description="How many may be leaving at once; a percentage rounds up.")
    reasons: tuple[Literal["Empty", "Underutilized", "GrowAtCap", "Expired", "Drifted"], ...] = (
        Field((), description="The removals that it holds back; all of these when left out.")
    )
    schedule: Schedule | None = Field(
        None, description="Cron times at which the budget comes into force; always when left out."
    )
    duration: Duration | None = Field(
        None, validate_default=True, description="How long it stays in force each time."
    )
    time_zone: TimeZone = Field("UTC", description="The time zone of `schedule`. *Dunnage only.*")

    @field_validator("duration")
    @classmethod
    def _goes_with_schedule(cls, span: timedelta | None, info: ValidationInfo) -> timedelta | None:
        if span is None and info.data.get("schedule"):
            raise ValueError("is required with schedule")
        if span is not None and left_out(info, "schedule"):
            raise ValueError("needs a schedule that says when it starts")
        if span is not None and span < timedelta(minutes=1):
            raise ValueError("must be at least 1m")
        return span

    @field_validator("time_zone")
    @classmethod
    def _needs_schedule(cls, name: str, info: ValidationInfo) -> str:
        if name != "UTC" and left_out(info, "schedule"):
            raise ValueError("has no effect without a schedule")
        return name

    def compiled(self) -> pools.Budget:
        return pools.Budget(
            nodes=int(self.nodes.removesuffix("%")),
            is_percentage=self.nodes.endswith("%"),
            reasons=frozenset(self.reasons),
            schedule=self.schedule,
            duration=self.duration,
            time_zone=self.time_zone,
        )


class Disruption(Section):
    """The rules for when a pool's nodes may be removed, and how many at once."""

    hints: ClassVar = {"expireAfter": "in v1 it is spec.template.spec.expireAfter"}

    consolidation_policy: Consolidation = Field(
        Consolidation.WHEN_UNDERUTILIZED, description="Which nodes may go in order to save money."
    )
    consolidate_after: DurationOrNever = Field(
        "0s",
        validate_default=True,
        description="How long a node must go without a pod arriving or leaving first.",
    )
    budgets: tuple[Budget, ...] = Field(
        default_factory=lambda: (Budget(),),
        max_length=50,
        description="The tightest one in force holds. One of 10% when left out.",
    )

    @field_validator("consolidation_policy", mode="before")
    @classmethod
    def _is_not_the_older_name(cls, policy: Any) -> Any:
        if policy == "WhenUnderutilized":
            raise ValueError("WhenUnderutilized is the v1beta1 name of WhenEmptyOrUnderutilized")
        return policy
