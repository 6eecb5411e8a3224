"""What IAM is asked when a call is made, and how a role's statements answer.

It knows only the calls, keys and operators in use, and raises on any other.
"""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from tests.stack.stacks import ACCOUNT, REGION


@dataclass
class Need:
    action: str
    resource: str = "*"
    context: dict = field(default_factory=dict)


def granting(statements, need):
    """Returns the Sids that allow a need. There are none if any statement denies it."""
    context = {"aws:RequestedRegion": REGION} | need.context
    context["lambda:SourceFunctionArn"] = f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:caller"
    matching = [statement for statement in statements if _matches(statement, need, context)]
    if any(statement["Effect"] == "Deny" for statement in matching):
        return set()
    return {statement["Sid"] for statement in matching}


def listed(value):
    return value if isinstance(value, list) else [value]


def _matches(statement, need, context):
    assert statement.keys() <= {"Sid", "Effect", "Action", "Resource", "Condition"}
    return (
        _like(need.action, statement["Action"])
        and _like(need.resource, statement["Resource"])
        and all(
            _OPERATORS[operator](context.get(key), listed(wanted))
            for operator, tests in statement.get("Condition", {}).items()
            for key, wanted in tests.items()
        )
    )


def _like(value, patterns):
    return value is not None and any(fnmatchcase(value, pattern) for pattern in listed(patterns))


_OPERATORS = {
    "ArnLike": _like,
    "StringEquals": lambda value, wanted: value in wanted,
    "ForAllValues:StringEquals": lambda values, wanted: set(values or ()) <= set(wanted),
}


def needs(service, operation, arguments, account):
    """Returns what a call asks of IAM. `account` knows the tags of what the call names."""
    action = f"{service}:{operation.title().replace('_', '')}"
    if action.startswith("ec2:Describe") or action == "pricing:GetProducts":
        return [Need(action)]
    if service == "dynamodb" and "TransactItems" not in arguments:
        return [_on_item(action, arguments)]
    return list(_CALLS[action](arguments, account))


def ec2_arn(kind, name="*"):
    owner = "" if kind in ("image", "snapshot") else ACCOUNT
    return f"arn:aws:ec2:{REGION}:{owner}:{kind}/{name}"


def _on_item(action, request):
    if action == "dynamodb:Query":
        key = request["ExpressionAttributeValues"][":kind"]
    else:
        key = (request.get("Key") or request["Item"])["kind"]
    table = f"arn:aws:dynamodb:{REGION}:{ACCOUNT}:table/{request['TableName']}"
    return Need(action, table, {"dynamodb:LeadingKeys": [key["S"]]})


def _transaction(request, _):
    for item in request["TransactItems"]:
        ((verb, write),) = item.items()
        yield _on_item(f"dynamodb:{verb}Item", write)


def _tags_for(kind, *requests):
    return {
        tag["Key"]: tag["Value"]
        for request in requests
        for specification in request.get("TagSpecifications", ())
        if specification["ResourceType"] == kind
        for tag in specification["Tags"]
    }


def _creating(action, kind, tags):
    context = {f"aws:RequestTag/{key}": value for key, value in tags.items()}
    yield Need(action, ec2_arn(kind), context)
    if tags:
        by = {"ec2:CreateAction": action.removeprefix("ec2:")}
        yield Need("ec2:CreateTags", ec2_arn(kind), context | by)


def _touching(action, kind, name, tags):
    context = {f"aws:ResourceTag/{key}": value for key, value in tags.items()}
    return Need(action, ec2_arn(kind, name), context)


def _on_template(action, name, account):
    templates = account.client("ec2").describe_launch_templates()["LaunchTemplates"]
    (template,) = (listing for listing in templates if listing["LaunchTemplateName"] == name)
    tags = {tag["Key"]: tag["Value"] for tag in template.get("Tags", ())}
    return _touching(action, "launch-template", name, tags)


def _create_fleet(request, account):
    """An instant fleet runs instances as its caller, who needs all that RunInstances does."""
    yield from _creating("ec2:CreateFleet", "fleet", _tags_for("fleet", request))
    configs = request["LaunchTemplateConfigs"]
    choices = [(config, override) for config in configs for override in config["Overrides"]]
    for config, override in choices:
        name = config["LaunchTemplateSpecification"]["LaunchTemplateName"]
        data = account.templates.data[name] | override
        for action in ("ec2:CreateFleet", "ec2:RunInstances"):
            yield _on_template(action, name, account)
            yield from (Need(action, arn) for arn in _used_by(data, [override]))
            for kind in _made_by(request):
                yield from _creating(action, kind, _tags_for(kind, data, request))
        yield from _passing(data["IamInstanceProfile"], account)
        for key in {disk["Ebs"].get("KmsKeyId") for disk in data["BlockDeviceMappings"]} - {None}:
            for verb in ("CreateGrant", "Decrypt", "GenerateDataKeyWithoutPlaintext"):
                yield Need(f"kms:{verb}", key, {"kms:ViaService": f"ec2.{REGION}.amazonaws.com"})


