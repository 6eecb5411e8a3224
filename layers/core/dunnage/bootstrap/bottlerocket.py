"""Renders user data for Bottlerocket: the user's TOML, with our settings laid over it."""

from pathlib import PurePosixPath
from typing import Any

import tomli_w

from dunnage.bootstrap.boot import Boot
from dunnage.config.kubelet_settings import BOTTLEROCKET_KEYS
from dunnage.config.user_parts import BadUserData, table, toml_document
from dunnage.model.disks import Disk

# Commands run in the order of their names, so the user's find the array mounted.
_STORAGE_COMMAND = "000-dunnage-storage"
_STORAGE = ("apiclient", "ephemeral-storage")
_DIRECTORIES = ("/var/lib/containerd", "/var/lib/kubelet", "/var/log/pods")


def render(boot: Boot) -> str:
    """Returns the user data of a Bottlerocket node, as TOML."""
    settings = table(toml_document(boot.node_class.user_data), "settings")
    taints: dict[str, list[str]] = {}
    for taint in boot.kubelet_taints():
        taints.setdefault(taint.key, []).append(f"{taint.value}:{taint.effect}")
    settings["kubernetes"] = {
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
        settings["bootstrap-commands"] = commands | {_STORAGE_COMMAND: _array(boot.disk)}
    try:
        return tomli_w.dumps({"settings": settings})
    except RecursionError:
        raise BadUserData("is TOML that is nested too deeply") from None


def _array(disk: Disk) -> dict[str, Any]:
    """Returns the bootstrap command that stripes the disks and moves pods' data onto them."""
    # Named volumes make `init` fail when one is missing; `--prefer` alone would carry on.
    links = [f"/dev/disk/ephemeral-ebs/{PurePosixPath(device).name}" for device in disk.striped]
    init = ["init", "--ebs-volumes", *links] if links else ["init"]
    return {
        "commands": [[*_STORAGE, *init], [*_STORAGE, "bind", "--dirs", *_DIRECTORIES]],
        "mode": "always",
        "essential": True,
    }
