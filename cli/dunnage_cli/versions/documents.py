"""Configuration documents as YAML, and the differences between two sets of them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from difflib import unified_diff
from typing import Any

import yaml

from dunnage_cli.terminal import Cell, plain

Document = Mapping[str, Any]

_STYLES = {"+": "green", "-": "red", "@": "dim"}


@dataclass(frozen=True, slots=True)
class Change:
    subject: str  # such as NodePool/default
    action: str  # added, changed or removed
    diff: tuple[str, ...]

    def lines(self) -> Iterator[Cell]:
        yield plain(f"{self.subject} {self.action}", "bold")
        yield from (plain(f"  {text}", _STYLES.get(text[0], "")) for text in self.diff)

    def json(self) -> dict[str, Any]:
        return {"object": self.subject, "action": self.action, "diff": list(self.diff)}


class _Dumper(yaml.SafeDumper):
    """Writes user data as a block, and no anchors."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def as_yaml(documents: Iterable[Document]) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, width=2**20)


def subject_of(document: Document) -> str:
    return f"{document['kind']}/{document['metadata']['name']}"


def changes(before: Iterable[Document], after: Iterable[Document]) -> list[Change]:
    old, new = (
        {subject_of(document): as_yaml([document]).splitlines() for document in documents}
        for documents in (before, after)
    )
    found = []
    for subject in sorted(old.keys() | new.keys()):
        diff = list(unified_diff(old.get(subject, []), new.get(subject, []), lineterm=""))
        action = "added" if subject not in old else "changed" if subject in new else "removed"
        if diff:
            headings = 2 if action == "changed" else 3
            found.append(Change(subject, action, tuple(diff[headings:])))
    return found
