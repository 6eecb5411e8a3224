"""Estimates an instance type's pod ENIs, the branch interfaces that EC2's API does not report.

The estimate errs low, so that no node is bought for more such pods than it can hold.
"""

import re
from collections.abc import Mapping
from typing import Any

# From so many vCPUs, how many interfaces a type has in all: its ordinary ones and its branches.
_MAINSTREAM = ((64, 122), (16, 62), (8, 42), (4, 22), (2, 12), (1, 6))
_OTHERS = ((64, 120), (24, 62), (16, 42), (8, 21), (4, 8), (1, 6))
# The c, m and r families, without their flex and high-frequency variants.
_MAINSTREAM_FAMILY = re.compile(r"[cmr][0-9]+[a-y]*")
# Of the Nitro types, the burstable ones and the first high-memory ones have few branches or none.
_WITHOUT_TRUNK = re.compile(r"(t[0-9]|u-).*")


def pod_enis(item: Mapping[str, Any]) -> int:
    """Returns a lower bound on the pod ENIs of an item of DescribeInstanceTypes."""
    family = item["InstanceType"].partition(".")[0]
    if item.get("Hypervisor") == "xen" or _WITHOUT_TRUNK.fullmatch(family):
        return 0
    vcpus = item["VCpuInfo"]["DefaultVCpus"]
    steps = _MAINSTREAM if _MAINSTREAM_FAMILY.fullmatch(family) else _OTHERS
    return max(
        0, next(total for least, total in steps if vcpus >= least) - _ordinary(item["NetworkInfo"])
    )


def _ordinary(network: Mapping[str, Any]) -> int:
    """Returns the interfaces on all the network cards. Unlisted, there is a card for each EFA."""
    if cards := network.get("NetworkCards"):
        in_all = sum(card.get("MaximumNetworkInterfaces", 0) for card in cards)
        return int(network.get("MaximumNetworkInterfaces", in_all))
    efa = network.get("EfaInfo", {}).get("MaximumEfaInterfaces", 0)
    return int(network["MaximumNetworkInterfaces"] * max(1, efa))
