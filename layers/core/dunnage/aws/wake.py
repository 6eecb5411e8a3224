"""Wakes the reconciler function ahead of its schedule."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from dunnage.aws.calls import call

if TYPE_CHECKING:
    from types_boto3_lambda import LambdaClient


def wake(lambda_client: LambdaClient, function_name: str, why: str) -> None:
    """Queues an invocation of the function, and returns without waiting for it."""
    event = {"source": "dunnage", "detail-type": "Wake-up", "detail": {"why": why}}
    call(
        lambda_client.invoke,
        FunctionName=function_name,
        InvocationType="Event",
        Payload=json.dumps(event).encode(),
    )
