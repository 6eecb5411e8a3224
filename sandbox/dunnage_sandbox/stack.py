"""Shows a world as an operator finds it: a CloudFormation stack, access entries and RBAC."""

import json
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from types import SimpleNamespace
from typing import Any

from dunnage.handlers.dependencies import Dependencies
from dunnage.kube.transport import Json, KubeError, Stream
from dunnage_sandbox.account.account import NODE_ROLE
from dunnage_sandbox.account.machines import Machine
from dunnage_sandbox.account.memory import ACCOUNT_ID
from dunnage_sandbox.dynamodb.client import refusal
from dunnage_sandbox.gates import Call
from dunnage_sandbox.lambdas import TABLE
from dunnage_sandbox.world import World

ROLES = f"arn:aws:iam::{ACCOUNT_ID}:role/"

_NAME = "dunnage"
_WITH_ACCESS = ("reconciler", "watcher", "interruption")


class Stack:
    """A stack that is deployed correctly in a world, until a test or a script breaks it.

    `operator()` is what the `dunnage` command needs in order to run against it.
    """

    def __init__(self, world: World) -> None:
        self.world = world
        self.parameters = {"VolumeKeyArns": "", "ImageParameterArns": ""}
        self.outputs = {
            "ClusterName": world.account.cluster_name,
            "TableName": TABLE,
            "ReconcilerFunction": "dunnage-reconciler",
            "NodeRoleName": NODE_ROLE,
            "PassableRoleArns": ROLES + NODE_ROLE,
        }
        # What access reviews answer no to: a group, a verb and a resource such as `pods/eviction`.
        self.withheld: set[tuple[str, str, str]] = set()
        self.has_admission_policy = True  # the one that confines the reconciler's patches of pods
        entries = world.account.access_entries
        entries[ROLES + NODE_ROLE] = {"type": "EC2_LINUX"}
        for function in _WITH_ACCESS:
            self.outputs[f"{function.title()}RoleArn"] = ROLES + function
            groups = [f"dunnage:{function}"]
            entries[ROLES + function] = {"type": "STANDARD", "kubernetesGroups": groups}
        world.account.diagnostics.console = self._console
        world.gates.append(self._only_listed_parameters)

    def operator(self) -> Dependencies:
        """Returns the clients of an operator who may do anything. Their calls pass no gate."""
        world = self.world
        own = {
            "cloudformation": SimpleNamespace(describe_stacks=self._describe_stacks),
            "dynamodb": world.lambdas.dynamodb,
            "lambda": SimpleNamespace(invoke=self._invoke),
        }

        def client(service: str, *, retries: bool = True) -> Any:
            return own.get(service) or world.account.client(service, retries=retries)

        env = {"AWS_REGION": world.account.region}
        return Dependencies(env, world.clock, client, lambda _: _Reviewing(self))

    def _describe_stacks(self, **request: Any) -> Json:
        if request["StackName"] != _NAME:
            message = f"Stack with id {request['StackName']} does not exist"
            raise refusal("describe_stacks", "ValidationError", message)
        region = self.world.account.region
        stack = {
            "StackId": f"arn:aws:cloudformation:{region}:{ACCOUNT_ID}:stack/{_NAME}/1",
            "Outputs": _listed("Output", self.outputs),
            "Parameters": _listed("Parameter", self.parameters),
        }
        return {"Stacks": [stack]}

    def _invoke(self, **request: Any) -> Json:
        function = request["FunctionName"].removeprefix(f"{_NAME}-")
        self.world.lambdas.send(function, json.loads(request["Payload"]))
        return {"StatusCode": 202}

    def _console(self, machine: Machine) -> list[str]:
        failure = self.world.kubelets.failures.get(machine.id)
        return [failure] if failure else []

    def _only_listed_parameters(self, call: Call, send: Callable[[], Any]) -> Any:
        """Refuses the functions an SSM parameter that is not AWS's or in `ImageParameterArns`."""
        listed = self.parameters["ImageParameterArns"].split(",")
        prefix = f"arn:aws:ssm:{self.world.account.region}:{ACCOUNT_ID}:parameter/"
        for name in call.arguments["Names"] if call.operation == "get_parameters" else ():
            arn = name if name.startswith("arn:") else prefix + name.lstrip("/")
            if not name.startswith("/aws/") and not any(fnmatchcase(arn, one) for one in listed):
                message = f"The role is not authorized to perform ssm:GetParameters on {arn}"
                raise refusal(call.operation, "AccessDeniedException", message)
        return send()


class _Reviewing:
    """The cluster's API, which also answers access reviews and has the admission policy."""

    def __init__(self, stack: Stack) -> None:
        self._stack, self._api = stack, stack.world.cluster.api

    def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        body: Json | list[Json] | None = None,
    ) -> Json:
        if path.startswith("/apis/admissionregistration.k8s.io/"):
            if not self._stack.has_admission_policy:
                raise KubeError(404, f"{path} not found")
            return {}
        if not isinstance(body, dict) or body.get("kind") != "SubjectAccessReview":
            return self._api.request(method, path, query=query, body=body)
        asked, (group,) = body["spec"]["resourceAttributes"], body["spec"]["groups"]
        resource = f"{asked['resource']}/{asked['subresource']}".rstrip("/")
        return {"status": {"allowed": (group, asked["verb"], resource) not in self._stack.withheld}}

    def watch(self, path: str, query: Mapping[str, str]) -> Stream:
        return self._api.watch(path, query)


def _listed(kind: str, values: Mapping[str, str]) -> list[Json]:
    return [{f"{kind}Key": key, f"{kind}Value": value} for key, value in values.items()]
