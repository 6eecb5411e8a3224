"""Launches instances through an instant EC2 Fleet, and tells what became of the request."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any, cast

from botocore.exceptions import NoCredentialsError, ParamValidationError

from dunnage.aws.calls import THROTTLING_CODES, call, http_status
from dunnage.aws.errors import AwsError
from dunnage.aws.placement import market_type
from dunnage.aws.tags import class_tags, disk_tags, tagging
from dunnage.model.disks import Disk
from dunnage.model.holdups import DENIAL_CODES
from dunnage.model.labels import SPOT, TAG_LAUNCH, TAG_POOL
from dunnage.model.node_classes import NodeClass

if TYPE_CHECKING:
    from types_boto3_ec2 import EC2Client
    from types_boto3_ec2.literals import InstanceTypeType
    from types_boto3_ec2.type_defs import (
        CreateFleetErrorTypeDef,
        CreateFleetRequestTypeDef,
        FleetLaunchTemplateOverridesRequestTypeDef,
    )


@dataclass(frozen=True, slots=True)
class FleetOrder:
    """What one Fleet request asks for: `count` instances in one subnet, each of any choice."""

    cluster_name: str
    launch_id: str
    token: str
    pool: str
    node_class: NodeClass
    subnet: str
    capacity_type: str
    count: int
    choices: tuple[tuple[str, str], ...]  # template name and instance type, best first
    # What each instance type's template leaves to the request, such as the image.
    overrides: Mapping[str, FleetLaunchTemplateOverridesRequestTypeDef] = field(
        default_factory=dict, hash=False
    )
    disk: Disk | None = None  # of every choice, if the templates leave it to the request
    labels: Mapping[str, str] = field(default_factory=dict, hash=False)  # pinned by the launch
    is_prioritized: bool = False  # for spot: the plan's prices are not those that Fleet sees


class Trouble(StrEnum):
    """The kind of cause for which EC2 refused a launch."""

    CAPACITY = "capacity"
    QUOTA = "quota"
    ADDRESSES = "addresses"
    TEMPLATE_MISSING = "template-missing"
    THROTTLED = "throttled"
    OTHER = "other"


_NO_SPOT_ROLE = "AuthFailure.ServiceLinkedRoleCreationNotPermitted"
_CODES = {
    Trouble.CAPACITY: (
        "InsufficientCapacity",
        "InsufficientInstanceCapacity",
        "InsufficientVolumeCapacity",
        "ReservationCapacityExceeded",
        "SpotMaxPriceTooLow",
        "UnfulfillableCapacity",
        "Unsupported",
        # Among Fleet's errors each is about one offering, as when a zone is in trouble.
        "InternalError",
        "ServiceUnavailable",
        "Unavailable",
    ),
    Trouble.QUOTA: (
        # Like a quota, a missing spot role stops every spot launch and no other.
        _NO_SPOT_ROLE,
        "InstanceLimitExceeded",
        "MaxFleetCountExceeded",
        "MaxSpotInstanceCountExceeded",
        "VcpuLimitExceeded",
        "VolumeLimitExceeded",
    ),
    Trouble.ADDRESSES: ("InsufficientCidrBlocks", "InsufficientFreeAddressesInSubnet"),
    Trouble.TEMPLATE_MISSING: (
        "InvalidLaunchTemplateId.NotFound",
        "InvalidLaunchTemplateId.VersionNotFound",
        "InvalidLaunchTemplateName.NotFoundException",
    ),
    Trouble.THROTTLED: THROTTLING_CODES,
}
_TROUBLE = {code: trouble for trouble, codes in _CODES.items() for code in codes}

_NOT_SOLD_IN_ZONE = "not sold in the zone"
_NEVER_TRIED = "never tried"
_AMBIGUOUS_CODES = {
    "InvalidFleetConfiguration": (
        "not supported in your requested Availability Zone",
        _NOT_SOLD_IN_ZONE,
    ),
    # Once it has met an error, Fleet gives the choices that it never tried one that points to it.
    "UnfulfillableCapacity": ("review errors in the response", _NEVER_TRIED),
}


@dataclass(frozen=True, slots=True)
class Launched:
    """An instance that Fleet launched."""

    id: str
    instance_type: str


@dataclass(frozen=True, slots=True)
class Refusal:
    """EC2's refusal of a whole launch request, or of one instance type in it."""

    kind: Trouble
    code: str
    message: str
    instance_type: str | None = None  # None when it is about the whole request

    @property
    def is_denial(self) -> bool:
        """Whether an IAM policy or a service control policy forbids the launch.

        Fleet may stop at the first type that is denied, so a denial of the whole request does not
        show that every type in it is forbidden.
        """
        return self.code in DENIAL_CODES

    @property
    def bars_spot(self) -> bool:
        """Whether the account can launch no spot instance, for want of the service-linked role."""
        return self.code == _NO_SPOT_ROLE


@dataclass(frozen=True, slots=True)
class FleetResult:
    """The instances that Fleet launched, and what it refused.

    Refusals can come with a full count of instances: they are the choices that Fleet passed over.
    """

    instances: tuple[Launched, ...] = ()
    refusals: tuple[Refusal, ...] = ()


class Doubt(AwsError):  # noqa: N818
    """A Fleet request whose outcome is unknown: it may have launched instances, or may yet.

    `code` is EC2's error code, the class name of the SDK's exception, or `EmptyReply`.
    """


