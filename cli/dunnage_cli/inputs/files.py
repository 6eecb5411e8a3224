"""Reads the Kubernetes objects in the files and folders that `-f` names."""

import gzip
import json
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dunnage.config.faults import Fault, FieldPath
from dunnage.config.parsing import dig
from dunnage_cli.inputs.json_text import NotJson, read_json
from dunnage_cli.inputs.syntax import Documents, Unreadable
from dunnage_cli.inputs.yaml_text import read_yaml

MAX_FILE_MIB = 1024
STDIN = "-"

_MAX_BYTES = MAX_FILE_MIB * 2**20
_MOST_TYPED = 2**20  # a longer file was written by a program
_IN_FOLDERS = re.compile(r".*\.(ya?ml|json)(\.gz)?", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Found:
    """A Kubernetes object of the input, with the file and place where it was written."""

    document: dict[str, Any]
    file: str
    root: FieldPath = ()
    line_of: Callable[[FieldPath], int | None] = lambda path: None

    def locate(self, fault: Fault) -> Fault:
        """Returns a fault of this object with its file, line and object name filled in."""
        metadata = (dig(self.document, "metadata", part) for part in ("namespace", "name"))
        names = (self.document.get("kind"), *metadata)
        subject = "/".join(str(name)[:253] for name in names if isinstance(name, str | int))
        line = self.line_of(self.root + fault.path)
        return replace(fault, subject=subject, file=self.file, line=line)


def read_objects(paths: Iterable[str]) -> tuple[list[Found], list[Fault]]:
    """Returns the objects of every file that can be read, and what is wrong with the rest."""
    objects: list[Found] = []
    faults: list[Fault] = []
    for path in dict.fromkeys(paths):
        files = _files_in(Path(path)) if path not in ("", STDIN) and Path(path).is_dir() else [path]
        if not files:
            faults.append(Fault("this folder holds no .yaml, .yml or .json file", file=path))
        for file in files:
            for result in _read_file(file, was_named=file == path):
                if isinstance(result, Fault):
                    faults.append(result)
                else:
                    objects.append(result)
    return objects, faults


def read_text(file: str) -> str:
    """Returns the text of a file, a gzip file or standard input. Raises Unreadable."""
    try:
        if file == STDIN:
            data = sys.stdin.buffer.read(_MAX_BYTES + 1)
        elif Path(file).stat().st_size > _MAX_BYTES:
            raise _too_large()
        else:
            with (gzip.open if file.lower().endswith(".gz") else open)(file, "rb") as stream:
                data = stream.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise _too_large()
        return data.decode(json.detect_encoding(data))
    except (OSError, EOFError, zlib.error) as error:
        raise Unreadable(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Unreadable("is not UTF-8 text; save it as UTF-8", line) from None


def _too_large() -> Unreadable:
    return Unreadable(f"is larger than {MAX_FILE_MIB} MiB")


def _files_in(folder: Path) -> list[str]:
    return sorted(
        str(file)
        for file in folder.rglob("*")
        if _IN_FOLDERS.fullmatch(file.name)
        and not file.is_dir()
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
    )


def _read_file(file: str, *, was_named: bool) -> Iterator[Found | Fault]:
    name = "standard input" if file == STDIN else file
    try:
        documents = _parse(read_text(file))
    except Unreadable as error:
        yield Fault(str(error), file=name, line=error.line)
        return
    if all(value is None for value in documents.values):
        yield Fault("is empty", warning=True, file=name)
    for root, value in _unlisted(documents.values, ()):
        if isinstance(value, dict) and _is_object(value):
            yield Found(value, name, root, documents.line_of)
        else:
            # A folder may well hold a chart's values or a catalog beside its manifests.
            is_meant = was_named or (isinstance(value, dict) and "spec" in value)
            cause = _not_an_object(value) + ("" if is_meant else "; skipped")
            yield Fault(cause, warning=not is_meant, file=name, line=documents.line_of(root))


def _parse(text: str) -> Documents:
    if not re.match(r"\s*[{\[]", text):
        return read_yaml(text)
    by_hand = len(text) <= _MOST_TYPED
    try:
        return read_json(text, by_hand=by_hand)
    except NotJson:
        # YAML's flow style starts the same way, as do JSON documents with --- between them.
        if by_hand or "\n---" in text:
            with suppress(Unreadable):
                return read_yaml(text)
        raise


def _is_object(value: dict[str, Any]) -> bool:
    return isinstance(value.get("kind"), str) and not _is_list(value)


def _is_list(value: dict[str, Any]) -> bool:
    return str(value.get("kind", "List")).endswith("List") and "items" in value


def _unlisted(values: list[Any], root: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
    """Yields the path and value of each item that is not empty, with Lists and arrays opened."""
    for index, value in enumerate(values):
        if isinstance(value, list):
            yield from _unlisted(value, (*root, index))
        elif isinstance(value, dict) and _is_list(value) and isinstance(value["items"] or [], list):
            yield from _unlisted(_items(value), (*root, index, "items"))
        elif value not in (None, {}):
            yield (*root, index), value


def _items(listing: dict[str, Any]) -> list[Any]:
    """Returns a List's items, each with its kind, which the API server omits in a PodList."""
    items = listing["items"] or []
    if not (kind := str(listing.get("kind", "")).removesuffix("List")):
        return items
    implied = {"kind": kind, "apiVersion": listing.get("apiVersion")}
    return [implied | item if isinstance(item, dict) else item for item in items]


def _not_an_object(value: Any) -> str:
    if not isinstance(value, dict):
        return f"is not a Kubernetes object, but the text {str(value)[:60]!r}"
    if _is_list(value):
        return "items: must be a list"
    if "offerings" in value:
        return "is a catalog, which goes with --catalog"
    if "Pulled" in value or "LAST DEPLOYED" in value:
        return "is a message of Helm's, not an object; remove the lines above the first ---"
    return "kind: must be text" if value.get("kind") else "kind: is required"
