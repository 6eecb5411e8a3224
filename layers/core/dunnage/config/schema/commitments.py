"""The schema of the Savings Plans and Reserved Instances that the Settings list."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator

from dunnage.config.schema.node_overlay import NodeRequirement, compiled_requirements
from dunnage.config.schema.section import Section, left_out
from dunnage.config.schema.values import Count, Dollars, Name, shown_as
from dunnage.model import pricing

_DISCOUNT = re.compile(r"([+-]?(?:\d{1,9}(?:\.\d{1,20})?|\.\d{1,20})) ?(%?)", re.ASCII)


def _discount(value: Any) -> float:
    text = str(value).strip()
    if not (parts := _DISCOUNT.fullmatch(text)):
        raise ValueError(f"{text[:100]!r} is not a discount, such as 28% or 0.28")
    number = float(parts[1])
    share = number / 100 if parts[2] else number
    if share < 0:
        raise ValueError(f"must not be negative, but is {text}; write 28% off as 28% or 0.28")
    if share >= 1:
        advice = f"; did you mean {text}%?" if not parts[2] and number < 100 else ""
        raise ValueError(f"must be below 100%, but {text} is {share:.0%}{advice}")
    return share


class Commitment(Section):
    """This cluster's share of one Savings Plan, or of some Reserved Instances."""

    name: Name
    requirements: tuple[NodeRequirement, ...] = Field(
        (), max_length=100, description="The on-demand nodes that can use it; by default, all."
    )
    hourly: Dollars | None = Field(
        None, description="For a Savings Plan: dollars an hour, paid whether used or not."
    )
    count: Count | None = Field(
        None,
        validate_default=True,
        description="For Reserved Instances, in place of `hourly`: how many nodes they cover.",
    )
    discount: Annotated[
        float, BeforeValidator(_discount), shown_as("share or percentage", "string", "number")
    ] = Field(description="Off the on-demand price, as `28%` or `0.28`.")

    @field_validator("count")
    @classmethod
    def _is_the_only_size(cls, count: int | None, info: ValidationInfo) -> int | None:
        choice = "hourly, for a Savings Plan, or count, for Reserved Instances"
        if count is None and left_out(info, "hourly"):
            raise ValueError(f"give either {choice}")
        if count is not None and not left_out(info, "hourly"):
            raise ValueError(f"give {choice}, but not both")
        return count

    def compiled(self) -> pricing.Commitment:
        requirements = compiled_requirements(self.requirements)
        return pricing.Commitment(self.name, requirements, self.discount, self.hourly, self.count)


def _named_apart(commitments: tuple[Commitment, ...]) -> tuple[Commitment, ...]:
    names = [commitment.name for commitment in commitments]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"two commitments are named {repeated}")
    return commitments


Commitments = Annotated[tuple[Commitment, ...], Field(max_length=50), AfterValidator(_named_apart)]
