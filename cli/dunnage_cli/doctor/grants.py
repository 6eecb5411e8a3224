"""Checks the KMS keys and SSM parameters that a class needs against those that the stack lists."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from dunnage.aws.calls import call
from dunnage.model.disk_layout import layout_of
from dunnage.model.node_classes import NodeClass
from dunnage_cli.deployment import Deployment
from dunnage_cli.doctor.results import Result, failed, ok
from dunnage_cli.terminal import counted

_AWS_MANAGED_KEY = "alias/aws/ebs"
_PUBLISHED = "parameter/aws/service/"


def keys(deployment: Deployment, node_class: NodeClass) -> Result:
    """Checks that each key of a class's volumes is enabled, and granted to the reconciler."""
    client = deployment.outside.client
    names = {volume.kms_key for volume in layout_of(node_class).volumes if volume.encrypted}
    if None in names:
        names.add(call(client("ec2").get_ebs_default_kms_key_id)["KmsKeyId"])
    own = []
    for name in sorted(name for name in names if name and not name.endswith(_AWS_MANAGED_KEY)):
        key = call(client("kms").describe_key, KeyId=name)["KeyMetadata"]
        if key["KeyState"] != "Enabled":
            return failed(f"{name} is {key['KeyState']}; enable it, or name another key")
        if key["KeyManager"] == "CUSTOMER":
            own.append(key["Arn"])
    if unlisted := _unlisted(deployment, "VolumeKeyArns", own):
        return failed(unlisted)
    return ok(f"{counted(len(own), 'key')} in VolumeKeyArns" if own else "only AWS's own")


def parameters(deployment: Deployment, node_class: NodeClass) -> Result:
    """Checks that the reconciler is granted each SSM parameter that a class's images name."""
    names = sorted({term.ssm_parameter for term in node_class.image_terms if term.ssm_parameter})
    found = [
        parameter["ARN"]
        for name in names
        for parameter in call(deployment.outside.client("ssm").get_parameters, Names=[name])[
            "Parameters"
        ]
    ]
    if len(found) < len(names):
        return failed(f"not all of {', '.join(names)} exist; correct amiSelectorTerms")
    own = [arn for arn in found if _PUBLISHED not in arn]
    if unlisted := _unlisted(deployment, "ImageParameterArns", own):
        return failed(unlisted)
    return ok(f"the reconciler may read {', '.join(names)}")


def _unlisted(deployment: Deployment, parameter: str, arns: Iterable[str]) -> str:
    """Returns what to do about the ARNs that a parameter of the stack leaves out, or ""."""
    listed = [arn.strip() for arn in deployment.parameters.get(parameter, "").split(",")]
    missing = [arn for arn in arns if not any(fnmatchcase(arn, pattern) for pattern in listed)]
    if not missing:
        return ""
    return f"the reconciler may not use {', '.join(missing)}; add it to {parameter} and deploy"
