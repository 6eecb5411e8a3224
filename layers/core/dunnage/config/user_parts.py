"""Reads a class's own `userData`, in each of the forms that Karpenter accepts."""

import email
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from email.errors import CloseBoundaryNotFoundDefect
from email.message import Message
from typing import Any

import yaml

MAX_USER_DATA = 16 * 1024  # EC2's limit, in bytes before base64

SHELL = "text/x-shellscript"
NODE_CONFIG = "application/node.eks.aws"
NODE_CONFIG_VERSION = "node.eks.aws/v1alpha1"

_BY_FIRST_LINE = {
    "#!": SHELL,
    "#cloud-config": "text/cloud-config",
    "#cloud-boothook": "text/cloud-boothook",
    "#include": "text/x-include-url",
}
_MIME = re.compile(r"(mime-version|content-type):", re.IGNORECASE)
_NODE_CONFIG = re.compile(
    r"""^[\s{]*"?(apiVersion"?:\s*["']?node\.eks|kind"?:\s*["']?NodeC)""", re.M
)
_TOML = re.compile(r"^\s*\[settings[.\]]", re.MULTILINE)


class BadUserData(ValueError):  # noqa: N818
    """User data that no node could start from."""


@dataclass(frozen=True, slots=True)
class Part:
    """One part of the MIME archive that Amazon Linux takes as user data."""

    content_type: str
    body: bytes
    # cloud-init's merge rules. File names are dropped: it would run scripts in their order.
    headers: tuple[tuple[str, str], ...] = ()


def mime_parts(user_data: str) -> tuple[Part, ...]:
    """Returns the parts of Amazon Linux user data, whether or not it is written as an archive."""
    text = _tidy(user_data).lstrip()
    if not text:
        return ()
    if _MIME.match(text):
        return _archive(email.message_from_bytes(text.encode()))
    for first_line, content_type in _BY_FIRST_LINE.items():
        if text.startswith(first_line):
            return (Part(content_type, text.encode()),)
    if _NODE_CONFIG.search(text):
        return (Part(NODE_CONFIG, _tidy(user_data).encode()),)
    if _TOML.search(text):
        raise BadUserData("is Bottlerocket's TOML, which Amazon Linux cannot read")
    return (Part(SHELL, f"#!/bin/bash\n{text}".encode()),)


def node_configs(user_data: str) -> list[dict[str, Any]]:
    """Returns the `spec` of each NodeConfig in the user data, in order."""
    return [_spec(part) for part in mime_parts(user_data) if part.content_type == NODE_CONFIG]


def local_storage(user_data: str) -> object:
    """Returns the NodeConfigs' `localStorage.strategy` for instance store, or None if unset."""
    merged: dict[str, Any] = {}
    for spec in node_configs(user_data):
        merged |= table(spec, "instance", "localStorage")
    return merged.get("strategy")


def toml_document(user_data: str) -> dict[str, Any]:
    """Returns Bottlerocket user data, parsed. Raises BadUserData if Bottlerocket cannot read it."""
    try:
        document = tomllib.loads(_tidy(user_data))
    except (ValueError, RecursionError) as error:
        raise BadUserData(f"is not TOML, which Bottlerocket needs: {error}") from error
    if strays := sorted(set(document) - {"settings"}):
        raise BadUserData(f"has {strays[0]!r} outside [settings], where Bottlerocket reads nothing")
    return document


def table(document: Mapping[str, Any], *path: str) -> dict[str, Any]:
    """Returns a copy of the mapping at a path of user data, which is empty if there is none."""
    for depth, key in enumerate(path, start=1):
        document = document.get(key) or {}
        if not isinstance(document, Mapping):
            raise BadUserData(f"has a {'.'.join(path[:depth])} that is not a mapping")
    return dict(document)


def _tidy(text: str) -> str:
    """Drops a byte-order mark and carriage returns, which would spoil a script's first line."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def _archive(message: Message) -> tuple[Part, ...]:
    parts = []
    for part in message.walk():
        body = None if part.is_multipart() else part.get_payload(decode=True)
        # An archive whose last boundary lacks its `--` has only one reading.
        flaws = [
            defect for defect in part.defects if not isinstance(defect, CloseBoundaryNotFoundDefect)
        ]
        if flaws:
            raise BadUserData(f"is not a well-formed MIME archive: {flaws[0].__doc__}")
        if isinstance(body, bytes) and body.strip():
            headers = tuple(
                (name, str(value))
                for name, value in part.items()
                if name.lower().endswith("merge-type")
            )
            content_type = part.get_content_type()
            parts.append(
                Part(content_type, body.lstrip() if content_type == SHELL else body, headers)
            )
    if not parts:
        raise BadUserData("is a MIME archive with no parts")
    return tuple(parts)


def _spec(part: Part) -> dict[str, Any]:
    try:
        document = yaml.safe_load(part.body)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise BadUserData(f"has a NodeConfig that is not one YAML document: {cause}") from error
    if not isinstance(document, dict) or (
        (document.get("apiVersion"), document.get("kind")) != (NODE_CONFIG_VERSION, "NodeConfig")
    ):
        raise BadUserData(f"needs apiVersion: {NODE_CONFIG_VERSION} and kind: NodeConfig")
    return table(document, "spec")
