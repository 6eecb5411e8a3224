"""Launching through an instant EC2 Fleet, and knowing what became of the request."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from botocore.exceptions import ClientError, NoCredentialsError, ParamValidationError

from dunnage.aws.calls import call
from dunnage.aws.errors import AwsError
from dunnage.aws.tags import class_tags, tagging
from dunnage.model.labels import ON_DEMAND, SPOT, TAG_LAUNCH, TAG_POOL
from dunnage.model.node_classes import NodeClass


@dataclass(frozen=True, slots=True)
class FleetOrder:
    cluster_name: str
    launch_id: str
    token: str
    pool: str
    node_class: NodeClass
    subnet: str
    capacity_type: str
    count: int
    choices: tuple[tuple[str, str], ...]  # template name and instance type, best first


class Trouble(StrEnum):
    CAPACITY = "capacity"
    QUOTA = "quota"
    ADDRESSES = "addresses"
    TEMPLATE_MISSING = "template-missing"
    THROTTLED = "throttled"
    OTHER = "other"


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
        "AuthFailure.ServiceLinkedRoleCreationNotPermitted",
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
    Trouble.THROTTLED: ("RequestLimitExceeded", "RequestResourceCountExceeded", "Throttling"),
}
_TROUBLE = {code: trouble for trouble, codes in _CODES.items() for code in codes}
# Two codes have several meanings, which only their messages tell apart.
_NOT_SOLD_HERE = "not supported in your requested Availability Zone"  # InvalidFleetConfiguration
_SEE_THE_OTHERS = "review errors in the response"  # UnfulfillableCapacity


@dataclass(frozen=True, slots=True)
class Launched:
    id: str
    instance_type: str


@dataclass(frozen=True, slots=True)
class Refusal:
    kind: Trouble
    code: str
    message: str
    instance_type: str | None = None  # None when it is about the whole request


@dataclass(frozen=True, slots=True)
class FleetResult:
    """Refusals can come with a full count of instances: the choices that Fleet passed over."""

    instances: tuple[Launched, ...] = ()
    refusals: tuple[Refusal, ...] = ()


class Doubt(AwsError):  # noqa: N818
    """The request may have launched instances, or may yet."""


def fleet_request(order: FleetOrder) -> dict[str, Any]:
    """CreateFleet's arguments, which are stored so that a replay sends the very same."""
    spot = order.capacity_type == SPOT
    overrides: dict[str, list[dict[str, Any]]] = {}
    for rank, (template, instance_type) in enumerate(order.choices):
        override = {"InstanceType": instance_type, "SubnetId": order.subnet}
        overrides.setdefault(template, []).append(
            override if spot else {**override, "Priority": rank}
        )
    tags = {
        "Name": f"{order.cluster_name}/{order.pool}",
        **class_tags(order.cluster_name, order.node_class),
        f"kubernetes.io/cluster/{order.cluster_name}": "owned",
        TAG_LAUNCH: order.launch_id,
        TAG_POOL: order.pool,
    }
    request: dict[str, Any] = {
        "Type": "instant",
        "ClientToken": order.token,
        "TargetCapacitySpecification": {
            "TotalTargetCapacity": order.count,
            "DefaultTargetCapacityType": SPOT if spot else ON_DEMAND,
        },
        "LaunchTemplateConfigs": [
            {
                "LaunchTemplateSpecification": {"LaunchTemplateName": name, "Version": "1"},
                "Overrides": listed,
            }
            for name, listed in overrides.items()
        ],
        "TagSpecifications": [tagging(kind, tags) for kind in ("fleet", "instance", "volume")],
    }
    if spot:
        request["SpotOptions"] = {"AllocationStrategy": "price-capacity-optimized"}
    else:
        # Not lowest-price: Fleet does not know what each choice's disk costs.
        request["OnDemandOptions"] = {"AllocationStrategy": "prioritized"}
    if order.node_class.fleet_context:
        request["Context"] = order.node_class.fleet_context
    return request


def send(ec2: Any, request: Mapping[str, Any]) -> FleetResult:
    """Sends once. The client must not retry: a retry's refusal says nothing of the first try."""
    try:
        reply = call(ec2.create_fleet, **request)
    except AwsError as error:
        if not _was_turned_down(error):
            raise Doubt(error.code, error.message) from error
        return FleetResult(refusals=(_refusal(error.code, error.message),))
    instances = tuple(
        Launched(instance_id, group["InstanceType"])
        for group in reply.get("Instances", ())
        for instance_id in group.get("InstanceIds", ())
    )
    refusals = tuple(
        _refusal(
            each.get("ErrorCode", "Unknown"),
            each.get("ErrorMessage", ""),
            each.get("LaunchTemplateAndOverrides", {}).get("Overrides", {}).get("InstanceType"),
        )
        for each in reply.get("Errors", ())
    )
    if not instances and not refusals:
        raise Doubt("EmptyReply", "Fleet named neither instances nor errors")
    # Once it has met an error, Fleet gives the choices that it never tried one that points to it.
    causes = tuple(refusal for refusal in refusals if _SEE_THE_OTHERS not in refusal.message)
    return FleetResult(instances, causes or refusals)


def refusal_before_sending(error: AwsError) -> Refusal:
    """For a call that prepares a launch. If EC2 gave no answer, that is waited out."""
    if error.__cause__ and not _was_turned_down(error):
        return Refusal(Trouble.THROTTLED, error.code, error.message)
    return _refusal(error.code, error.message)


def _refusal(code: str, message: str, instance_type: str | None = None) -> Refusal:
    kind = Trouble.CAPACITY if _NOT_SOLD_HERE in message else _TROUBLE.get(code, Trouble.OTHER)
    return Refusal(kind, code, message, instance_type)


def _was_turned_down(error: AwsError) -> bool:
    cause = error.__cause__
    if not isinstance(cause, ClientError):
        return isinstance(cause, NoCredentialsError | ParamValidationError)  # never sent
    if error.code.startswith("Idempotent"):  # an earlier request has used the token
        return False
    # EC2 answers throttling with a 503, but before it has done anything.
    if _TROUBLE.get(error.code) is Trouble.THROTTLED:
        return True
    status = cause.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    return 400 <= status < 500 and status != 408
