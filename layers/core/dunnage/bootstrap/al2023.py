"""Renders user data for Amazon Linux 2023: a NodeConfig, which nodeadm merges over the user's."""

from typing import Any

import yaml

from dunnage.bootstrap.archive import archive
from dunnage.bootstrap.boot import Boot
from dunnage.config.user_parts import NODE_CONFIG, NODE_CONFIG_VERSION, Part


def render(boot: Boot) -> str:
    """Returns the user data of an Amazon Linux 2023 node, as a MIME archive."""
    taints = [
        {"key": taint.key, "effect": taint.effect} | ({"value": taint.value} if taint.value else {})
        for taint in boot.kubelet_taints()
    ]
    spec: dict[str, Any] = {
        "cluster": {
            "name": boot.cluster.name,
            "apiServerEndpoint": boot.cluster.endpoint,
            "certificateAuthority": boot.cluster.certificate,
            "cidr": boot.cluster.service_cidr,
        },
        "kubelet": {"config": boot.kubelet_config() | {"registerWithTaints": taints}},
    }
    if labels := ",".join(f"{key}={value}" for key, value in boot.kubelet_labels().items()):
        spec["kubelet"]["flags"] = [f"--node-labels={labels}"]
    if boot.disk.instance_store:
        spec["instance"] = {"localStorage": {"strategy": "RAID0"}}
    document = {"apiVersion": NODE_CONFIG_VERSION, "kind": "NodeConfig", "spec": spec}
    return archive(boot, Part(NODE_CONFIG, yaml.dump(document, Dumper=_Dumper).encode()))


class _Dumper(yaml.SafeDumper):
    """A YAML dumper that quotes more strings: to nodeadm, a bare `y` or `1e3` is not one."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        is_word = len(data) > 1 and data[0].isalpha()
        return self.represent_scalar("tag:yaml.org,2002:str", data, None if is_word else '"')


_Dumper.add_representer(str, _Dumper.represent_str)