def fleet_request(order: FleetOrder) -> CreateFleetRequestTypeDef:
    """Returns CreateFleet's arguments in the form that is stored, so that a replay is identical."""
    spot, market = order.capacity_type == SPOT, market_type(order.labels)
    overrides: dict[str, list[FleetLaunchTemplateOverridesRequestTypeDef]] = {}
    for rank, (template, instance_type) in enumerate(order.choices):
        override: FleetLaunchTemplateOverridesRequestTypeDef = {
            "InstanceType": cast("InstanceTypeType", instance_type),
            "SubnetId": order.subnet,
        }
        override.update(order.overrides.get(instance_type, {}))
        if order.is_prioritized if spot else not market:
            override["Priority"] = rank
        overrides.setdefault(template, []).append(override)
    tags = {
        "Name": f"{order.cluster_name}/{order.pool}",
        **class_tags(order.cluster_name, order.node_class),
        f"kubernetes.io/cluster/{order.cluster_name}": "owned",
        TAG_LAUNCH: order.launch_id,
        TAG_POOL: order.pool,
    }
    request: CreateFleetRequestTypeDef = {
        "Type": "instant",
        "ClientToken": order.token,
        "TargetCapacitySpecification": {
            "TotalTargetCapacity": order.count,
            "DefaultTargetCapacityType": "spot" if spot else "on-demand",
        },
        "LaunchTemplateConfigs": [
            {
                "LaunchTemplateSpecification": {"LaunchTemplateName": name, "Version": "1"},
                "Overrides": template_overrides,
            }
            for name, template_overrides in overrides.items()
        ],
        "TagSpecifications": [
            tagging("fleet", tags),
            tagging("instance", tags | (disk_tags(order.disk) if order.disk else {})),
            tagging("volume", tags),
        ],
    }
    if spot:
        request["SpotOptions"] = {
            "AllocationStrategy": "capacity-optimized-prioritized"
            if order.is_prioritized
            else "price-capacity-optimized"
        }
    elif market == "capacity-block":
        request["TargetCapacitySpecification"]["DefaultTargetCapacityType"] = "capacity-block"
    elif market == "interruptible-capacity-reservation":
        request["TargetCapacitySpecification"]["DefaultTargetCapacityType"] = "reserved-capacity"
        request["ReservedCapacityOptions"] = {"ReservationTypes": [market]}
    else:
        # Not lowest-price: Fleet does not know what each choice's disk costs.
        request["OnDemandOptions"] = {"AllocationStrategy": "prioritized"}
    if order.node_class.fleet_context:
        request["Context"] = order.node_class.fleet_context
    return request


def requested_types(request: Mapping[str, Any]) -> list[str]:
    """Returns the instance types that a stored request offers to Fleet, in the request's order."""
    return [
        override["InstanceType"]
        for config in cast("CreateFleetRequestTypeDef", request)["LaunchTemplateConfigs"]
        for override in config["Overrides"]
    ]


def requested_count(request: Mapping[str, Any]) -> int:
    """Returns how many instances a stored request asks for."""
    return int(request["TargetCapacitySpecification"]["TotalTargetCapacity"])


def send(ec2: EC2Client, request: Mapping[str, Any]) -> FleetResult:
    """Sends a stored request to Fleet once. Raises `Doubt` if the outcome is unknown.

    The client must not retry: the refusal of a retry says nothing of the first try.
    """
    try:
        reply = call(ec2.create_fleet, **cast("CreateFleetRequestTypeDef", request))
    except AwsError as error:
        if not _had_no_effect(error):
            raise Doubt(error.code, error.message) from error
        return FleetResult(refusals=(_refusal(error.code, error.message),))
    instances = tuple(
        Launched(instance_id, group["InstanceType"])
        for group in reply.get("Instances", ())
        for instance_id in group.get("InstanceIds", ())
    )
    refusals = tuple(map(_refusal_in_reply, reply.get("Errors", ())))
    if not instances and not refusals:
        raise Doubt("EmptyReply", "Fleet named neither instances nor errors")
    causes = tuple(
        refusal for refusal in refusals if _variant(refusal.code, refusal.message) != _NEVER_TRIED
    )
    return FleetResult(instances, causes or refusals)


def refusal_before_sending(error: AwsError) -> Refusal:
    """Returns the refusal that stands for a failed call that prepares a launch.

    If EC2 gave no clear answer, it counts as throttling, which is waited out.
    """
    if error.__cause__ and not _had_no_effect(error):
        return Refusal(Trouble.THROTTLED, error.code, error.message)
    return _refusal(error.code, error.message)


def _refusal_in_reply(error: CreateFleetErrorTypeDef) -> Refusal:
    override = error.get("LaunchTemplateAndOverrides", {}).get("Overrides", {})
    code, message = error.get("ErrorCode", "Unknown"), error.get("ErrorMessage", "")
    return _refusal(code, message, override.get("InstanceType"))


def _refusal(code: str, message: str, instance_type: str | None = None) -> Refusal:
    if _variant(code, message) == _NOT_SOLD_IN_ZONE:
        return Refusal(Trouble.CAPACITY, code, message, instance_type)
    return Refusal(_TROUBLE.get(code, Trouble.OTHER), code, message, instance_type)


def _variant(code: str, message: str) -> str | None:
    """Returns the special meaning of an error whose code has two, or None for the usual one.

    This is the only place that reads the wording of AWS's messages, since nothing else tells these
    cases apart. If AWS rewords one, the error keeps the usual meaning of its code.
    """
    phrase, meaning = _AMBIGUOUS_CODES.get(code, ("", None))
    return meaning if phrase in message else None


def _had_no_effect(error: AwsError) -> bool:
    status = http_status(error)
    if status is None:
        return isinstance(error.__cause__, NoCredentialsError | ParamValidationError)  # never sent
    if error.code.startswith("Idempotent"):  # an earlier request has used the token
        return False
    return error.code in THROTTLING_CODES or (400 <= status < 500 and status != 408)
