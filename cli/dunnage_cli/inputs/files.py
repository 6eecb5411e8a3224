"""Reads the Kubernetes objects in the files and folders that `-f` names."""

import gzip
import json
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from dunnage.config.faults import Fault, FieldPath
from dunnage.config.parsing import dig
from dunnage.config.surrogates import printable, surrogate_faults
from dunnage_cli.inputs.json_text import NotJson, may_hold_lone_surrogate, read_json
from dunnage_cli.inputs.size_limits import MAX_GZIP_RATIO, check_value_count, most_unpacked_bytes
from dunnage_cli.inputs.syntax import MAX_OBJECTS, TOO_MANY_OBJECTS, Documents, Unreadable
from dunnage_cli.inputs.yaml_text import read_yaml

MAX_FILE_MIB = 1024
STDIN = "-"

_MAX_BYTES = MAX_FILE_MIB * 2**20
_MOST_TYPED = 2**20  # a longer file was written by a program
_MOST_STRAYS_LISTED = 100  # of one file's values that are not objects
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
        return replace(fault, subject=printable(subject), file=self.file, line=line)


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
        elif file.lower().endswith(".gz"):
            data = _unpacked(Path(file))
        else:
            with Path(file).open("rb") as stream:
                data = stream.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise _too_large()
        text = data.decode(json.detect_encoding(data))
    except (OSError, EOFError, zlib.error) as error:
        raise Unreadable(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Unreadable("is not UTF-8 text; save it as UTF-8", line) from None
    check_value_count(text)
    return text


def _unpacked(file: Path) -> bytes:
    # A pipe has no size to compare with.
    most_bytes = most_unpacked_bytes(file.stat().st_size) if file.is_file() else _MAX_BYTES
    with gzip.open(file, "rb") as stream:
        data = stream.read(min(most_bytes, _MAX_BYTES) + 1)
    if most_bytes < len(data) <= _MAX_BYTES:
        raise Unreadable(f"unpacks to more than {MAX_GZIP_RATIO} times its size")
    return data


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
        yield from _objects_in(read_text(file), name, was_named=was_named)
    except Unreadable as error:
        yield Fault(str(error), file=name, line=error.line)
    except MemoryError:
        yield Fault("needs more memory than there is to read it", file=name)


def _objects_in(text: str, name: str, *, was_named: bool) -> Iterator[Found | Fault]:
    documents = _parse(text)
    if all(value is None for value in documents.values):
        yield Fault("is empty", warning=True, file=name)
    items = list(islice(_unlisted(documents.values, ()), MAX_OBJECTS + 1))
    if len(items) > MAX_OBJECTS:
        raise Unreadable(TOO_MANY_OBJECTS)
    check_surrogates = may_hold_lone_surrogate(text)
    strays = []
    for root, value in items:
        if isinstance(value, dict) and _is_object(value):
            source = Found(value, name, root, documents.line_of)
            faults = list(surrogate_faults(value)) if check_surrogates else []
            yield from map(source.locate, faults) if faults else (source,)
        else:
            strays.append((root, value))
    for root, value in strays[:_MOST_STRAYS_LISTED]:
        is_meant = was_named or _has_spec(value)
        cause = _not_an_object(value) + ("" if is_meant else "; skipped")
        yield Fault(cause, warning=not is_meant, file=name, line=documents.line_of(root))
    if rest := strays[_MOST_STRAYS_LISTED:]:
        is_meant = was_named or any(_has_spec(value) for _, value in rest)
        cause = f"{len(rest):,} more values are not Kubernetes objects"
        yield Fault(cause, warning=not is_meant, file=name)


def _has_spec(value: Any) -> bool:
    """Returns whether a value in a folder is meant as an object, unlike a chart's values."""
    return isinstance(value, dict) and "spec" in value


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
