"""Reads and writes plain rows in DynamoDB. Every read is strongly consistent."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal

from boto3.dynamodb.types import TypeDeserializer, TypeSerializer
from botocore.exceptions import BotoCoreError, ClientError

if TYPE_CHECKING:
    from types_boto3_dynamodb import DynamoDBClient

Row = dict[str, Any]

SCHEMA = 1
MAX_WRITES = 100  # DynamoDB's limit on one transaction

_TRIES = 5
_NAME = re.compile(r"#\w+")
_CONTENTION = {
    "TransactionConflict",
    "TransactionConflictException",
    "ThrottlingError",
    "ProvisionedThroughputExceeded",
}
_serialize = TypeSerializer().serialize
_deserialize = TypeDeserializer().deserialize


class LedgerError(Exception):
    """The table did not answer. A write may or may not have been made."""


class ConflictError(LedgerError):
    """A condition failed: what the writer had read is out of date."""


@dataclass(frozen=True, slots=True)
class Condition:
    """A condition on a write: an expression in which `#x` is the attribute x.

    `:y` stands for `values["y"]`.
    """

    expression: str
    values: Mapping[str, Any] = field(default_factory=dict)


ABSENT = Condition("attribute_not_exists(#id)")


def at_revision(revision: int) -> Condition:
    """Returns the condition that a row is at this revision. Revision 0 means that it is absent."""
    return Condition("#revision = :read", {"read": revision}) if revision else ABSENT


def as_read(row: Row, *attributes: str) -> Condition:
    """Returns the condition that a row exists with these attributes as read, however malformed."""
    names = dict.fromkeys(("id", *attributes))
    terms = [
        f"#{name} = :was_{name}" if name in row else f"attribute_not_exists(#{name})"
        for name in names
    ]
    return Condition(" AND ".join(terms), {f"was_{key}": row[key] for key in names if key in row})


@dataclass(frozen=True, slots=True)
class Write:
    """One write to one row, or one check of a row within a transaction."""

    action: Literal["Put", "Update", "Delete", "ConditionCheck"]
    kind: str
    id: str
    values: Mapping[str, Any] = field(default_factory=dict)  # the whole row, or what to set
    add: Mapping[str, int | Decimal] = field(default_factory=dict)
    when: Condition | None = None


class Table:
    """The ledger's table, keyed by `kind` and `id`. A failed call raises LedgerError."""

    def __init__(
        self, client: "DynamoDBClient", name: str, sleep: Callable[[float], None] = lambda _: None
    ) -> None:
        self._client = client
        self._name = name
        self._sleep = sleep

    def get(self, kind: str, row_id: str) -> Row | None:
        """Returns one row, or None if there is none."""
        key = _encode({"kind": kind, "id": row_id})
        reply = self._call("get_item", TableName=self._name, Key=key, ConsistentRead=True)
        return _decode(reply["Item"]) if "Item" in reply else None

    def rows(self, kind: str) -> list[Row]:
        """Returns every row of one kind, in the order of their ids."""
        rows: list[Row] = []
        page: dict[str, Any] = {}
        while True:
            reply = self._call(
                "query",
                TableName=self._name,
                KeyConditionExpression="#kind = :kind",
                ExpressionAttributeNames={"#kind": "kind"},
                ExpressionAttributeValues={":kind": {"S": kind}},
                ConsistentRead=True,
                **page,
            )
            rows += map(_decode, reply["Items"])
            if "LastEvaluatedKey" not in reply:
                return rows
            page = {"ExclusiveStartKey": reply["LastEvaluatedKey"]}

    def write(self, *writes: Write) -> None:
        """Makes all the writes or none of them."""
        if len(writes) == 1:
            self._call(f"{writes[0].action.lower()}_item", **self._arguments(writes[0]))
        elif writes:
            items = [{write.action: self._arguments(write)} for write in writes]
            self._call("transact_write_items", TransactItems=items)

    def update(self, write: Write) -> Row:
        """Makes one update, and returns the row as it left it."""
        reply = self._call("update_item", **self._arguments(write), ReturnValues="ALL_NEW")
        return _decode(reply["Attributes"])

    def _arguments(self, write: Write) -> dict[str, Any]:
        key = {"kind": write.kind, "id": write.id}
        attributes = {**write.values, "schema": SCHEMA}
        arguments: dict[str, Any] = {"TableName": self._name}
        values: dict[str, Any] = {}
        if write.action == "Put":
            present = {name: value for name, value in attributes.items() if value is not None}
            arguments["Item"] = _encode(present | key)
        else:
            arguments["Key"] = _encode(key)
        if write.action == "Update":
            arguments["UpdateExpression"], values = _update(attributes, write.add)
        if write.when:
            arguments["ConditionExpression"] = write.when.expression
            values |= write.when.values
        text = f"{arguments.get('UpdateExpression', '')} {arguments.get('ConditionExpression', '')}"
        if names := _NAME.findall(text):
            arguments["ExpressionAttributeNames"] = {name: name[1:] for name in names}
        if values:
            arguments["ExpressionAttributeValues"] = _encode(
                {f":{key}": values[key] for key in values}
            )
        return arguments

    def _call(self, operation: str, **arguments: Any) -> Any:
        for attempt in range(_TRIES):
            try:
                return getattr(self._client, operation)(**arguments)
            except BotoCoreError as error:
                raise LedgerError(str(error)) from error
            except ClientError as error:
                codes = _codes(error)
                if "ConditionalCheckFailed" in codes or "ConditionalCheckFailedException" in codes:
                    raise ConflictError(str(error)) from error
                # Contention says nothing about a cap, and boto3 does not retry it.
                if _CONTENTION.isdisjoint(codes):
                    raise LedgerError(str(error)) from error
            self._sleep(0.05 * 2**attempt)
        raise LedgerError(f"{operation} met contention {_TRIES} times")


