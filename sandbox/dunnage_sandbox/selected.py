"""Creates in the simulated account whatever a user's node classes name or select.

The classes can then be applied as they are written for the real account.
"""

from collections.abc import Callable, Iterable
from itertools import cycle
from typing import Any

from dunnage.model.configuration import Config
from dunnage.model.labels import ARCH
from dunnage.model.node_classes import Family, NodeClass, SelectorTerm
from dunnage_sandbox.account.account import NODE_ROLE
from dunnage_sandbox.account.diagnostics import AWS_MANAGED_KEY, Key
from dunnage_sandbox.account.memory import ACCOUNT_ID
from dunnage_sandbox.account.replies import tagged
from dunnage_sandbox.stack import ROLES, Stack

ADDRESSES_A_TERM = 4  # the Elastic IPs that a selector by tags finds

_ARCHITECTURES = {"amd64": "x86_64", "arm64": "arm64"}
_BOTTLEROCKET_VOLUMES = {"/dev/xvda": 2, "/dev/xvdb": 1}


class Selected:
    """The roles, subnets, groups, images, keys and addresses that classes have called for."""

    def __init__(self, stack: Stack) -> None:
        self._stack, self._account = stack, stack.world.account
        self._ec2: Any = self._account.backend.client("ec2")
        self._zones = cycle(self._account.market.zones)
        self._profiles = {NODE_ROLE}
        ours = SelectorTerm(tags=tuple(self._account.discovery_tags.items()))
        self._made: set[tuple[Callable[..., None], SelectorTerm]] = {
            (self._add_subnets, ours),
            (self._add_group, ours),
        }

    def provide(self, config: Config) -> None:
        """Creates what the classes need and the account lacks, and lets the stack use it."""
        for node_class in config.classes.values():
            self._add_role(node_class.role or node_class.instance_profile or NODE_ROLE)
            self._once(self._add_subnets, node_class.subnet_terms)
            self._once(self._add_group, node_class.security_group_terms)
            self._once(self._add_addresses, node_class.address_terms)
            self._once(self._add_placement_group, filter(None, [node_class.placement_term]))
            architectures = _architectures(node_class, config)
            for term, architecture in zip(node_class.image_terms, cycle(architectures)):
                is_one = term.id or term.ssm_parameter
                wanted = [architecture] if is_one else architectures
                self._once(self._add_images, [term], node_class.family, wanted)
            for volume in node_class.volumes:
                self._add_key(volume.kms_key or AWS_MANAGED_KEY)
        startup_taints = (taint for pool in config.pools.values() for taint in pool.startup_taints)
        self._stack.world.kubelets.startup_taints |= {taint.key for taint in startup_taints}

    def _once(self, add: Callable[..., None], terms: Iterable[SelectorTerm], *more: Any) -> None:
        for term in terms:
            if (add, term) not in self._made:
                self._made.add((add, term))
                add(term, *more)

    def _add_role(self, written: str) -> None:
        """Creates a role and an instance profile of this name, which nodes may join with."""
        name = written.rpartition("/")[2]
        if name not in self._profiles:
            self._profiles.add(name)
            self._account.add_role(name)
            self._account.access_entries[ROLES + name] = {"type": "EC2_LINUX"}
            self._stack.outputs["PassableRoleArns"] += f",{ROLES}{name}"

    def _add_subnets(self, term: SelectorTerm) -> None:
        network = self._account.network
        for zone in [next(self._zones)] if term.id else self._account.market.zones:
            subnet = network.add_subnet(zone, dict(term.tags))
            if term.id:
                self._rename(subnet.id, term.id, "SubnetId")
                network.subnets[term.id] = network.subnets.pop(subnet.id)
                subnet.id = term.id

    def _add_group(self, term: SelectorTerm) -> None:
        made = self._account.network.add_security_group(term.name or "nodes", dict(term.tags))
        self._rename(made, term.id or made, "GroupId")

    def _add_addresses(self, term: SelectorTerm) -> None:
        for _ in range(1 if term.id else ADDRESSES_A_TERM):
            reply = self._ec2.allocate_address(**tagged("elastic-ip", dict(term.tags)))
            self._rename(reply["AllocationId"], term.id or reply["AllocationId"], "AllocationId")

    def _add_placement_group(self, term: SelectorTerm) -> None:
        placement = self._account.ec2.placement
        made = placement.add(term.name or str(term.id), "partition", partitions=7)
        if term.id:
            placement.groups[term.id] = placement.groups.pop(made) | {"GroupId": term.id}

    def _add_images(self, term: SelectorTerm, family: Family, architectures: list[str]) -> None:
        if term.alias or (term.ssm_parameter or "").startswith("/aws/"):
            return
        images = self._account.images
        is_arm = any(word in (term.name or "") for word in ("arm64", "aarch64"))
        for architecture in ["arm64"] if is_arm else architectures:
            made = images.add(
                term.name or "own-image",
                architecture,
                owner=ACCOUNT_ID if term.owner in (None, "self") else str(term.owner),
                tags=dict(term.tags),
                volumes=_BOTTLEROCKET_VOLUMES if family is Family.BOTTLEROCKET else None,
            )
            if term.id:
                self._rename(made, term.id, "ImageId")
                images.kept[term.id] = images.kept[made]
            if name := term.ssm_parameter:
                self._account.client("ssm").put_parameter(Name=name, Value=made, Type="String")
                self._stack.add_to_parameter("ImageParameterArns", self._stack.parameter_arn(name))

    def _add_key(self, name: str) -> None:
        keys = self._account.diagnostics.keys
        if name != AWS_MANAGED_KEY and all(key.alias != name for key in keys):
            prefix = f"arn:aws:kms:{self._account.region}:{ACCOUNT_ID}:key/"
            arn = name if name.startswith("arn:") and ":key/" in name else f"{prefix}{len(keys)}"
            keys.append(Key(arn, name))
            self._stack.add_to_parameter("VolumeKeyArns", arn)

    def _rename(self, made: str, wanted: str, id_key: str) -> None:
        """Gives a resource the id that a selector names, in place of the one that it got."""
        kept = self._ec2.kept[made.partition("-")[0]]
        kept[wanted] = kept.pop(made) | {id_key: wanted}


def _architectures(node_class: NodeClass, config: Config) -> list[str]:
    """Returns, in EC2's words, the architectures that the pools of a class allow."""
    pools = [pool for pool in config.pools.values() if pool.node_class == node_class.name]
    allowed = [
        architecture
        for label, architecture in _ARCHITECTURES.items()
        if any(pool.requirements.get(ARCH).allows(label) for pool in pools)
    ]
    return allowed or list(_ARCHITECTURES.values())
