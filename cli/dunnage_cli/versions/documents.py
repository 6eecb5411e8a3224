"""Writes configuration documents as YAML, and compares two sets of them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from difflib import unified_diff
from typing import Any, Literal, TypedDict

import yaml
from rich.cells import chop_cells

from dunnage_cli.terminal import Cell, plain
from dunnage_cli.wrapping import WIDTH, wrapped

Document = Mapping[str, Any]
Action = Literal["added", "changed", "removed"]

_STYLES = {"+": "green", "-": "red", "@": "dim"}
_CONTINUED = "  ... "  # starts the rest of a line that is too long


class ChangeReport(TypedDict):
    """A `Change` as the reports of `apply` and `history` hold it."""

    object: str
    action: Action
    diff: list[str]


@dataclass(frozen=True, slots=True)
class Change:
    """The difference between two versions of one document."""

    subject: str  # such as NodePool/default
    action: Action
    diff: tuple[str, ...]

    def lines(self) -> Iterator[Cell]:
        return change_lines(self.json())

    def json(self) -> ChangeReport:
        return {"object": self.subject, "action": self.action, "diff": list(self.diff)}


def change_lines(change: ChangeReport) -> Iterator[Cell]:
    """Yields a heading for a change, and its coloured diff."""
    yield from wrapped(f"{change['object']} {change['action']}", "bold")
    for text in change["diff"]:
        style, written = _STYLES.get(text[0], ""), plain(f"  {text}").plain
        first, *rest = chop_cells(written, WIDTH)
        yield plain(first, style)
        for piece in chop_cells("".join(rest), WIDTH - len(_CONTINUED)) if rest else ():
            yield plain(_CONTINUED + piece, style)


class _Dumper(yaml.SafeDumper):
    """A YAML dumper that writes user data as a block, and no anchors."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def as_yaml(documents: Iterable[Document]) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, width=2**20)


def subject_of(document: Document) -> str:
    """Returns a document's kind, any namespace, and name, such as `NodePool/default`."""
    metadata = document["metadata"]
    return "/".join(filter(None, (document["kind"], metadata.get("namespace"), metadata["name"])))


def changes(before: Iterable[Document], after: Iterable[Document]) -> list[Change]:
    """Returns a change for each document that differs, sorted by kind and name."""
    old, new = (
        {subject_of(document): as_yaml([document]).splitlines() for document in documents}
        for documents in (before, after)
    )
    differences = []
    for subject in sorted(old.keys() | new.keys()):
        diff = list(unified_diff(old.get(subject, []), new.get(subject, []), lineterm=""))
        action: Action = (
            "added" if subject not in old else "changed" if subject in new else "removed"
        )
        if diff:
            headings = 2 if action == "changed" else 3
            differences.append(Change(subject, action, tuple(diff[headings:])))
    return differences
