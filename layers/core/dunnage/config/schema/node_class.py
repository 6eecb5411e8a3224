"""The schema of Karpenter's v1 EC2NodeClass, with Dunnage's additions."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
)

from dunnage.config.digests import digest
from dunnage.config.explain import explain
from dunnage.config.schema.hardware import (
    ConnectionTracking,
    CpuOptions,
    NetworkInterfaces,
    PlacementGroupSelector,
)
from dunnage.config.schema.kubelet import Kubelet
from dunnage.config.schema.section import Metadata, Section, left_out
from dunnage.config.schema.selectors import (
    FAMILY_OF_ALIAS,
    NO_WINDOWS,
    AddressTerm,
    ImageTerm,
    ReservationTerm,
    SecurityGroupTerm,
    SubnetTerm,
)
from dunnage.config.schema.storage import BlockDeviceMapping, EphemeralStorage
from dunnage.config.schema.values import NUMBER, Natural, Text, Word, matching
from dunnage.model import labels, node_classes
from dunnage.model.node_classes import Family, NodeClass

# EC2 allows 50 tags on an instance; the rest are kept for ours.
MAX_TAGS = 40

_KARPENTERS = "Karpenter would take an instance with this tag for its own"
_RESERVED_TAG_PREFIXES = {
    "aws:": "AWS keeps tags that start with aws: for itself",
    "dunnage:": "Dunnage knows its instances by the tags that start with dunnage:",
    "kubernetes.io/cluster": "Dunnage sets the cluster's tag itself",
    labels.TAG_EKS_CLUSTER: "Dunnage sets the cluster's tag itself",
    labels.POOL: _KARPENTERS,
    labels.KARPENTER_NODE_CLASS: _KARPENTERS,
    "karpenter.sh/nodeclaim": _KARPENTERS,
    "karpenter.sh/managed-by": _KARPENTERS,
    "karpenter.sh/provisioner-name": _KARPENTERS,
}

# A node drifts from a selector by what it finds, not by how it is written.
_NOT_IN_DIGEST = {
    "ami_family",
    "ami_selector_terms",
    "subnet_selector_terms",
    "security_group_selector_terms",
    "capacity_reservation_selector_terms",
    "ip_prefix_count",
}


def _tag_key(key: str) -> str:
    for prefix, why in _RESERVED_TAG_PREFIXES.items():
        if key.lower().startswith(prefix):
            raise ValueError(f"this tag may not be set: {why}")
    return key


TagKey = Annotated[
    Text, matching("(?s).{1,128}", "a tag key of 1 to 128 characters"), AfterValidator(_tag_key)
]
TagValue = Annotated[Text, matching("(?s).{0,256}", "a tag value of up to 256 characters")]
IamName = Annotated[
    Text, matching(r"[\w+=,.@/-]{1,128}", "an IAM name (give no ARN)", or_placeholder=True)
]
Switch = Literal["enabled", "disabled"]


class MetadataOptions(Section):
    """The settings of a node's instance metadata service."""

    endpoint: Switch = Field("enabled", alias="httpEndpoint")
    ipv6: Switch = Field("disabled", alias="httpProtocolIPv6")
    hop_limit: Annotated[int, Field(ge=1, le=64), NUMBER] = Field(
        1, alias="httpPutResponseHopLimit", description="2 lets pods reach the metadata service."
    )
    tokens: Literal["required", "optional"] = Field("required", alias="httpTokens")


def _family_of_alias(terms: tuple[ImageTerm, ...]) -> Family | None:
    alias = terms[0].alias
    return FAMILY_OF_ALIAS[alias.partition("@")[0]] if alias else None


@dataclass(frozen=True, slots=True)
class _Malformed:
    """Stands in for a field that could not be read, and holds each fault's path and cause."""

    faults: tuple[tuple[str, str], ...]


