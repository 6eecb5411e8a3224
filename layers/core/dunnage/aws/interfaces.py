"""Describes a node's network interfaces in the form that a launch template takes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from dunnage.model.node_classes import ConnectionTracking, NodeClass

if TYPE_CHECKING:
    from types_boto3_ec2 import type_defs as ec2_types

    _Interface = ec2_types.LaunchTemplateInstanceNetworkInterfaceSpecificationRequestTypeDef


def network_interfaces(
    node_class: NodeClass, security_groups: Iterable[str], efa: int, *, ipv6: bool
) -> list[_Interface]:
    """Returns the class's `networkInterfaces`, primary first.

    A class without them gets one interface, or an EFA interface on each of `efa` network cards.
    """
    common: _Interface = {"Groups": sorted(security_groups), "DeleteOnTermination": True}
    with_ip = common | _tracking(node_class.connection_tracking)
    addresses = _addresses(node_class, ipv6=ipv6)
    interfaces: list[_Interface] = []
    for written in node_class.interfaces:
        interface = common.copy() if written.is_efa_only else with_ip | addresses
        interface["InterfaceType"] = "efa-only" if written.is_efa_only else "interface"
        interfaces.append(
            {**interface, "NetworkCardIndex": written.card, "DeviceIndex": written.device}
        )
    if not interfaces:
        if efa:
            with_ip["InterfaceType"] = "efa"
        interfaces.append({**with_ip, **addresses, "DeviceIndex": 0})
        for card in range(1, efa):
            interfaces.append({**with_ip, "NetworkCardIndex": card, "DeviceIndex": 1})
    if node_class.public_ip is not None:
        interfaces[0]["AssociatePublicIpAddress"] = node_class.public_ip
    return interfaces


def _addresses(node_class: NodeClass, *, ipv6: bool) -> _Interface:
    addresses: _Interface = {"Ipv6AddressCount": 1, "PrimaryIpv6": True} if ipv6 else {}
    if prefixes := node_class.ip_prefix_count:
        addresses["Ipv6PrefixCount" if ipv6 else "Ipv4PrefixCount"] = prefixes
    return addresses


def _tracking(tracking: ConnectionTracking | None) -> _Interface:
    if tracking is None:
        return {}
    timeouts: ec2_types.ConnectionTrackingSpecificationRequestTypeDef = {}
    if tracking.tcp_established:
        timeouts["TcpEstablishedTimeout"] = tracking.tcp_established
    if tracking.udp_stream:
        timeouts["UdpStreamTimeout"] = tracking.udp_stream
    if tracking.udp:
        timeouts["UdpTimeout"] = tracking.udp
    return {"ConnectionTrackingSpecification": timeouts}