def _codes(error: ClientError) -> Sequence[str]:
    response: Mapping[str, Any] = error.response
    reasons = response.get("CancellationReasons", ())
    return [response["Error"]["Code"], *(reason.get("Code", "") for reason in reasons)]


def _update(attributes: Mapping[str, Any], add: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    assigned = {name: value for name, value in attributes.items() if value is not None}
    clauses = {
        "SET": [f"#{name} = :{name}" for name in assigned],
        "ADD": [f"#{name} :{name}" for name in add],
        "REMOVE": [f"#{name}" for name in attributes if name not in assigned],
    }
    text = " ".join(f"{verb} {', '.join(parts)}" for verb, parts in clauses.items() if parts)
    return text, {**assigned, **add}


def _encode(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _encode_value(value) for name, value in values.items()}


def _encode_value(value: Any) -> Any:
    # Nearly every value is of one of these types, for which boto3's serializer is slow.
    if type(value) is str:
        return {"S": value}
    if type(value) in (int, Decimal):
        return {"N": str(value)}
    if type(value) is dict:
        return {"M": _encode(value)}
    return _serialize(_storable(value))


def _decode_value(value: Any) -> Any:
    if "S" in value:
        return value["S"]
    if "N" in value:
        return Decimal(value["N"])
    if "M" in value:
        return {name: _decode_value(inner) for name, inner in value["M"].items()}
    return _deserialize(value)


def _storable(value: Any) -> Any:
    if isinstance(value, datetime):
        return time_as_text(value)
    if isinstance(value, str):
        return str(value)
    return Decimal(repr(value)) if isinstance(value, float) else value


def _decode(item: Mapping[str, Any]) -> Row:
    row = {name: _decode_value(value) for name, value in item.items()}
    if isinstance(schema := row.get("schema"), Decimal) and schema > SCHEMA:
        raise LedgerError(f"{row['kind']} row {row['id']} was written by a newer Dunnage")
    return row


@lru_cache(maxsize=4096)
def time_as_text(time: datetime) -> str:
    """Returns a time in UTC and at a fixed width, so that conditions can compare times as text."""
    return time.astimezone(UTC).isoformat(timespec="microseconds")


def time_of(row: Row, name: str) -> datetime | None:
    """Returns the time in an attribute, or None if the row lacks it."""
    return datetime.fromisoformat(row[name]) if name in row else None
