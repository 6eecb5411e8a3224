"""The schema of Karpenter's v1 NodePool, with Dunnage's additions."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, ValidationInfo, field_validator

from dunnage.config.digests import digest
from dunnage.config.faults import suggestion
from dunnage.config.schema.disruption import Disruption
from dunnage.config.schema.instance_requirements import InstanceRequirements
from dunnage.config.schema.limits import PoolLimits
from dunnage.config.schema.node_labels import WELL_KNOWN, NodeLabel
from dunnage.config.schema.section import Metadata, Section
from dunnage.config.schema.selectors import NO_WINDOWS
from dunnage.config.schema.values import (
    NUMBER,
    Count,
    Dollars,
    Duration,
    DurationOrNever,
    LabelKey,
    LabelValue,
    Name,
    Text,
)
from dunnage.model import labels, taints
from dunnage.model.pools import Pool
from dunnage.model.requirements import Requirements, ValueSet

# Every pass plans each missing replica. Validation refuses more; a stored pool is held to this.
MAX_REPLICAS = 10_000

_CLOSED_SETS = {
    labels.CAPACITY_TYPE: (labels.ON_DEMAND, labels.SPOT, labels.RESERVED),
    labels.ARCH: ("amd64", "arm64"),
    labels.OS: ("linux", "windows"),
}


class Requirement(Section):
    """A condition on one label that each of a pool's nodes must meet."""

    key: NodeLabel = Field(description="A well-known label, or one of your own.")
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Gte", "Lte"]
    values: tuple[LabelValue, ...] = Field(
        (), validate_default=True, description="One whole number for `Gt`, `Lt`, `Gte` and `Lte`."
    )
    min_values: Annotated[int, Field(ge=1, le=50), NUMBER] | None = Field(
        None, description="The fewest distinct values that a launch must leave EC2 to choose from."
    )

    @field_validator("values")
    @classmethod
    def _suit_the_operator(cls, values: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        operator = info.data.get("operator")
        if operator == "In" and not values:
            raise ValueError("In needs at least one value")
        if operator in ("Exists", "DoesNotExist") and values:
            raise ValueError(f"{operator} takes no values")
        if operator:
            ValueSet.of(operator, values)
        if (info.data.get("key"), operator, set(values)) == (labels.OS, "In", {"windows"}):
            raise ValueError(NO_WINDOWS)
        known = _CLOSED_SETS.get(info.data.get("key", ""))
        for value in values:
            if known and value not in known:
                raise ValueError(
                    f"{value!r} is none of {', '.join(known)}{suggestion(value, known)}"
                )
        return values

    @field_validator("min_values")
    @classmethod
    def _can_be_met(cls, least: int | None, info: ValidationInfo) -> int | None:
        listed = set(info.data.get("values", ()))
        if least and listed and info.data.get("operator") == "In" and len(listed) < least:
            raise ValueError(f"asks for {least} values, but only {len(listed)} are listed")
        return least


class Taint(Section):
    """A taint that a pool's nodes start with."""

    key: LabelKey
    value: LabelValue = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    time_added: Text | None = Field(None, exclude=True, description="Kubernetes sets this itself.")

    @field_validator("key")
    @classmethod
    def _is_not_ours(cls, key: str) -> str:
        if key in (taints.UNREGISTERED.key, taints.DISRUPTED.key):
            raise ValueError(f"Dunnage sets and lifts the taint {key} itself")
        return key

    def compiled(self) -> taints.Taint:
        return taints.Taint(self.key, self.effect, self.value)


class NodeClassRef(Section):
    """A reference to the EC2NodeClass that a pool's nodes are built from."""

    hints: ClassVar = {"apiVersion": "this is the v1beta1 form; v1 has group: karpenter.k8s.aws"}

    group: Literal["karpenter.k8s.aws"] = "karpenter.k8s.aws"
    kind: Literal["EC2NodeClass"] = "EC2NodeClass"
    name: Name = Field(description="The EC2NodeClass that the nodes are built from.")


class TemplateMetadata(Section):
    """The labels and annotations of a pool's nodes."""

    labels: dict[NodeLabel, LabelValue] = Field(
        {}, description="Put on every node. A well-known label also acts as a requirement."
    )
    annotations: dict[LabelKey, Text] = Field({}, description="Put on every node.")


class TemplateSpec(Section):
    """The class, requirements, taints and lifetime of a pool's nodes."""

    hints: ClassVar = {"kubelet": "in v1 it is spec.kubelet of the EC2NodeClass"}

    node_class_ref: NodeClassRef
    requirements: tuple[Requirement, ...] = Field(
        (),
        max_length=100,
        description="All must hold. Without one on `karpenter.sh/capacity-type`, nodes are "
        "on-demand.",
    )
    taints: tuple[Taint, ...] = Field((), description="Pods must tolerate these.")
    startup_taints: tuple[Taint, ...] = Field(
        (), description="An agent of yours lifts these; pods need not tolerate them."
    )
    expire_after: DurationOrNever = Field(
        "720h", validate_default=True, description="The age at which a node is replaced."
    )
    termination_grace_period: Duration | None = Field(
        None,
        description="The longest drain, after which pods are deleted whatever protects them. It "
        "does not bound consolidation.",
    )

    @field_validator("taints", "startup_taints")
    @classmethod
    def _are_distinct(cls, listed: tuple[Taint, ...], info: ValidationInfo) -> tuple[Taint, ...]:
        seen = {(taint.key, taint.effect) for taint in info.data.get("taints", ())}
        for taint in listed:
            if (taint.key, taint.effect) in seen:
                raise ValueError(f"a node may have the taint {taint.key}:{taint.effect} only once")
            seen.add((taint.key, taint.effect))
        return listed


class Template(Section):
    """A description of each node of a pool."""

    metadata: TemplateMetadata = Field(default_factory=TemplateMetadata)
    spec: TemplateSpec

    def digest(self) -> str:
        """Returns the hash of the fields that are fixed at launch. A change in it is drift."""
        fixed_at_launch: Any = {
            "metadata": True,
            "spec": {"node_class_ref", "taints", "startup_taints"},
        }
        fields = self.model_dump(by_alias=True, exclude_defaults=True, include=fixed_at_launch)
        spec = fields["spec"]
        for name in spec.keys() & {"taints", "startupTaints"}:
            spec[name] = sorted(spec[name], key=lambda taint: (taint["key"], taint["effect"]))
        return digest(fields)


class NodePoolSpec(Section):
    """A pool's nodes, its limits, and its rules for removal."""

    hints: ClassVar = {
        "providerRef": "in v1 it is spec.template.spec.nodeClassRef",
        "ttlSecondsAfterEmpty": "in v1 it is spec.disruption.consolidateAfter",
        "ttlSecondsUntilExpired": "in v1 it is spec.template.spec.expireAfter",
        "consolidation": "in v1 it is spec.disruption.consolidationPolicy",
    }

    template: Template = Field(description="What each node is like.")
    instance_requirements: InstanceRequirements = Field(
        default_factory=InstanceRequirements,
        description="Narrows the instance types, together with `requirements`. *Dunnage only.*",
    )
    limits: PoolLimits = Field(
        default_factory=PoolLimits,
        description="No launch exceeds these. Any other resource may be named too. Lowering one "
        "evicts nothing. `hourlyCost`, `nodesPerZone` and `surge` are *Dunnage only.*",
    )
    disruption: Disruption = Field(
        default_factory=Disruption,
        description="When nodes may go; see [disruption](disruption.md).",
    )
    weight: Annotated[int, Field(ge=0, le=100), NUMBER] = Field(
        0, description="Higher is tried first. Among equal weights, price decides."
    )
    replicas: Count | None = Field(
        None,
        description="Keeps this many nodes, and launches none for pods. "
        f"At most {MAX_REPLICAS:,} over all pools.",
    )
    node_cost: Dollars | None = Field(
        None, description="In place of the `nodeCost` in Settings. *Dunnage only.*"
    )

    def requirements(self) -> Requirements:
        """Returns all that the pool asks of a node. The capacity type defaults to on-demand."""
        template = self.template
        terms = [
            *(
                (term.key, ValueSet.of(term.operator, term.values))
                for term in template.spec.requirements
            ),
            *self.instance_requirements.terms(),
            *(
                (key, ValueSet.of("In", [value]))
                for key, value in template.metadata.labels.items()
                if key in WELL_KNOWN
            ),
        ]
        if all(key != labels.CAPACITY_TYPE for key, _ in terms):
            terms.append((labels.CAPACITY_TYPE, ValueSet.of("In", [labels.ON_DEMAND])))
        return Requirements.of(terms)


class NodePool(Section):
    """Which nodes may be launched, how many, and when they may be removed."""

    api_version: Literal["karpenter.sh/v1"]
    kind: Literal["NodePool"]
    metadata: Metadata
    spec: NodePoolSpec

    def compiled(self, cluster_node_cost: float) -> Pool:
        """Returns the pool as the planner and the controllers use it, with its drift digest."""
        spec, template = self.spec, self.spec.template
        ascending = sorted(template.spec.requirements, key=lambda term: term.min_values or 0)
        return Pool(
            name=self.metadata.name,
            node_class=template.spec.node_class_ref.name,
            digest=template.digest(),
            requirements=spec.requirements(),
            min_values={term.key: term.min_values for term in ascending if term.min_values},
            labels=template.metadata.labels,
            annotations=template.metadata.annotations,
            taints=tuple(taint.compiled() for taint in template.spec.taints),
            startup_taints=tuple(taint.compiled() for taint in template.spec.startup_taints),
            weight=spec.weight,
            replicas=spec.replicas and min(spec.replicas, MAX_REPLICAS),
            limits=spec.limits.compiled(),
            node_cost=cluster_node_cost if spec.node_cost is None else spec.node_cost,
            expire_after=template.spec.expire_after,
            termination_grace=template.spec.termination_grace_period,
            consolidation=spec.disruption.consolidation_policy,
            consolidate_after=spec.disruption.consolidate_after,
            budgets=tuple(budget.compiled() for budget in spec.disruption.budgets),
        )
