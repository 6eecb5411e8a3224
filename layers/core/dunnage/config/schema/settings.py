"""The schema of Settings, the document that applies to the whole cluster."""

from typing import Literal

from pydantic import Field

from dunnage.config.schema.limits import ClusterLimits
from dunnage.config.schema.section import Metadata, Section
from dunnage.config.schema.values import Dollars, Natural, Share
from dunnage.model import configuration

_DEFAULT = configuration.Settings()


class SettingsSpec(Section):
    """The caps, mode and planning options of the whole cluster."""

    limits: ClusterLimits = Field(
        default_factory=ClusterLimits,
        description="Caps on all pools together. `nodes` also counts nodes that Dunnage did not "
        "launch, Fargate aside.",
    )
    node_cost: Dollars = Field(
        _DEFAULT.node_cost,
        description="Dollars an hour that each node costs besides EC2, such as a licence.",
    )
    mode: Literal["Active", "Shadow"] = Field(
        "Active", description="`Shadow` plans and logs, but changes nothing."
    )
    reserved_enis: Natural = Field(
        _DEFAULT.reserved_enis,
        alias="reservedENIs",
        description="Interfaces of each node that hold no pods; 1 with CNI custom networking.",
    )
    prefix_delegation: bool = Field(
        _DEFAULT.prefix_delegation,
        description="Whether the VPC CNI assigns prefixes, so that nodes hold more pods.",
    )
    slot_value: Dollars = Field(
        _DEFAULT.slot_value,
        description="Under a node cap, the dollars an hour that a plan must save to take one of "
        "the last slots.",
    )
    minimum_saving: Share = Field(
        _DEFAULT.minimum_saving,
        description="The share of the cost of the nodes it removes that a consolidation must "
        "save; 0.1 is 10%.",
    )


class Settings(Section):
    """What holds for the whole cluster. There is at most one."""

    api_version: Literal["dunnage/v1"]
    kind: Literal["Settings"]
    metadata: Metadata
    spec: SettingsSpec = Field(default_factory=SettingsSpec)

    def compiled(self) -> configuration.Settings:
        return configuration.Settings(
            limits=self.spec.limits.compiled(),
            node_cost=self.spec.node_cost,
            shadow=self.spec.mode == "Shadow",
            reserved_enis=self.spec.reserved_enis,
            prefix_delegation=self.spec.prefix_delegation,
            slot_value=self.spec.slot_value,
            minimum_saving=self.spec.minimum_saving,
        )
