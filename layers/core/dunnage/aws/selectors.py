"""Turns a node class's selector terms into EC2 filters."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from dunnage.aws.calls import where
from dunnage.aws.errors import AwsError
from dunnage.model.node_classes import SelectorTerm

if TYPE_CHECKING:
    from types_boto3_ec2.type_defs import FilterTypeDef


def filters(term: SelectorTerm, **names: str) -> list[FilterTypeDef]:
    """Returns the term as EC2 filters. `names` maps each field that applies to its filter."""
    fields = [
        where(name, value) for field, name in names.items() if (value := getattr(term, field))
    ]
    tags = [
        where("tag-key", key) if value == "*" else where(f"tag:{key}", value)
        for key, value in term.tags
    ]
    return fields + tags


def nothing_found(field: str, terms: Iterable[SelectorTerm]) -> AwsError:
    """Returns the error for selector terms that match nothing in the account."""
    return AwsError("NothingSelected", f"{field} match nothing: {' or '.join(map(_text, terms))}")


def _text(term: SelectorTerm) -> str:
    fields = {
        "alias": term.alias,
        "id": term.id,
        "name": term.name,
        "owner": term.owner,
        "ssmParameter": term.ssm_parameter,
    }
    parts = [f"{field} {value}" for field, value in fields.items() if value]
    return ", ".join(parts + [f"tag {key}={value}" for key, value in term.tags])
