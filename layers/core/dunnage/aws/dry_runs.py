"""Asks EC2 whether it would accept a Fleet request, without launching anything."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from dunnage.aws.calls import call
from dunnage.aws.errors import AwsError
from dunnage.aws.fleet import Refusal, refusal_before_sending
from dunnage.model.labels import SPOT

if TYPE_CHECKING:
    from types_boto3_lambda import LambdaClient

DRY_RUNS = "Dry runs"  # the `detail-type` of the event that asks the reconciler for them
_WOULD_SUCCEED = "DryRunOperation"


def ask_for_dry_runs(lambda_client: LambdaClient, function_name: str, request_id: str) -> None:
    """Queues an invocation of the reconciler that makes the dry runs under its own role."""
    event = {"source": "dunnage", "detail-type": DRY_RUNS, "detail": {"request": request_id}}
    payload = json.dumps(event).encode()
    call(lambda_client.invoke, FunctionName=function_name, InvocationType="Event", Payload=payload)


def dry_run(ec2: Any, request: Mapping[str, Any]) -> Refusal | None:
    """Returns EC2's refusal of a Fleet request, or None if it would be accepted.

    Fleet runs instances as its caller, but its own dry run does not check that. So the request's
    first choice is tried with RunInstances too.
    """
    return _refusal(ec2.create_fleet, request) or _refusal(ec2.run_instances, _as_run(request))


def _refusal(method: Callable[..., Any], request: Mapping[str, Any]) -> Refusal | None:
    try:
        call(method, **request, DryRun=True)
    except AwsError as error:
        return None if error.code == _WOULD_SUCCEED else refusal_before_sending(error)
    return refusal_before_sending(AwsError("NoDryRun", "EC2 did not answer as to a dry run"))


def _as_run(request: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the arguments of RunInstances for the first choice of a Fleet request."""
    config = request["LaunchTemplateConfigs"][0]
    override = config["Overrides"][0]
    arguments = {
        "MinCount": 1,
        "MaxCount": 1,
        "LaunchTemplate": config["LaunchTemplateSpecification"],
        # The template has network interfaces, beside which EC2 takes no subnet of the instance's.
        "NetworkInterfaces": [{"DeviceIndex": 0, "SubnetId": override["SubnetId"]}],
        "TagSpecifications": [
            tags for tags in request["TagSpecifications"] if tags["ResourceType"] != "fleet"
        ],
    }
    for key in override.keys() & {"InstanceType", "ImageId", "BlockDeviceMappings"}:
        arguments[key] = override[key]
    if request["TargetCapacitySpecification"]["DefaultTargetCapacityType"] == SPOT:
        arguments["InstanceMarketOptions"] = {"MarketType": SPOT}
    return arguments
