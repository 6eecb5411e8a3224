"""Simulates AMIs, and the public SSM parameters that name EKS's and Bottlerocket's."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from dunnage.model.clock import Clock
from dunnage_sandbox.account.memory import ACCOUNT_ID
from dunnage_sandbox.account.replies import Item
from dunnage_sandbox.dynamodb.client import refusal

_MOST_PARAMETERS = 10
_EKS = r"/aws/service/eks/optimized-ami/[\d.]+/"
_RELEASE = r"/(recommended|amazon-eks-[-\w.]+-v\d{8})/image_id"
_PUBLIC = [
    re.compile(pattern)
    for pattern in (
        _EKS + "amazon-linux-2023/(x86_64/(standard|nvidia|neuron)|arm64/(standard|nvidia))"
        f"{_RELEASE}",
        _EKS + "amazon-linux-2(-arm64|-gpu)?" + _RELEASE,
        r"/aws/service/bottlerocket/aws-k8s-[\d.]+(-nvidia)?/(x86_64|arm64)"
        r"/(latest|[\d.]+)/image_id",
    )
]


@dataclass(frozen=True, slots=True)
class Image:
    """An AMI, with what EC2 checks a launch against."""

    id: str
    name: str
    architecture: str
    volumes: Mapping[str, int]  # GiB by device, the root first
    deprecated: datetime | None


class Images:
    """The account's AMIs. A public one comes into being when its parameter is first read."""

    def __init__(self, clock: Clock, backend: Any, region: str) -> None:
        self.kept: dict[str, Image] = {}
        self._published: dict[str, str] = {}
        self._clock, self._backend, self._region = clock, backend, region

    def add(
        self,
        name: str,
        architecture: str = "x86_64",
        *,
        owner: str = ACCOUNT_ID,
        tags: Mapping[str, str] | None = None,
        volumes: Mapping[str, int] | None = None,
        created: datetime | None = None,
        deprecated: datetime | None = None,
    ) -> str:
        """Registers an AMI, and returns its id."""
        volumes = volumes or {"/dev/xvda": 20}
        image_id: str = self._backend.client("ec2").register_image(
            Name=name,
            Architecture=architecture,
            **_layout(volumes),
        )["ImageId"]
        self._backend.amend_image(image_id, owner, created or self._clock.now(), tags or {})
        self.kept[image_id] = Image(image_id, name, architecture, volumes, deprecated)
        return image_id

    def release(self) -> None:
        """Publishes a new release, so that `@latest` names newer images."""
        for name in list(self._published):
            if name.split("/")[-2] in ("recommended", "latest"):
                del self._published[name]

    def describe_images(self, **request: Any) -> Item:
        query = {key: request[key] for key in ("Filters", "Owners", "ImageIds") if key in request}
        shown = []
        for item in self._backend.client("ec2").describe_images(**query)["Images"]:
            image = self.kept[item["ImageId"]]
            ends = image.deprecated
            if not ends or ends > self._clock.now() or request.get("IncludeDeprecated"):
                deprecation = {"DeprecationTime": ends.isoformat()} if ends else {}
                built = {"Architecture": image.architecture} | _layout(image.volumes)
                shown.append(item | built | deprecation)
        return {"Images": shown}

    def get_parameters(self, **request: Any) -> Item:
        names = request["Names"]
        if not 0 < len(names) <= _MOST_PARAMETERS:
            message = f"Names must have 1 to {_MOST_PARAMETERS} members"
            raise refusal("get_parameters", "ValidationException", message)
        parameters = [self._public(n) for n in names if any(form.fullmatch(n) for form in _PUBLIC)]
        if own := [name for name in names if not name.startswith("/aws/")]:
            parameters += self._backend.client("ssm").get_parameters(Names=own)["Parameters"]
        return {"Parameters": parameters}

    def _public(self, name: str) -> Item:
        if name not in self._published:
            bottlerocket = "/bottlerocket/" in name
            self._published[name] = self.add(
                "-".join([*name.split("/")[3:-1], str(len(self.kept))]),
                "arm64" if "arm64" in name else "x86_64",
                owner="amazon",
                volumes={"/dev/xvda": 2, "/dev/xvdb": 1} if bottlerocket else {"/dev/xvda": 20},
            )
        arn = f"arn:aws:ssm:{self._region}::parameter{name}"
        return {"Name": name, "ARN": arn, "Value": self._published[name]}


def _layout(volumes: Mapping[str, int]) -> Item:
    return {
        "RootDeviceName": next(iter(volumes)),
        "BlockDeviceMappings": [
            {"DeviceName": device, "Ebs": {"VolumeSize": size}} for device, size in volumes.items()
        ],
    }