class EC2NodeClassSpec(Section):
    """The image, network, identity, disks and bootstrap of a class's nodes."""

    hints: ClassVar = {
        "subnetSelector": "in v1 it is subnetSelectorTerms, a list of {tags: ...} or {id: ...}",
        "securityGroupSelector": "in v1 it is securityGroupSelectorTerms, a list",
        "amiSelector": "in v1 it is amiSelectorTerms, a list",
        "launchTemplate": "v1 has no such field; launch templates are made from the class",
    }

    ami_selector_terms: tuple[ImageTerm, ...] = Field(
        min_length=1,
        max_length=30,
        description="Images that match any term. An alias stands alone.",
    )
    ami_family: Family | None = Field(
        None,
        validate_default=True,
        description="The form of user data and the default volumes. Required without an alias.",
    )
    subnet_selector_terms: tuple[SubnetTerm, ...] = Field(
        min_length=1, max_length=30, description="Subnets that match any term."
    )
    security_group_selector_terms: tuple[SecurityGroupTerm, ...] = Field(
        min_length=1, max_length=30, description="Nodes get every group that matches any term."
    )
    capacity_reservation_selector_terms: tuple[ReservationTerm, ...] = Field(
        (), max_length=30, description="Reservations, for pools that allow the `reserved` type."
    )
    elastic_ip_selector_terms: tuple[AddressTerm, ...] = Field(
        (),
        alias="elasticIPSelectorTerms",
        max_length=30,
        description="Each node takes one of these Elastic IPs, so their number is a cap. "
        "*Dunnage only.*",
    )
    instance_profile: IamName | None = Field(None, description="In place of `role`.")
    role: IamName | None = Field(
        None, validate_default=True, description="The nodes' IAM role, by name."
    )
    block_device_mappings: tuple[BlockDeviceMapping, ...] = Field(
        (), max_length=50, description="EBS volumes; the family's own when left out."
    )
    ephemeral_storage: EphemeralStorage = Field(
        default_factory=EphemeralStorage,
        description="How the filesystem behind kubelet is sized; see [storage](storage.md). "
        "*Dunnage only.*",
    )
    instance_store_policy: Literal["RAID0"] | None = Field(
        None, description="Types with local NVMe disks keep pods' storage on those."
    )
    kubelet: Kubelet = Field(
        default_factory=Kubelet,
        description="Given to kubelet, and planned with. AL2023 takes any of kubelet's fields.",
    )
    user_data: str = Field("", description="Merged with the generated bootstrap.")
    tags: dict[TagKey, TagValue] = Field(
        {}, max_length=MAX_TAGS, description="Put on instances, volumes and interfaces."
    )
    metadata_options: MetadataOptions = Field(
        default_factory=MetadataOptions, description="The instance metadata service."
    )
    associate_public_ip_address: bool | None = Field(
        None, alias="associatePublicIPAddress", description="The subnet decides when left out."
    )
    detailed_monitoring: bool = Field(False, description="CloudWatch metrics every minute.")
    ip_prefix_count: Natural | None = Field(None, description="IP prefixes assigned at launch.")
    context: Word | None = Field(None, description="Handed to EC2 Fleet.")
    network_interfaces: NetworkInterfaces = Field(
        (),
        exclude=True,
        description="The interfaces that nodes start with; see [node classes](node-classes.md).",
    )
    connection_tracking: ConnectionTracking | None = Field(
        None, exclude=True, description="Idle timeouts for those interfaces. Rules out Xen types."
    )
    placement_group_selector: PlacementGroupSelector | None = Field(
        None, exclude=True, description="The placement group that nodes are launched into."
    )
    cpu_options: CpuOptions | None = Field(None, exclude=True, description="Processor options.")
    enclave_options: dict[str, Any] | None = Field(
        None, exclude=True, description="Refused unless it enables nothing."
    )

    @field_validator(
        "network_interfaces",
        "connection_tracking",
        "placement_group_selector",
        "cpu_options",
        mode="wrap",
    )
    @classmethod
    def _or_malformed(
        cls, written: Any, parse: ValidatorFunctionWrapHandler, info: ValidationInfo
    ) -> Any:
        """Leaves a fault in these fields to the checks, since a stored class may have one."""
        try:
            return parse(written)
        except ValidationError as failure:
            name = str(cls.model_fields[str(info.field_name)].alias)
            errors = failure.errors(include_url=False)
            for error in errors:
                error["loc"] = (name, *error["loc"])
            faults = (explain(error, cls) for error in errors)
            return _Malformed(tuple((f"spec.{fault.field}", fault.cause) for fault in faults))

    @field_validator("ami_selector_terms")
    @classmethod
    def _alias_stands_alone(cls, terms: tuple[ImageTerm, ...]) -> tuple[ImageTerm, ...]:
        if len(terms) > 1 and any(term.alias for term in terms):
            raise ValueError("an alias must be the only term")
        return terms

    @field_validator("ami_family", mode="before")
    @classmethod
    def _is_linux(cls, family: Any) -> Any:
        if str(family).startswith("Windows"):
            raise ValueError(NO_WINDOWS)
        return family

    @field_validator("ami_family")
    @classmethod
    def _suits_the_alias(cls, family: Family | None, info: ValidationInfo) -> Family | None:
        if "ami_selector_terms" not in info.data:
            return family
        implied = _family_of_alias(info.data["ami_selector_terms"])
        if not (family or implied):
            raise ValueError("is required unless amiSelectorTerms has an alias")
        if implied and family not in (None, implied, Family.CUSTOM):
            raise ValueError(f"must be {implied} or Custom to go with the alias, not {family}")
        return family or implied

    @field_validator("role")
    @classmethod
    def _is_the_one_identity(cls, role: str | None, info: ValidationInfo) -> str | None:
        if role is None and left_out(info, "instance_profile"):
            raise ValueError("either role or instanceProfile is required")
        if role and info.data.get("instance_profile"):
            raise ValueError("give either role or instanceProfile, not both")
        return role

    @field_validator("enclave_options")
    @classmethod
    def _asks_for_nothing(cls, fields: dict[str, Any] | None) -> dict[str, Any] | None:
        if any(value not in (None, False, "disabled") for value in (fields or {}).values()):
            raise ValueError("is not supported: nodes would start without it")
        return fields


