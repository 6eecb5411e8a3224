"""Renders user data for Amazon Linux 2: the user's scripts, then the image's bootstrap.sh."""

import re
import shlex
from collections.abc import Iterator
from ipaddress import ip_network
from typing import Any

from dunnage.bootstrap.archive import archive
from dunnage.bootstrap.boot import Boot
from dunnage.config.kubelet_settings import AL2_FLAGS
from dunnage.config.user_parts import SHELL, BadUserData, Part

_FLAGS = AL2_FLAGS | {
    "evictionHard": "eviction-hard",
    "kubeReserved": "kube-reserved",
    "maxPods": "max-pods",
    "systemReserved": "system-reserved",
}
# bootstrap.sh pastes the flags into a systemd unit, where no quoting of ours would survive.
_ONE_WORD = re.compile(r"[\w.:/%+-]*", re.ASCII)


def render(boot: Boot) -> str:
    """Returns the user data of an Amazon Linux 2 node, as a MIME archive."""
    services = ip_network(boot.cluster.service_cidr)
    config = boot.kubelet_config()
    options = {
        "--apiserver-endpoint": boot.cluster.endpoint,
        "--b64-cluster-ca": boot.cluster.certificate,
        "--dns-cluster-ip": _flag_value(config.pop("clusterDNS", None) or boot.dns_address()),
        "--ip-family": f"ipv{services.version}",
        "--use-max-pods": "false",
        "--kubelet-extra-args": " ".join(_flags(boot, config)),
    }
    if boot.disk.instance_store:
        options["--local-disks"] = "raid0"
    lines = [("/etc/eks/bootstrap.sh", boot.cluster.name), *options.items()]
    script = "#!/bin/bash\n" + " \\\n  ".join(map(shlex.join, lines)) + "\n"
    return archive(boot, Part(SHELL, script.encode()))


def _flags(boot: Boot, config: dict[str, Any]) -> Iterator[str]:
    if labels := boot.kubelet_labels():
        yield f"--node-labels={_flag_value(labels)}"
    taints = (
        f"{_word(taint.key)}={_word(taint.value)}:{_word(taint.effect)}"
        for taint in boot.kubelet_taints()
    )
    yield f"--register-with-taints={','.join(taints)}"
    for name, value in config.items():
        sign = "<" if name in ("evictionHard", "evictionSoft") else "="
        yield f"--{_FLAGS[name]}={_flag_value(value, sign)}"


def _flag_value(value: object, sign: str = "=") -> str:
    if isinstance(value, dict):
        return ",".join(f"{_word(key)}{sign}{_word(item)}" for key, item in value.items())
    return ",".join(map(_word, value)) if isinstance(value, list) else _word(value)


def _word(value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if not _ONE_WORD.fullmatch(text):
        raise BadUserData(f"cannot pass {text!r} in a kubelet flag")
    return text
