"""Assembles a simulated AWS account with one EKS cluster, ready for nodes."""

from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any, Protocol

from dunnage.config.builtin_catalog import builtin_document
from dunnage.model.supply import ClusterInfo
from dunnage_sandbox.account.addresses import Addresses
from dunnage_sandbox.account.diagnostics import Diagnostics
from dunnage_sandbox.account.fleet import Fleet
from dunnage_sandbox.account.images import Images
from dunnage_sandbox.account.machines import Ec2
from dunnage_sandbox.account.market import Market
from dunnage_sandbox.account.memory import ACCOUNT_ID, MemoryBackend
from dunnage_sandbox.account.network import Network
from dunnage_sandbox.account.replies import Item
from dunnage_sandbox.account.templates import Templates
from dunnage_sandbox.dynamodb.client import refusal
from dunnage_sandbox.timeline import Timeline

CLUSTER = ClusterInfo("demo", "https://cluster.invalid", "c2FuZGJveA==", "172.20.0.0/16", "1.34")
NODE_ROLE = "nodes"

Operations = Mapping[str, Callable[..., Item]]
_builtin = cache(builtin_document)


class Backend(Protocol):
    """A store of AWS resources, in memory or in moto, beneath the account's own behaviour."""

    def client(self, service: str) -> Any:
        """Returns a client that only keeps what it is given, with no lags, limits or faults."""


class Account:
    """A simulated AWS account that sells the instance types in the catalog `document`.

    It has the role `nodes`, a subnet in each zone and a security group. The subnets and the group
    are tagged `karpenter.sh/discovery` with the cluster's name.
    """

    def __init__(
        self,
        clock: Timeline,
        document: Mapping[str, Any] | None = None,
        *,
        cluster: ClusterInfo = CLUSTER,
        backend: Backend | None = None,
    ) -> None:
        self.document = document or _builtin()
        self.region: str = self.document["region"]
        self.cluster = cluster
        self.cluster_name = cluster.name
        self.access_entries: dict[str, Item] = {}  # by role ARN
        self.endpoint_access: Item = {
            "endpointPublicAccess": True,
            "endpointPrivateAccess": False,
            "publicAccessCidrs": ["0.0.0.0/0"],
        }
        self.backend = backend or MemoryBackend(clock)
        plain = self.backend.client("ec2")
        self.market = Market(clock, self.document)
        self.network = Network(plain)
        self.images = Images(clock, self.backend, self.region)
        self.templates = Templates(clock, plain, self.images)
        self.ec2 = Ec2(clock, plain, self.network, self.market)
        self.addresses = Addresses(plain, self.ec2)
        self.fleet = Fleet(clock, self.ec2, self.market, self.network, self.templates)
        self.layer = self._operations()
        self.diagnostics = Diagnostics(clock, self.ec2, self.fleet, self.market, self.templates)
        self.diagnostics.install(self.layer, plain)
        self.discovery_tags = {"karpenter.sh/discovery": cluster.name}
        for zone in self.market.zones:
            self.network.add_subnet(zone, self.discovery_tags)
        self.network.add_security_group(f"{cluster.name}-nodes", self.discovery_tags)
        self.add_role(NODE_ROLE)

    def client(self, service: str, *, retries: bool = True) -> Any:
        """Returns a stand-in for boto3's client of a service."""
        return _Layered(self.layer.get(service, {}), self.backend.client(service))

    def add_role(self, name: str, profile: str | None = None, path: str = "/") -> None:
        """Creates an IAM role and its instance profile, by default of the same name."""
        iam = self.backend.client("iam")
        iam.create_role(RoleName=name, AssumeRolePolicyDocument="{}")
        iam.create_instance_profile(InstanceProfileName=profile or name, Path=path)
        iam.add_role_to_instance_profile(InstanceProfileName=profile or name, RoleName=name)

    def describe_cluster(self, **request: Any) -> Item:
        cluster = self.cluster
        if request["name"] != cluster.name:
            message = f"No cluster found for name: {request['name']}."
            raise refusal("describe_cluster", "ResourceNotFoundException", message, status=404)
        family = "serviceIpv6Cidr" if ":" in cluster.service_cidr else "serviceIpv4Cidr"
        return {
            "cluster": {
                "name": cluster.name,
                "status": "ACTIVE",
                "version": cluster.version,
                "endpoint": cluster.endpoint,
                "certificateAuthority": {"data": cluster.certificate},
                "kubernetesNetworkConfig": {family: cluster.service_cidr},
                "resourcesVpcConfig": {"vpcId": self.network.vpc} | self.endpoint_access,
                "accessConfig": {"authenticationMode": "API"},
            }
        }

    def describe_access_entry(self, **request: Any) -> Item:
        if entry := self.access_entries.get(request["principalArn"]):
            return {"accessEntry": entry}
        message = "The specified principalArn could not be found."
        raise refusal("describe_access_entry", "ResourceNotFoundException", message, status=404)

    def get_caller_identity(self) -> Item:
        return {"Account": ACCOUNT_ID, "Arn": f"arn:aws:iam::{ACCOUNT_ID}:user/operator"}

    def _operations(self) -> dict[str, dict[str, Callable[..., Item]]]:
        """Returns, by service, the calls that the account answers in the backend's place."""
        services: dict[str, list[Callable[..., Item]]] = {
            "ec2": [
                self.addresses.associate_address,
                self.addresses.describe_addresses,
                self.ec2.describe_instances,
                self.ec2.terminate_instances,
                self.fleet.create_fleet,
                self.images.describe_images,
                self.market.describe_availability_zones,
                self.market.describe_capacity_reservations,
                self.market.describe_instance_type_offerings,
                self.market.describe_instance_types,
                self.market.describe_spot_price_history,
                self.network.describe_subnets,
                self.ec2.placement.describe_placement_groups,
                self.templates.create_launch_template,
                self.templates.delete_launch_template,
                self.templates.describe_launch_templates,
            ],
            "eks": [self.describe_access_entry, self.describe_cluster],
            "pricing": [self.market.get_products],
            "ssm": [self.images.get_parameters],
            "sts": [self.get_caller_identity],
        }
        return {name: {call.__name__: call for call in calls} for name, calls in services.items()}


class _Layered:
    def __init__(self, layer: Operations, backend: Any) -> None:
        self._layer, self._backend = layer, backend

    def __getattr__(self, operation: str) -> Any:
        return self._layer.get(operation) or getattr(self._backend, operation)


def document_of(types: Collection[str]) -> dict[str, Any]:
    """Returns the built-in catalog, cut down to these instance types."""
    catalog = _builtin()
    return catalog | {
        "instanceTypes": [
            item for item in catalog["instanceTypes"] if item["InstanceType"] in types
        ],
        "offerings": [item for item in catalog["offerings"] if item["instanceType"] in types],
    }
