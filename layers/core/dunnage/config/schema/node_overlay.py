"""The schema of NodeOverlay, which changes the price or the resources of some nodes."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
)

from dunnage.config.schema.node_pool import Requirement
from dunnage.config.schema.section import Metadata, Section
from dunnage.config.schema.values import NUMBER, Dollars, LabelKey, Quantity, shown_as
from dunnage.model import labels, resources
from dunnage.model.pricing import OF_THE_TYPE, Overlay, PriceChange
from dunnage.model.requirements import Requirements, ValueSet
from dunnage.model.resources import HUGE_PAGES

_ADJUSTMENT = re.compile(r"([+-](?:\d{1,6}(?:\.\d{1,12})?|\.\d{1,12}))(%?)", re.ASCII)


class NodeRequirement(Requirement):
    """A condition on one label of the nodes that an overlay or a commitment applies to."""

    @field_validator("key", mode="wrap")
    @classmethod
    def _may_name_a_pool(cls, key: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        if key == labels.KARPENTER_NODE_CLASS:
            return labels.NODE_CLASS
        return key if key in (labels.POOL, labels.NODE_CLASS) else validate(key)

    @field_validator("min_values")
    @classmethod
    def _is_for_pools(cls, least: int | None) -> None:
        raise ValueError("only a NodePool's requirements take it")


def compiled_requirements(terms: Iterable[Requirement]) -> Requirements:
    """Returns the requirements that all these conditions hold."""
    return Requirements.of((term.key, ValueSet.of(term.operator, term.values)) for term in terms)


def _adjustment(value: Any) -> str:
    text = str(value).strip()
    if not (parts := _ADJUSTMENT.fullmatch(text)):
        # YAML reads a bare +0.5 as a number, and the sign is lost.
        raise ValueError(
            f'{text[:100]!r} is not a signed amount or percentage, such as "+0.5" or "-10%"; '
            "write it in quotes, with its sign"
        )
    if parts[2] and float(parts[1]) < -100:
        raise ValueError(f"{text} would take off more than the whole price; the least is -100%")
    return text


def _extended_resource(name: str) -> str:
    if name in OF_THE_TYPE:
        raise ValueError(f"{name} comes from the instance type; an overlay adds other resources")
    if "/" not in name and not name.startswith(HUGE_PAGES):
        raise ValueError(f"{name} is not an extended resource, such as smarter-devices/fuse")
    return name


Adjustment = Annotated[
    str, BeforeValidator(_adjustment), shown_as("signed dollars or percentage", "string", "number")
]


class NodeOverlaySpec(Section):
    """Which nodes an overlay applies to, and what it changes."""

    hints: ClassVar = {"resources": "write them under capacity"}

    requirements: tuple[NodeRequirement, ...] = Field(
        max_length=100,
        description="On well-known labels, `karpenter.sh/nodepool` and the labels of pools. "
        "`[]` matches every node.",
    )
    price: Dollars | None = Field(
        None, description="Dollars an hour, in place of the instance's list price."
    )
    price_adjustment: Adjustment | None = Field(
        None, description='Added to the list price: dollars an hour, as `"-0.05"`, or `"+10%"`.'
    )
    capacity: dict[Annotated[LabelKey, AfterValidator(_extended_resource)], Quantity] = Field(
        {}, description="Extended resources that the nodes advertise once they have started."
    )
    weight: Annotated[int, Field(ge=0, le=10_000), NUMBER] = Field(
        0, description="Of the overlays that set a node's price, or one resource, the highest wins."
    )

    @field_validator("price_adjustment")
    @classmethod
    def _is_the_only_price(cls, adjustment: str, info: ValidationInfo) -> str:
        if info.data.get("price") is not None:
            raise ValueError("may not be set together with price")
        return adjustment

    def price_change(self) -> PriceChange | None:
        """Returns what `price` or `priceAdjustment` does to a list price, if either is set."""
        if self.price is not None:
            return PriceChange(0.0, self.price)
        if self.price_adjustment is None:
            return None
        number = float(self.price_adjustment.removesuffix("%"))
        is_percentage = self.price_adjustment.endswith("%")
        return PriceChange(1 + number / 100) if is_percentage else PriceChange(1.0, number)


class NodeOverlay(Section):
    """Another price, or more resources, for some nodes; see [prices](prices.md)."""

    api_version: Literal["karpenter.sh/v1alpha1"]
    kind: Literal["NodeOverlay"]
    metadata: Metadata
    spec: NodeOverlaySpec

    def compiled(self) -> Overlay:
        spec = self.spec
        return Overlay(
            name=self.metadata.name,
            requirements=compiled_requirements(spec.requirements),
            weight=spec.weight,
            price=spec.price_change(),
            capacity={
                name: resources.parse_amount(name, amount) for name, amount in spec.capacity.items()
            },
        )
