"""template.yaml as CloudFormation would read it with given parameters, its references resolved."""

import json
import re
from functools import cache
from pathlib import Path

from cfnlint.decode import cfn_yaml

ROOT = Path(__file__).parents[2]
FUNCTIONS = ("catalog", "interruption", "reconciler", "watcher")
ACCOUNT, REGION = "123456789012", "us-east-1"

_NOTHING = object()
_PSEUDO = {
    "AWS::AccountId": ACCOUNT,
    "AWS::NoValue": _NOTHING,
    "AWS::Partition": "aws",
    "AWS::Region": REGION,
    "AWS::URLSuffix": "amazonaws.com",
}
_ARNS = {
    "AWS::DynamoDB::Table": f"arn:aws:dynamodb:{REGION}:{ACCOUNT}:table/",
    "AWS::IAM::Role": f"arn:aws:iam::{ACCOUNT}:role/",
    "AWS::Serverless::Function": f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:",
}


@cache
def template():
    return json.loads(json.dumps(cfn_yaml.load(str(ROOT / "template.yaml"))))


def sample(name):
    return json.loads((ROOT / "events" / f"{name}.json").read_text())


class Stack:
    """The template's resources and outputs, resolved with the given parameters.

    Each resource is named `dunnage-<logical id>`, as in the sandbox. A reference to a resource
    that the parameters leave out raises KeyError.
    """

    def __init__(self, **given):
        given = {"ClusterName": "demo"} | given
        self._values = dict(_PSEUDO)
        for name, parameter in template()["Parameters"].items():
            value = given.pop(name) if name in given else parameter["Default"]
            is_list = parameter["Type"] == "CommaDelimitedList"
            self._values[name] = value.split(",") if is_list else value
        assert not given, "no such parameters"
        present = self._present("Resources")
        self._types = {name: resource["Type"] for name, resource in present.items()}
        for name, resource in present.items():
            for event in resource["Properties"].get("Events", ()):
                self._types[name + event] = "AWS::Events::Rule"
        self._values |= {name: f"dunnage-{name.lower()}" for name in self._types}
        self.resources = {
            name: self._resolve(entry["Properties"]) for name, entry in present.items()
        }
        self.outputs = {
            name: self._resolve(output["Value"])
            for name, output in self._present("Outputs").items()
        }

    def of_type(self, kind):
        return {name: entry for name, entry in self.resources.items() if self._types[name] == kind}

    def function(self, name):
        own = self.resources[name.title()]
        shared = self._resolve(template()["Globals"]["Function"])
        variables = shared["Environment"]["Variables"]
        variables |= own.get("Environment", {}).get("Variables", {})
        return shared | own | {"Environment": variables}

    def statements(self, function):
        """Returns the statements of the role that a function runs as, inline and attached."""
        roles = self.of_type("AWS::IAM::Role")
        (role,) = (
            roles[name] for name in roles if self._arn(name) == self.function(function)["Role"]
        )
        attached = [
            policy
            for name, policy in self.of_type("AWS::IAM::ManagedPolicy").items()
            if self._values[name] in role.get("ManagedPolicyArns", ())
        ]
        assert len(attached) == len(role.get("ManagedPolicyArns", ())), "a policy is not ours"
        policies = [*role["Policies"], *attached]
        return [
            statement for policy in policies for statement in policy["PolicyDocument"]["Statement"]
        ]

    def _present(self, section):
        return {
            name: entry
            for name, entry in template()[section].items()
            if "Condition" not in entry or self._holds(entry["Condition"])
        }

    def _holds(self, condition):
        return self._resolve(template()["Conditions"][condition])

    def _arn(self, name):
        return _ARNS.get(self._types[name], "arn:") + self._values[name]

    def _lookup(self, name, attribute=None):
        return self._arn(name) if attribute == "Arn" else self._values[name]

    def _substitute(self, argument):
        text, own = (argument, {}) if isinstance(argument, str) else self._resolve(argument)

        def value_of(match):
            return own[match[1]] if match[1] in own else str(self._lookup(*match[1].split(".")))

        return re.sub(r"\$\{(.+?)\}", value_of, text)

    def _resolve(self, value):
        match value:
            case {"Ref": name}:
                return self._values[name]
            case {"Fn::GetAtt": path}:
                return self._lookup(*path)
            case {"Fn::Sub": argument}:
                return self._substitute(argument)
            case {"Fn::If": [condition, then, otherwise]}:
                return self._resolve(then if self._holds(condition) else otherwise)
            case {"Fn::Join": [separator, parts]}:
                return separator.join(self._resolve(parts))
            case {"Fn::Equals": [left, right]}:
                return self._resolve(left) == self._resolve(right)
            case {"Fn::And": conditions}:
                return all(map(self._resolve, conditions))
            case {"Condition": str(condition)}:
                return self._holds(condition)
            case {"Fn::Not": [inner]}:
                return not self._resolve(inner)
            case dict():
                pairs = ((key, self._resolve(inner)) for key, inner in value.items())
                return {key: inner for key, inner in pairs if inner is not _NOTHING}
            case list():
                return [inner for inner in map(self._resolve, value) if inner is not _NOTHING]
        return value
