"""The schema of the `limits` of a pool and of the cluster, made from the table of dimensions."""

from typing import Annotated, Any, ClassVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    WithJsonSchema,
    create_model,
    field_validator,
)
from pydantic_core import PydanticKnownError

from dunnage.config.faults import suggestion
from dunnage.config.schema.section import Section, left_out
from dunnage.config.schema.values import Count, Dollars, LabelKey, Quantity, Text, matching
from dunnage.model import caps, pools, resources
from dunnage.model.dimensions import (
    CLUSTER,
    DIMENSIONS,
    MILLICORES,
    POOL,
    Dimension,
    Scope,
    Written,
)

EVERY_ZONE = "*"

SubnetId = Annotated[
    Text, matching("subnet-[0-9a-z]+", "a subnet id such as subnet-0abc", or_placeholder=True)
]


def _by_zone(value: Any) -> Any:
    return value if isinstance(value, dict) else {EVERY_ZONE: value}


ZoneCounts = Annotated[
    dict[str, Count],
    BeforeValidator(_by_zone),
    WithJsonSchema({"type": ["integer", "string", "object"], "format": "count, or map of count"}),
]


def _resource_name(name: str) -> str:
    """Refuses, as an unknown field, a name that is no resource's or is a dimension's misspelt."""
    is_resource = name == resources.PODS or name.startswith(resources.HUGE_PAGES) or "/" in name
    if not is_resource or suggestion(name, caps.MEASURES, cutoff=0.95):
        raise PydanticKnownError("extra_forbidden")
    return name


_FIELD_TYPES = {Written.COUNT: Count, Written.DOLLARS: Dollars, Written.QUANTITY: Quantity}


def _fields_for(*scopes: Scope, base: type[Section]) -> Any:
    """Returns `base` with a field for each dimension that has just these of CLUSTER and POOL."""
    fields: dict[str, Any] = {
        row.attribute: (
            _FIELD_TYPES[row.unit.written] | None,
            Field(None, alias=row.measure, description=row.description),
        )
        for row in DIMENSIONS
        if {CLUSTER, POOL} & set(row.scopes) == set(scopes)
    }
    return create_model("Dimensions", __base__=base, **fields)


def _amount(dimension: Dimension, written: Any) -> int:
    if dimension.unit.written is Written.DOLLARS:
        return caps.microdollars(written)
    counted_as = resources.CPU if dimension.unit is MILLICORES else ""
    return resources.parse_amount(counted_as, written)


def _compiled(section: Any, by_subnet: dict[str, int]) -> pools.Limits:
    amounts = {
        row.measure: _amount(row, written)
        for row in DIMENSIONS
        if (written := getattr(section, row.attribute, None)) is not None
    }
    amounts |= {
        name: resources.parse_amount(name, written)
        for name, written in (section.model_extra or {}).items()
    }
    by_zone = dict(section.nodes_per_zone)
    return pools.Limits(amounts, by_zone.pop(EVERY_ZONE, None), by_zone, by_subnet, section.surge)


class SharedLimits(_fields_for(CLUSTER, POOL, base=Section)):  # type: ignore[misc]
    """The caps that both a pool and the cluster can have."""

    nodes_per_zone: ZoneCounts = Field(
        {}, description="One number for every zone, or a map in which an absent zone is uncapped."
    )
    surge: Count = Field(
        0, description="How many of `nodes` are kept for replacements that a drain waits for."
    )

    @field_validator("surge")
    @classmethod
    def _is_part_of_nodes(cls, surge: int, info: ValidationInfo) -> int:
        if surge and left_out(info, "nodes"):
            raise ValueError("is a part of limits.nodes, which is not set")
        if surge and (nodes := info.data.get("nodes")) is not None and surge >= nodes:
            raise ValueError(f"must be less than limits.nodes ({nodes}), of which it is a part")
        return surge


class ClusterLimits(_fields_for(CLUSTER, base=SharedLimits)):  # type: ignore[misc]
    """The caps on all pools together."""

    hints: ClassVar = {"*": "cpu, memory and other resources are limited on a NodePool"}

    nodes_per_subnet: dict[SubnetId, Count] = Field({}, description="Nodes, by subnet id.")

    def compiled(self) -> pools.Limits:
        return _compiled(self, self.nodes_per_subnet)


class PoolLimits(_fields_for(POOL, base=SharedLimits)):  # type: ignore[misc]
    """The caps on one pool. Any other resource can be named too, such as `pods`."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[Annotated[LabelKey, AfterValidator(_resource_name)], Quantity]

    hints: ClassVar = {
        "resources": "this is the v1alpha5 form; in v1 write limits.cpu and limits.memory",
        "nodesPerSubnet": "subnets are capped for the whole cluster, in Settings",
        "*": "this is no resource's name, such as pods or example.com/device, so this limit would"
        " not hold",
    }

    def compiled(self) -> pools.Limits:
        return _compiled(self, {})
