"""Renders user data for Bottlerocket: the user's TOML, with our settings laid over it."""

from pathlib import PurePosixPath
from typing import Any

import tomli_w

from dunnage.bootstrap.boot import Boot
from dunnage.config.bottlerocket_release import bottlerocket_release
from dunnage.config.kubelet_settings import BOTTLEROCKET_KEYS
from dunnage.config.user_parts import BadUserData, table, toml_document

# Commands run in the order of their names, so the user's find the array mounted.
_STORAGE_COMMAND = "000-dunnage-storage"
_STORAGE = ("apiclient", "ephemeral-storage")
_DIRECTORIES = ("/var/lib/containerd", "/var/lib/kubelet", "/var/log/pods")
# From this release, a bare `bind` moves every directory that the image allows, SOCI's among them.
_BARE_BIND = (1, 46)


def render(boot: Boot) -> str:
    """Returns the user data of a Bottlerocket node, as TOML."""
    settings = table(toml_document(boot.node_class.user_data), "settings")
    taints: dict[str, list[str]] = {}
    for taint in boot.kubelet_taints():
        taints.setdefault(taint.key, []).append(f"{taint.value}:{taint.effect}")
    settings["kubernetes"] = {
        "cluster-dns-ip": boot.dns_address(),
        **table(settings, "kubernetes"),
        "cluster-name": boot.cluster.name,
        "api-server": boot.cluster.endpoint,
        "cluster-certificate": boot.cluster.certificate,
        "node-labels": table(settings, "kubernetes", "node-labels") | boot.kubelet_labels(),
        "node-taints": taints,
        **{BOTTLEROCKET_KEYS[name]: value for name, value in boot.kubelet_config().items()},
    }
    if boot.disk.striped or boot.disk.instance_store:
        commands = table(settings, "bootstrap-commands")
        settings["bootstrap-commands"] = commands | {_STORAGE_COMMAND: _array(boot)}
    try:
        return tomli_w.dumps({"settings": settings})
    except RecursionError:
        raise BadUserData("is TOML that is nested too deeply") from None


def _array(boot: Boot) -> dict[str, Any]:
    """Returns the bootstrap command that stripes the disks and moves pods' data onto them."""
    # Named volumes make `init` fail when one is missing; `--prefer` alone would carry on.
    links = [
        f"/dev/disk/ephemeral-ebs/{PurePosixPath(device).name}" for device in boot.disk.striped
    ]
    init = ["init", "--ebs-volumes", *links] if links else ["init"]
    bind = ["bind"] if _has_bare_bind(boot) else ["bind", "--dirs", *_DIRECTORIES]
    return {
        "commands": [[*_STORAGE, *init], [*_STORAGE, *bind]],
        "mode": "always",
        "essential": True,
    }


def _has_bare_bind(boot: Boot) -> bool:
    """Returns whether the image is known to be recent enough for `bind` without directories."""
    alias = next((term.alias for term in boot.node_class.image_terms if term.alias), "")
    if boot.disk.striped or alias.endswith("@latest"):  # striping EBS needs a later release still
        return True
    return (bottlerocket_release(alias or boot.image_name) or ()) >= _BARE_BIND
