"""A class's selector terms as EC2 filters."""

from collections.abc import Iterable
from typing import Any

from dunnage.aws.calls import where
from dunnage.aws.errors import AwsError
from dunnage.model.node_classes import SelectorTerm


def filters(term: SelectorTerm, **names: str) -> list[dict[str, Any]]:
    """`names` gives, for each of the term's fields that applies, what EC2 calls its filter."""
    fields = [
        where(name, value) for field, name in names.items() if (value := getattr(term, field))
    ]
    tags = [where("tag-key", k) if v == "*" else where(f"tag:{k}", v) for k, v in term.tags]
    return fields + tags


def nothing_found(field: str, terms: Iterable[SelectorTerm]) -> AwsError:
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
