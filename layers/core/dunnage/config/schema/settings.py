"""The schema of Settings, the document that applies to the whole cluster."""

from typing import Literal

from pydantic import Field

from dunnage.config.schema.commitments import Commitments
from dunnage.config.schema.limits import ClusterLimits
from dunnage.config.schema.section import Metadata, Section
from dunnage.config.schema.values import Dollars, Name, Natural, Share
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
        "Active", description="`Shadow` plans and logs, and only finishes what was under way."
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
        description="The least that a consolidation must save, as a share of the removed nodes' "
        "cost; 0.1 is 10%.",
    )
    placement: Literal["Scheduler", "Guided"] = Field(
        "Scheduler",
        description="`Guided` keeps each new node for the pods that it was bought for, by adding "
        "a toleration to them. `Scheduler` never changes a pod.",
    )
    preferences: Literal["Respect", "Ignore"] = Field(
        "Respect",
        description="With `Ignore`, no node is bought or kept to meet a pod's preferred affinity "
        "or spread.",
    )
    rebalance: Literal["Replace", "Ignore"] = Field(
        "Replace", description="Whether to replace a spot node when EC2 recommends a rebalance."
    )
    repair: Literal["Enabled", "Disabled"] = Field(
        "Enabled", description="Whether to replace nodes that stay unhealthy."
    )
    spot_to_spot: Literal["Enabled", "Disabled"] = Field(
        "Enabled", description="Whether consolidation may replace spot nodes with cheaper spot."
    )
    source: Literal["Table", "Cluster"] = Field(
        "Table",
        description="Where pools, classes, overlays and buffers come from: what `dunnage apply` "
        "stored, or the cluster's objects.",
    )
    buffer_namespaces: list[Name] = Field(
        [], description="With `source: Cluster`, the namespaces whose CapacityBuffers count."
    )
    commitments: Commitments = Field(
        (),
        description="This cluster's share of Savings Plans and Reserved Instances, which are used "
        "up first; see [prices](prices.md).",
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
            is_guided=self.spec.placement == "Guided",
            ignores_preferences=self.spec.preferences == "Ignore",
            replaces_on_rebalance=self.spec.rebalance == "Replace",
            repairs=self.spec.repair == "Enabled",
            spot_to_spot=self.spec.spot_to_spot == "Enabled",
            reads_cluster=self.spec.source == "Cluster",
            buffer_namespaces=frozenset(self.spec.buffer_namespaces),
            commitments=tuple(commitment.compiled() for commitment in self.spec.commitments),
        )
