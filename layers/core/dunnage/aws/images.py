"""Finds the machine images that a node class's `amiSelectorTerms` name."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING

from dunnage.aws.calls import call, pages, where
from dunnage.aws.selectors import filters, nothing_found
from dunnage.config.instance_types import ARCHITECTURES
from dunnage.model.labels import ARCH, INSTANCE_PREFIX
from dunnage.model.node_classes import SelectorTerm
from dunnage.model.requirements import UNCONSTRAINED, Requirements, ValueSet
from dunnage.model.supply import Image

if TYPE_CHECKING:
    from types_boto3_ec2 import EC2Client
    from types_boto3_ec2.type_defs import DescribeImagesRequestTypeDef, FilterTypeDef, ImageTypeDef
    from types_boto3_ssm import SSMClient

_GPU = INSTANCE_PREFIX + "gpu-manufacturer"
_ACCELERATOR = INSTANCE_PREFIX + "accelerator-count"
_NVIDIA = Requirements.from_labels({_GPU: "nvidia"})
_NOT_NVIDIA = Requirements.of([(_GPU, ValueSet.of("NotIn", ["nvidia"]))])
_NEURON = Requirements.of([(_ACCELERATOR, ValueSet.of("Exists"))])
_STANDARD = _NOT_NVIDIA & Requirements.of([(_ACCELERATOR, ValueSet.of("DoesNotExist"))])

# An image, and what an instance type must meet to run it, apart from the architecture.
_Candidate = tuple["ImageTypeDef", Requirements]


def find_images(
    ec2: EC2Client,
    ssm: SSMClient,
    terms: tuple[SelectorTerm, ...],
    kubernetes: str,
    now: datetime | None,
) -> tuple[Image, ...]:
    """Returns the newest image for each architecture and accelerator that the terms cover.

    An image that is deprecated at `now` is chosen only if there is no other.
    """

    def rank(candidate: _Candidate) -> tuple[bool, str, str]:
        item = candidate[0]
        deprecated_at = item.get("DeprecationTime")
        current = not (deprecated_at and now and datetime.fromisoformat(deprecated_at) <= now)
        return current, item.get("CreationDate", ""), item["ImageId"]

    candidates = [
        candidate for term in terms for candidate in _selected(ec2, ssm, term, kubernetes)
    ]
    best: dict[Requirements, Image] = {}
    for item, variant in sorted(candidates, key=rank, reverse=True):
        if arch := ARCHITECTURES.get(item["Architecture"]):
            needs = variant & Requirements.from_labels({ARCH: arch})
            best.setdefault(needs, Image(item["ImageId"], needs, item.get("Name", "")))
    if not best:
        raise nothing_found(f"amiSelectorTerms (Kubernetes {kubernetes})", terms)
    return tuple(best.values())


def _selected(
    ec2: EC2Client, ssm: SSMClient, term: SelectorTerm, kubernetes: str
) -> list[_Candidate]:
    if term.alias:
        return _published(ec2, ssm, list(_alias_parameters(term.alias, kubernetes)))
    if term.ssm_parameter:
        return _published(ec2, ssm, [(term.ssm_parameter, UNCONSTRAINED)])
    # Anyone can publish an image under any name, so a name alone means ours or Amazon's.
    owners = [term.owner] if term.owner else ["self", "amazon"] if term.name else []
    items = _describe(ec2, filters(term, id="image-id", name="name"), owners)
    return [(item, UNCONSTRAINED) for item in items]


def _published(
    ec2: EC2Client, ssm: SSMClient, parameters: list[tuple[str, Requirements]]
) -> list[_Candidate]:
    """Returns the images that SSM parameters name. A release may lack a variant's parameter."""
    reply = call(ssm.get_parameters, Names=sorted({name for name, _ in parameters}))
    ids = {
        name + parameter.get("Selector", ""): parameter["Value"]
        for parameter in reply["Parameters"]
        for name in (parameter["Name"], parameter["ARN"])
    }
    if not ids:
        return []
    described = _describe(ec2, [where("image-id", *sorted(set(ids.values())))], [])
    items = {item["ImageId"]: item for item in described}
    return [(items[ids[name]], variant) for name, variant in parameters if ids.get(name) in items]


def _describe(
    ec2: EC2Client, conditions: list[FilterTypeDef], owners: list[str]
) -> list[ImageTypeDef]:
    request: DescribeImagesRequestTypeDef = {
        "Filters": [*conditions, where("state", "available")],
        "IncludeDeprecated": True,
        "MaxResults": 1000,
    }
    if owners:
        request["Owners"] = owners
    return [item for reply in pages(ec2.describe_images, **request) for item in reply["Images"]]


def _alias_parameters(alias: str, kubernetes: str) -> Iterator[tuple[str, Requirements]]:
    """Yields the public SSM parameters behind an alias, each with the types its image is for."""
    family, _, version = alias.partition("@")

    def eks(folder: str, stem: str) -> str:
        release = "recommended" if version == "latest" else f"{stem}-{kubernetes}-{version}"
        return f"/aws/service/eks/optimized-ami/{kubernetes}/{folder}/{release}/image_id"

    if family == "al2023":
        for arch in ARCHITECTURES:
            for name, variant in (
                ("standard", _STANDARD),
                ("nvidia", _NVIDIA),
                ("neuron", _NEURON),
            ):
                stem = f"amazon-eks-node-al2023-{arch}-{name}"
                yield eks(f"amazon-linux-2023/{arch}/{name}", stem), variant
    elif family == "al2":
        yield eks("amazon-linux-2", "amazon-eks-node"), _STANDARD
        yield eks("amazon-linux-2-arm64", "amazon-eks-arm64-node"), _STANDARD
        for variant in (_NVIDIA, _NEURON):
            yield eks("amazon-linux-2-gpu", "amazon-eks-gpu-node"), variant
    else:
        for arch in ARCHITECTURES:
            for suffix, variant in (("", _NOT_NVIDIA), ("-nvidia", _NVIDIA)):
                folder = f"aws-k8s-{kubernetes}{suffix}/{arch}/{version.removeprefix('v')}"
                yield f"/aws/service/bottlerocket/{folder}/image_id", variant
