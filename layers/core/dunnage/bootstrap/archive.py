"""Builds the MIME archive that both Amazon Linux families start from."""

import base64
import hashlib
import shlex
from importlib.resources import files

from dunnage.bootstrap.boot import Boot
from dunnage.config.user_parts import NODE_CONFIG, SHELL, Part, mime_parts

_RAID_SCRIPT = files("dunnage.bootstrap").joinpath("raid0.sh").read_text(encoding="utf-8")


def archive(boot: Boot, ours: Part) -> str:
    """Returns a MIME archive of the RAID script if one is needed, the user's parts, and `ours`.

    The array is built first, so that the user's scripts find it. Our part comes last, so it wins.
    """
    parts = [*mime_parts(boot.node_class.user_data), ours]
    if boot.disk.striped:
        devices = f"DEVICES=({shlex.join(boot.disk.striped)})"
        parts.insert(0, Part(SHELL, _RAID_SCRIPT.replace("DEVICES=()", devices).encode()))
    texts = [_text(part) for part in parts]
    # No part can hold its own digest, so none can end itself early.
    boundary = hashlib.sha256("".join(texts).encode()).hexdigest()[:24]
    body = "".join(f"--{boundary}\n{text}\n" for text in texts)
    return (
        f'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="{boundary}"\n\n'
        f"{body}--{boundary}--\n"
    )


def _text(part: Part) -> str:
    headers, body = [("Content-Type", part.content_type), *part.headers], part.body
    # cloud-init garbles anything but ASCII unless it is encoded; nodeadm reads its parts raw.
    if not body.isascii() and part.content_type != NODE_CONFIG:
        headers.append(("Content-Transfer-Encoding", "base64"))
        body = base64.encodebytes(body)
    return "".join(f"{name}: {value}\n" for name, value in headers) + "\n" + body.decode()
