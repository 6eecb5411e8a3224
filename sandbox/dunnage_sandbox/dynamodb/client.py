"""Stands in for boto3's DynamoDB client, and answers in microseconds where moto takes ms."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import wraps
from typing import Any

from botocore.exceptions import ClientError

from dunnage_sandbox.dynamodb.expressions import (
    Bindings,
    InvalidRequestError,
    Item,
    condition,
    placeholders,
    size_of,
    updated,
)

MAX_ITEM_BYTES = 400 * 1024
MAX_PAGE_BYTES = 1024 * 1024
MAX_TRANSACTION_ACTIONS = 100
MAX_TRANSACTION_BYTES = 4 * 1024 * 1024
MAX_EXPRESSION_BYTES = 4096
_EXPRESSIONS = ("ConditionExpression", "UpdateExpression", "KeyConditionExpression")
_FAILED = "The conditional request failed"

Request = Mapping[str, Any]
Reply = dict[str, Any]


def refusal(
    operation: str, code: str, message: str, *, status: int = 400, **more: Any
) -> ClientError:
    """Returns the error that boto3 raises when AWS refuses a call."""
    reply: Any = {
        "Error": {"Code": code, "Message": message},
        "ResponseMetadata": {"HTTPStatusCode": status},
    }
    return ClientError(reply | more, operation.title().replace("_", ""))


def cancellation(codes: list[str]) -> ClientError:
    """Returns the error of a cancelled transaction, with a code for each of its actions."""
    return refusal(
        "transact_write_items",
        "TransactionCanceledException",
        f"Transaction cancelled, please refer cancellation reasons [{', '.join(codes)}]",
        CancellationReasons=[{"Code": code} for code in codes],
    )


def _operation(method: Callable[[Any, Request], Reply]) -> Callable[..., Reply]:
    @wraps(method)
    def call(self: Any, **request: Any) -> Reply:
        try:
            return method(self, request)
        except InvalidRequestError as fault:
            raise refusal(method.__name__, "ValidationException", str(fault)) from None

    return call


@dataclass(slots=True)
class _Write:
    """A write that has been worked out but not made."""

    partition: tuple[str, str]  # table and kind
    id: str
    allowed: bool
    item: Item | None
    size: int


class MemoryDynamoDB:
    """A DynamoDB client for any number of tables, each keyed by the strings `kind` and `id`."""

    def __init__(self, page_bytes: int = MAX_PAGE_BYTES) -> None:
        self._page_bytes = page_bytes
        self._partitions: dict[tuple[str, str], dict[str, tuple[Item, int]]] = defaultdict(dict)
        self._tokens: dict[str, object] = {}

    def items(self, table: str) -> list[Item]:
        """Returns every item of a table, in the order of its keys."""
        return [
            item
            for (name, _), partition in sorted(self._partitions.items())
            if name == table
            for _, (item, _) in sorted(partition.items())
        ]

    @_operation
    def get_item(self, request: Request) -> Reply:
        kind, identity = _key(request["Key"])
        stored = self._partitions[request["TableName"], kind].get(identity)
        return {"Item": dict(stored[0])} if stored else {}

    @_operation
    def put_item(self, request: Request) -> Reply:
        return self._write("put_item", "Put", request)

    @_operation
    def update_item(self, request: Request) -> Reply:
        return self._write("update_item", "Update", request)

    @_operation
    def delete_item(self, request: Request) -> Reply:
        return self._write("delete_item", "Delete", request)

    @_operation
    def query(self, request: Request) -> Reply:
        bound = _bindings(request)
        name, sign, value = request["KeyConditionExpression"].split()
        if (bound[name], sign) != ("kind", "="):
            raise InvalidRequestError("Query condition missed key schema element: kind")
        partition = self._partitions[request["TableName"], bound[value]["S"]]
        start = _key(request["ExclusiveStartKey"])[1] if "ExclusiveStartKey" in request else ""
        items: list[Item] = []
        room = self._page_bytes
        for identity in sorted(partition):
            if identity > start:
                item, size = partition[identity]
                items.append(dict(item))
                room -= size
                if room <= 0 or len(items) == request.get("Limit"):
                    return {"Items": items, "LastEvaluatedKey": _keys_of(item)}
        return {"Items": items}

    @_operation
    def transact_write_items(self, request: Request) -> Reply:
        actions = request["TransactItems"]
        if not 1 <= len(actions) <= MAX_TRANSACTION_ACTIONS:
            raise InvalidRequestError(f"A transaction takes 1 to {MAX_TRANSACTION_ACTIONS} actions")
        token = request.get("ClientRequestToken")
        if token is not None and self._is_replay(token, actions):
            return {}
        writes = [self._prepare(*part) for action in actions for part in action.items()]
        if len({(write.partition, write.id) for write in writes}) < len(writes):
            raise InvalidRequestError(
                "Transaction request cannot include multiple operations on one item"
            )
        if sum(write.size for write in writes) > MAX_TRANSACTION_BYTES:
            raise InvalidRequestError("Transaction request cannot be larger than 4 MB")
        if not all(write.allowed for write in writes):
            raise cancellation(["None" if w.allowed else "ConditionalCheckFailed" for w in writes])
        for write in writes:
            self._commit(write)
        if token is not None:
            self._tokens[token] = actions
        return {}

    def _is_replay(self, token: str, actions: object) -> bool:
        if not 1 <= len(token) <= 36:
            raise InvalidRequestError("ClientRequestToken must have 1 to 36 characters")
        if self._tokens.get(token, actions) != actions:
            code = "IdempotentParameterMismatchException"
            raise refusal("transact_write_items", code, "The token was used for another request")
        return token in self._tokens

    def _write(self, operation: str, verb: str, request: Request) -> Reply:
        write = self._prepare(verb, request)
        if not write.allowed:
            raise refusal(operation, "ConditionalCheckFailedException", _FAILED)
        self._commit(write)
        if write.item is not None and request.get("ReturnValues") == "ALL_NEW":
            return {"Attributes": dict(write.item)}
        return {}

    def _prepare(self, verb: str, request: Request) -> _Write:
        keys = _keys_of(request["Item"]) if verb == "Put" else request["Key"]
        kind, identity = _key(keys)
        partition = (request["TableName"], kind)
        old, _ = self._partitions[partition].get(identity, ({}, 0))
        bound = _bindings(request)
        test = request.get("ConditionExpression")
        allowed = test is None or condition(test)(old, bound)
        match verb:
            case "Put":
                item = dict(request["Item"])
            case "Update":
                item = updated(old, request["UpdateExpression"], bound, keys=keys)
            case "Delete":
                item = {}
            case "ConditionCheck" if test is not None:
                item = old
            case _:
                raise InvalidRequestError(f"{verb} is not an action, or lacks its condition")
        size = size_of(item)
        if size > MAX_ITEM_BYTES:
            raise InvalidRequestError("Item size has exceeded the maximum allowed size")
        return _Write(partition, identity, allowed, item or None, size)

    def _commit(self, write: _Write) -> None:
        if write.item is None:
            self._partitions[write.partition].pop(write.id, None)
        else:
            self._partitions[write.partition][write.id] = (write.item, write.size)


def _keys_of(item: Item) -> Item:
    return {name: item[name] for name in ("kind", "id") if name in item}


def _key(keys: Item) -> tuple[str, str]:
    kind, identity = keys.get("kind", {}).get("S"), keys.get("id", {}).get("S")
    if len(keys) != 2 or not kind or not identity or len(identity.encode()) > 1024:
        raise InvalidRequestError("The provided key element does not match the schema")
    return kind, identity


def _bindings(request: Request) -> Bindings:
    """Returns a request's placeholders. As DynamoDB does, it refuses unused or undefined ones."""
    names, values = (
        request.get("ExpressionAttributeNames"),
        request.get("ExpressionAttributeValues"),
    )
    if names == {} or values == {}:
        raise InvalidRequestError("ExpressionAttributeNames and Values must not be empty")
    bound = {**(names or {}), **(values or {})}
    used: set[str] = set()
    for field in _EXPRESSIONS:
        if field in request:
            if len(request[field]) > MAX_EXPRESSION_BYTES:
                raise InvalidRequestError(f"{field} is longer than 4 KB")
            used |= placeholders(request[field])
    if used != bound.keys():
        raise InvalidRequestError(f"Unused or undefined: {', '.join(sorted(used ^ bound.keys()))}")
    return bound
