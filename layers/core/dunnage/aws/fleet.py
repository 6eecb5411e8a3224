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
        "ReservationCapacityExceeded",
        "SpotMaxPriceTooLow",
        "UnfulfillableCapacity",
        "Unsupported",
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
        "InvalidLaunchTemplateName.NotFoundException",
    ),
    Trouble.THROTTLED: ("RequestLimitExceeded", "RequestResourceCountExceeded", "Throttling"),
}
_TROUBLE = {code: trouble for trouble, codes in _CODES.items() for code in codes}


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
        if not _launched_nothing(error):
            raise Doubt(error.code, error.message) from error
        return FleetResult(refusals=(refusal_of(error.code, error.message),))
    instances = tuple(
        Launched(instance_id, group["InstanceType"])
        for group in reply.get("Instances", ())
        for instance_id in group.get("InstanceIds", ())
    )
    refusals = tuple(
        refusal_of(
            each.get("ErrorCode", "Unknown"),
            each.get("ErrorMessage", ""),
            each.get("LaunchTemplateAndOverrides", {}).get("Overrides", {}).get("InstanceType"),
        )
        for each in reply.get("Errors", ())
    )
    if not instances and not refusals:
        raise Doubt("EmptyReply", "Fleet named neither instances nor errors")
    return FleetResult(instances, refusals)


def refusal_of(code: str, message: str, instance_type: str | None = None) -> Refusal:
    return Refusal(_TROUBLE.get(code, Trouble.OTHER), code, message, instance_type)


def _launched_nothing(error: AwsError) -> bool:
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