def _run_instances(request, account):
    """A dry run is authorised as the call itself would be."""
    action, name = "ec2:RunInstances", request["LaunchTemplate"]["LaunchTemplateName"]
    data = account.templates.overridden(name, request)
    yield _on_template(action, name, account)
    yield from (Need(action, arn) for arn in _used_by(data, request["NetworkInterfaces"]))
    for kind in ("instance", "volume", "network-interface"):
        yield from _creating(action, kind, _tags_for(kind, data, request))
    yield from _passing(data["IamInstanceProfile"], account)


def _made_by(request):
    is_spot = request["TargetCapacitySpecification"]["DefaultTargetCapacityType"] == "spot"
    return ["instance", "volume", "network-interface", *["spot-instances-request"] * is_spot]


def _used_by(data, overrides):
    target = data.get("CapacityReservationSpecification", {}).get("CapacityReservationTarget", {})
    names = {
        "image": [data["ImageId"]],
        "subnet": {override["SubnetId"] for override in overrides},
        "security-group": [
            group for interface in data["NetworkInterfaces"] for group in interface["Groups"]
        ],
        "snapshot": [disk["Ebs"].get("SnapshotId") for disk in data["BlockDeviceMappings"]],
        "capacity-reservation": target.values(),
        "placement-group": [data.get("Placement", {}).get("GroupId")],
    }
    return [ec2_arn(kind, name) for kind in names for name in names[kind] if name]


def _passing(profile, account):
    name = profile.get("Name") or profile["Arn"].rpartition("/")[2]
    reply = account.client("iam").get_instance_profile(InstanceProfileName=name)
    for role in reply["InstanceProfile"]["Roles"]:
        yield Need("iam:PassRole", role["Arn"], {"iam:PassedToService": "ec2.amazonaws.com"})


def _terminate(request, account):
    for name in request["InstanceIds"]:
        yield _touching("ec2:TerminateInstances", "instance", name, account.ec2.machines[name].tags)


def _associate(request, account):
    action, interface = "ec2:AssociateAddress", request["NetworkInterfaceId"]
    (machine,) = (
        machine for machine in account.ec2.machines.values() if machine.interface == interface
    )
    yield Need(action, ec2_arn("elastic-ip", request["AllocationId"]))
    yield _touching(action, "instance", machine.id, machine.tags)
    tags = _tags_for("network-interface", machine.template)
    yield _touching(action, "network-interface", interface, tags)


def _get_parameters(request, _):
    for name in request["Names"]:
        owner = "" if name.startswith("/aws/service/") else ACCOUNT
        arn = f"arn:aws:ssm:{REGION}:{owner}:parameter/{name.lstrip('/')}"
        yield Need("ssm:GetParameters", name if name.startswith("arn:") else arn)


def _invoke(request, _):
    function = f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:{request['FunctionName']}"
    yield Need("lambda:InvokeFunction", function)


def _describe_cluster(request, _):
    yield Need("eks:DescribeCluster", f"arn:aws:eks:{REGION}:{ACCOUNT}:cluster/{request['name']}")


def _create_template(request, _):
    tags = _tags_for("launch-template", request)
    return _creating("ec2:CreateLaunchTemplate", "launch-template", tags)


def _delete_template(request, account):
    yield _on_template("ec2:DeleteLaunchTemplate", request["LaunchTemplateName"], account)


_CALLS = {
    "dynamodb:TransactWriteItems": _transaction,
    "ec2:AssociateAddress": _associate,
    "ec2:CreateFleet": _create_fleet,
    "ec2:CreateLaunchTemplate": _create_template,
    "ec2:DeleteLaunchTemplate": _delete_template,
    "ec2:RunInstances": _run_instances,
    "ec2:TerminateInstances": _terminate,
    "eks:DescribeCluster": _describe_cluster,
    "lambda:Invoke": _invoke,
    "ssm:GetParameters": _get_parameters,
}
