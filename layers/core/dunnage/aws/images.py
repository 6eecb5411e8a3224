"""Finding the images that `amiSelectorTerms` name."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from dunnage.aws.calls import call, listing, where
from dunnage.aws.selectors import filters, nothing_found
from dunnage.config.instance_types import ARCHITECTURES
from dunnage.model.labels import ARCH, INSTANCE_PREFIX
from dunnage.model.node_classes import SelectorTerm
from dunnage.model.requirements import UNCONSTRAINED, Requirements, ValueSet
from dunnage.model.supply import Image

_GPU = INSTANCE_PREFIX + "gpu-manufacturer"
_ACCELERATOR = INSTANCE_PREFIX + "accelerator-count"
_NVIDIA = Requirements.from_labels({_GPU: "nvidia"})
_NOT_NVIDIA = Requirements.of([(_GPU, ValueSet.of("NotIn", ["nvidia"]))])
_NEURON = Requirements.of([(_ACCELERATOR, ValueSet.of("Exists"))])
_STANDARD = _NOT_NVIDIA & Requirements.of([(_ACCELERATOR, ValueSet.of("DoesNotExist"))])

_Found = tuple[Mapping[str, Any], Requirements]


def find_images(
    ec2: Any, ssm: Any, terms: tuple[SelectorTerm, ...], kubernetes: str, now: datetime | None
) -> tuple[Image, ...]:
    """For each kind of instance the newest image, a deprecated one only if there is no other."""

    def rank(found: _Found) -> tuple[bool, str, str]:
        item = found[0]
        ends = item.get("DeprecationTime")
        current = not (ends and now and datetime.fromisoformat(ends) <= now)
        return current, item.get("CreationDate", ""), item["ImageId"]

    candidates = [found for term in terms for found in _selected(ec2, ssm, term, kubernetes)]
    best: dict[Requirements, Image] = {}
    for item, variant in sorted(candidates, key=rank, reverse=True):
        if arch := ARCHITECTURES.get(item["Architecture"]):
            needs = variant & Requirements.from_labels({ARCH: arch})
            best.setdefault(needs, Image(item["ImageId"], needs, item.get("Name", "")))
    if not best:
        raise nothing_found(f"amiSelectorTerms (Kubernetes {kubernetes})", terms)
    return tuple(best.values())


def _selected(ec2: Any, ssm: Any, term: SelectorTerm, kubernetes: str) -> list[_Found]:
    if term.alias:
        return _published(ec2, ssm, list(_alias_parameters(term.alias, kubernetes)))
    if term.ssm_parameter:
        return _published(ec2, ssm, [(term.ssm_parameter, UNCONSTRAINED)])
    # Anyone can publish an image under any name, so a name alone means ours or Amazon's.
    owners = [term.owner] if term.owner else ["self", "amazon"] if term.name else []
    items = _describe(ec2, filters(term, id="image-id", name="name"), owners)
    return [(item, UNCONSTRAINED) for item in items]


def _published(ec2: Any, ssm: Any, parameters: list[tuple[str, Requirements]]) -> list[_Found]:
    """Not every release has every variant, so a missing parameter is no error."""
    reply = call(ssm.get_parameters, Names=sorted({name for name, _ in parameters}))
    ids = {
        each[key] + each.get("Selector", ""): each["Value"]
        for each in reply["Parameters"]
        for key in ("Name", "ARN")
    }
    if not ids:
        return []
    described = _describe(ec2, [where("image-id", *sorted(set(ids.values())))], [])
    items = {item["ImageId"]: item for item in described}
    return [(items[ids[name]], variant) for name, variant in parameters if ids.get(name) in items]


def _describe(ec2: Any, conditions: list[dict[str, Any]], owners: list[str]) -> Iterator[Any]:
    arguments: dict[str, Any] = {"Owners": owners} if owners else {}
    return listing(
        ec2.describe_images,
        "Images",
        Filters=[*conditions, where("state", "available")],
        IncludeDeprecated=True,
        MaxResults=1000,
        **arguments,
    )


def _alias_parameters(alias: str, kubernetes: str) -> Iterator[tuple[str, Requirements]]:
    """The public SSM parameters behind an alias, each with the types that its image is for."""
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
