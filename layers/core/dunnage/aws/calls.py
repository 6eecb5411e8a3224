"""Calling a boto3 client: its errors become ours, and a listing is complete or raises."""

from collections.abc import Callable, Iterator
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError
from botocore.parsers import ResponseParserError

from dunnage.aws.errors import AwsError

Reply = dict[str, Any]


def call(method: Callable[..., Reply], **arguments: Any) -> Reply:
    try:
        return method(**arguments)
    except ClientError as error:
        detail = error.response.get("Error", {})
        message = f"{detail.get('Message', 'no message')} ({error.operation_name})"
        raise AwsError(detail.get("Code", "Unknown"), message) from error
    except (BotoCoreError, ResponseParserError) as error:
        raise AwsError(type(error).__name__, str(error)) from error


def listing(
    method: Callable[..., Reply],
    key: str,
    check_time: Callable[[], None] = lambda: None,
    **arguments: Any,
) -> Iterator[Any]:
    """The items under `key` on every page. A page may be empty and still not be the last."""
    while True:
        check_time()
        reply = call(method, **arguments)
        yield from reply[key]
        if not reply.get("NextToken"):
            return
        arguments["NextToken"] = reply["NextToken"]


def where(name: str, *values: str) -> dict[str, Any]:
    """One of EC2's filters."""
    return {"Name": name, "Values": list(values)}
