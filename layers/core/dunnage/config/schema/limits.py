"""The schema of the `limits` of a pool and of the cluster."""

from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field, WithJsonSchema

from dunnage.config.schema.section import Section
from dunnage.config.schema.values import Count, Dollars, Quantity, Text, matching
from dunnage.model import caps, pools, resources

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


class SharedLimits(Section):
    """The caps that both a pool and the cluster can have."""

    nodes: Count | None = Field(None, description="Nodes, from reservation until EC2 ends them.")
    hourly_cost: Dollars | None = Field(
        None, description="Dollars an hour for instances and their EBS, at launch-time prices."
    )
    nodes_per_zone: ZoneCounts = Field(
        {}, description="One number for every zone, or a map in which an absent zone is uncapped."
    )

    def _compiled(self, amounts: dict[str, int], by_subnet: dict[str, int]) -> pools.Limits:
        if self.nodes is not None:
            amounts[caps.NODES] = self.nodes
        if self.hourly_cost is not None:
            amounts[caps.HOURLY_COST] = caps.microdollars(self.hourly_cost)
        by_zone = dict(self.nodes_per_zone)
        return pools.Limits(amounts, by_zone.pop(EVERY_ZONE, None), by_zone, by_subnet)


class ClusterLimits(SharedLimits):
    """The caps on all pools together."""

    hints: ClassVar = {"*": "cpu, memory and other resources are limited on a NodePool"}

    nodes_per_subnet: dict[SubnetId, Count] = Field({}, description="Nodes, by subnet id.")

    def compiled(self) -> pools.Limits:
        return self._compiled({}, self.nodes_per_subnet)


def _resource(name: str, description: str) -> Any:
    return Field(None, alias=name, description=description)


class PoolLimits(SharedLimits):
    """The caps on one pool's nodes, cost and resources."""

    hints: ClassVar = {
        "resources": "this is the v1alpha5 form; in v1 write limits.cpu and limits.memory",
        "nodesPerSubnet": "subnets are capped for the whole cluster, in Settings",
        "*": f"Dunnage counts only {', '.join(caps.MEASURES)}, so this limit would not hold",
    }

    cpu: Quantity | None = _resource(resources.CPU, "vCPUs.")
    memory: Quantity | None = _resource(resources.MEMORY, "Memory, as EC2 advertises it.")
    storage: Quantity | None = _resource(resources.STORAGE, "The filesystems behind kubelet.")
    nvidia_gpu: Count | None = _resource(resources.NVIDIA_GPU, "NVIDIA GPUs.")
    amd_gpu: Count | None = _resource(resources.AMD_GPU, "AMD GPUs.")
    neuron: Count | None = _resource(resources.NEURON, "Inferentia and Trainium devices.")
    neuron_core: Count | None = _resource(resources.NEURON_CORE, "Their cores.")
    gaudi: Count | None = _resource(resources.GAUDI, "Gaudi accelerators.")
    efa: Count | None = _resource(resources.EFA, "EFA interfaces.")

    def compiled(self) -> pools.Limits:
        written = self.model_dump(
            by_alias=True, exclude_none=True, exclude=set(SharedLimits.model_fields)
        )
        amounts = {name: resources.parse_amount(name, text) for name, text in written.items()}
        return self._compiled(amounts, {})
