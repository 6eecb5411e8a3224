"""Keeps AWS resources in memory, and answers in microseconds where moto takes milliseconds.

It has only the calls that Dunnage and the layer above make, and like moto it only keeps things.
"""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from itertools import count
from typing import Any

from dunnage.model.clock import Clock
from dunnage_sandbox.account.replies import Item, filtered, tag_list, tags_for
from dunnage_sandbox.dynamodb.client import refusal

ACCOUNT_ID = "123456789012"


class MemoryBackend:
    """An account's backend that keeps EC2, IAM and SSM resources in dictionaries."""

    def __init__(self, clock: Clock) -> None:
        self._ec2 = _Ec2(clock)
        self._clients = {"ec2": self._ec2, "iam": _Iam(), "ssm": _Ssm()}

    def client(self, service: str) -> Any:
        return self._clients.get(service)

    def amend_image(
        self, image_id: str, owner: str, created: datetime, tags: Mapping[str, str]
    ) -> None:
        """Sets the fields of an AMI that RegisterImage cannot."""
        self._ec2.kept["ami"][image_id] |= {
            "OwnerId": owner,
            "CreationDate": created.isoformat(),
            "Tags": tag_list(tags),
        }


class _Ec2:
    def __init__(self, clock: Clock) -> None:
        self.kept: dict[str, dict[str, Item]] = defaultdict(dict)
        self._clock = clock
        self._numbers = count(1)
        self._templates: dict[str, Item] = {}

    def _keep(self, prefix: str, id_key: str, kind: str, request: Item, **fields: Any) -> Item:
        key = f"{prefix}-{next(self._numbers):017x}"
        item = {id_key: key, "Tags": tag_list(tags_for(kind, request)), **fields}
        self.kept[prefix][key] = item
        return item

    def _find(self, prefix: str, request: Item, ids: str = "") -> list[Item]:
        kept = self.kept[prefix]
        wanted = [kept[key] for key in request[ids]] if ids in request else kept.values()
        return filtered(wanted, request)

    def create_vpc(self, **request: Any) -> Item:
        return {"Vpc": self._keep("vpc", "VpcId", "vpc", request)}

    def create_subnet(self, **request: Any) -> Item:
        fields = {key: request[key] for key in ("AvailabilityZone", "VpcId")}
        return {"Subnet": self._keep("subnet", "SubnetId", "subnet", request, **fields)}

    def describe_subnets(self, **request: Any) -> Item:
        return {"Subnets": self._find("subnet", request, "SubnetIds")}

    def create_security_group(self, **request: Any) -> Item:
        fields = {key: request[key] for key in ("GroupName", "VpcId")}
        return self._keep("sg", "GroupId", "security-group", request, **fields)

    def describe_security_groups(self, **request: Any) -> Item:
        return {"SecurityGroups": self._find("sg", request, "GroupIds")}

    def register_image(self, **request: Any) -> Item:
        keys = ("Name", "Architecture", "RootDeviceName", "BlockDeviceMappings")
        fields = {key: request[key] for key in keys}
        return self._keep("ami", "ImageId", "image", request, State="available", **fields)

    def describe_images(self, **request: Any) -> Item:
        owners = [ACCOUNT_ID if owner == "self" else owner for owner in request.get("Owners", ())]
        images = self._find("ami", request, "ImageIds")
        return {"Images": [item for item in images if not owners or item["OwnerId"] in owners]}

    def allocate_address(self, **request: Any) -> Item:
        return self._keep("eipalloc", "AllocationId", "elastic-ip", request)

    def describe_addresses(self, **request: Any) -> Item:
        return {"Addresses": self._find("eipalloc", request, "AllocationIds")}

    def create_launch_template(self, **request: Any) -> Item:
        name = request["LaunchTemplateName"]
        if name in self._templates:
            code = "InvalidLaunchTemplateName.AlreadyExistsException"
            raise refusal("create_launch_template", code, "Launch template name already in use.")
        self._templates[name] = {
            "LaunchTemplateName": name,
            "CreateTime": self._clock.now(),
            "Tags": tag_list(tags_for("launch-template", request)),
        }
        return {"LaunchTemplate": self._templates[name]}

    def describe_launch_templates(self, **request: Any) -> Item:
        return {"LaunchTemplates": filtered(self._templates.values(), request)}

    def delete_launch_template(self, **request: Any) -> Item:
        return {"LaunchTemplate": self._templates.pop(request["LaunchTemplateName"])}

    def run_instances(self, **request: Any) -> Item:
        fields = {key: request[key] for key in ("InstanceType", "ImageId", "SubnetId")}
        zone = self.kept["subnet"][request["SubnetId"]]["AvailabilityZone"]
        item = self._keep("i", "InstanceId", "instance", request, **fields)
        interface = {
            "NetworkInterfaceId": "eni" + item["InstanceId"][1:],
            "Attachment": {"DeviceIndex": 0},
        }
        item |= {"Placement": {"AvailabilityZone": zone}, "NetworkInterfaces": [interface]}
        if "InstanceMarketOptions" in request:
            item["InstanceLifecycle"] = "spot"
        return {"Instances": [item]}

    def describe_instances(self, **request: Any) -> Item:
        return {"Reservations": [{"Instances": self._find("i", request, "InstanceIds")}]}

    def terminate_instances(self, **request: Any) -> Item:
        return {}  # the layer keeps each instance's state


class _Iam:
    def __init__(self) -> None:
        self._profiles: dict[str, Item] = {}
        self._roles: dict[str, Item] = {}

    def create_role(self, **request: Any) -> Item:
        name = request["RoleName"]
        self._roles[name] = {"RoleName": name, "Arn": f"arn:aws:iam::{ACCOUNT_ID}:role/{name}"}
        return {"Role": self._roles[name]}

    def get_role(self, **request: Any) -> Item:
        return {"Role": _entity(self._roles, request["RoleName"], "role")}

    def create_instance_profile(self, **request: Any) -> Item:
        profile = self._profiles[request["InstanceProfileName"]] = {"Roles": [], **request}
        return {"InstanceProfile": profile}

    def get_instance_profile(self, **request: Any) -> Item:
        name = request["InstanceProfileName"]
        return {"InstanceProfile": _entity(self._profiles, name, "instance profile")}

    def add_role_to_instance_profile(self, **request: Any) -> Item:
        profile = self.get_instance_profile(**request)["InstanceProfile"]
        profile["Roles"].append(self.get_role(**request)["Role"])
        return {}

    def list_instance_profiles_for_role(self, **request: Any) -> Item:
        role = self.get_role(**request)["Role"]
        return {"InstanceProfiles": [p for p in self._profiles.values() if role in p["Roles"]]}


def _entity(kept: dict[str, Item], name: str, kind: str) -> Item:
    if name not in kept:
        message = f"The {kind} with name {name} cannot be found."
        raise refusal("get_entity", "NoSuchEntity", message, status=404)
    return kept[name]


class _Ssm:
    def __init__(self) -> None:
        self._parameters: dict[str, Item] = {}

    def put_parameter(self, **request: Any) -> Item:
        name = request["Name"]
        arn = f"arn:aws:ssm:us-east-1:{ACCOUNT_ID}:parameter/{name.lstrip('/')}"
        self._parameters[name] = {"Name": name, "ARN": arn, "Value": request["Value"]}
        return {}

    def get_parameters(self, **request: Any) -> Item:
        return {"Parameters": [p for n, p in self._parameters.items() if n in request["Names"]]}