class ClassStatus(Section):
    """The values that `dunnage apply` looked up for a class. In an input file it is not read."""

    model_config = ConfigDict(extra="ignore")

    instance_profile: str | None = None


class EC2NodeClass(Section):
    """How a node is built: its image, network, identity and disks."""

    api_version: Literal["karpenter.k8s.aws/v1"]
    kind: Literal["EC2NodeClass"]
    metadata: Metadata
    spec: EC2NodeClassSpec
    status: ClassStatus = Field(default_factory=ClassStatus)

    def compiled(self) -> NodeClass:
        """Returns the class as the planner and the controllers use it, with its drift digest."""
        malformed = {name: value for name, value in self.spec if isinstance(value, _Malformed)}
        spec = self.spec.model_copy(update=dict.fromkeys(malformed))
        assert spec.ami_family is not None
        fixed_at_launch = spec.model_dump(
            mode="json", by_alias=True, exclude_defaults=True, exclude=_NOT_IN_DIGEST
        )
        is_nested = spec.cpu_options.is_nested if spec.cpu_options else None
        if is_nested:
            fixed_at_launch["nestedVirtualization"] = True
        interfaces = tuple(interface.compiled() for interface in spec.network_interfaces or ())
        tracking = spec.connection_tracking.compiled() if spec.connection_tracking else None
        network = {
            "interfaces": list(map(asdict, interfaces)),
            "tracking": tracking and asdict(tracking),
        }
        group = spec.placement_group_selector
        return NodeClass(
            name=self.metadata.name,
            digest=digest(fixed_at_launch | {"amiFamily": spec.ami_family}),
            family=spec.ami_family,
            image_terms=tuple(term.compiled() for term in spec.ami_selector_terms),
            subnet_terms=tuple(term.compiled() for term in spec.subnet_selector_terms),
            security_group_terms=tuple(
                term.compiled() for term in spec.security_group_selector_terms
            ),
            address_terms=tuple(term.compiled() for term in spec.elastic_ip_selector_terms),
            reservation_terms=tuple(
                term.compiled() for term in spec.capacity_reservation_selector_terms
            ),
            role=spec.role,
            instance_profile=spec.instance_profile or self.status.instance_profile,
            volumes=tuple(mapping.compiled() for mapping in spec.block_device_mappings),
            storage=spec.ephemeral_storage.compiled(),
            instance_store_raid=spec.instance_store_policy is not None,
            kubelet=spec.kubelet.compiled(),
            user_data=spec.user_data,
            tags=spec.tags,
            metadata=node_classes.MetadataOptions(**spec.metadata_options.model_dump()),
            public_ip=spec.associate_public_ip_address,
            detailed_monitoring=spec.detailed_monitoring,
            ip_prefix_count=spec.ip_prefix_count,
            fleet_context=spec.context,
            placement_term=group.compiled() if group else None,
            interfaces=interfaces,
            connection_tracking=tracking,
            nested_virtualization=is_nested,
            network_digest=digest(network),
            malformed=tuple(fault for field in malformed.values() for fault in field.faults),
        )
