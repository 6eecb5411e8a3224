"""Calls a boto3 client, so that its errors become ours and a listing is complete or raises."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from botocore.exceptions import BotoCoreError, ClientError
from botocore.parsers import ResponseParserError

from dunnage.aws.errors import AwsError

if TYPE_CHECKING:
    from types_boto3_ec2.type_defs import FilterTypeDef

Reply = dict[str, Any]

# EC2 answers throttling with a 503, but before it has done anything.
THROTTLING_CODES = ("RequestLimitExceeded", "RequestResourceCountExceeded", "Throttling")

_Request = ParamSpec("_Request")
_Reply = TypeVar("_Reply", bound=Mapping[str, Any])


def call(
    method: Callable[_Request, _Reply], *positional: _Request.args, **arguments: _Request.kwargs
) -> _Reply:
    """Returns the reply of a boto3 client's method. Raises `AwsError` for any error of the SDK."""
    try:
        return method(*positional, **arguments)
    except ClientError as error:
        detail = error.response.get("Error", {})
        message = f"{detail.get('Message', 'no message')} ({error.operation_name})"
        raise AwsError(detail.get("Code", "Unknown"), message) from error
    except (BotoCoreError, ResponseParserError) as error:
        raise AwsError(type(error).__name__, str(error)) from error


def pages(
    method: Callable[_Request, _Reply], *positional: _Request.args, **arguments: _Request.kwargs
) -> Iterator[_Reply]:
    """Yields every page of a listing. A page may be empty and still not be the last."""
    while True:
        reply = call(method, *positional, **arguments)
        yield reply
        if not reply.get("NextToken"):
            return
        arguments["NextToken"] = reply["NextToken"]


def checking_first(
    check_time: Callable[[], None], method: Callable[_Request, _Reply]
) -> Callable[_Request, _Reply]:
    """Returns `method` with a call of `check_time`, which may raise, before each request."""

    def checked(*positional: _Request.args, **arguments: _Request.kwargs) -> _Reply:
        check_time()
        return method(*positional, **arguments)

    return checked


def listing(
    method: Callable[..., Mapping[str, Any]],
    key: str,
    check_time: Callable[[], None] = lambda: None,
    **arguments: Any,
) -> Iterator[Any]:
    """Yields the items under `key` on every page, untyped. `pages` keeps the reply's type."""
    for page in pages(checking_first(check_time, method), **arguments):
        yield from page[key]


def http_status(error: AwsError) -> int | None:
    """Returns the HTTP status with which AWS refused a call, or None if AWS gave no answer."""
    if not isinstance(error.__cause__, ClientError):
        return None
    return error.__cause__.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)


def where(name: str, *values: str) -> FilterTypeDef:
    """Returns an EC2 filter that matches any of the values."""
    return {"Name": name, "Values": list(values)}
