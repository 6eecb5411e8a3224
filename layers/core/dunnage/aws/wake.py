"""Waking the reconciler."""

import json
from typing import Any

from dunnage.aws.calls import call


def wake(lambda_client: Any, function_name: str, why: str) -> None:
    """Queues an invocation and returns without waiting for it."""
    event = {"source": "dunnage", "detail-type": "Wake-up", "detail": {"why": why}}
    call(
        lambda_client.invoke,
        FunctionName=function_name,
        InvocationType="Event",
        Payload=json.dumps(event).encode(),
    )
