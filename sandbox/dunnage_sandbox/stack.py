"""Shows a world as an operator finds it: a CloudFormation stack, access entries and RBAC."""

import json
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from types import SimpleNamespace
from typing import Any

from dunnage.handlers.dependencies import Dependencies
from dunnage.kube.transport import Json, KubeError, Stream
from dunnage_sandbox.account.account import NODE_ROLE
from dunnage_sandbox.account.machines import Machine
from dunnage_sandbox.account.memory import ACCOUNT_ID
from dunnage_sandbox.dynamodb.client import refusal
from dunnage_sandbox.gates import KUBERNETES, Call
from dunnage_sandbox.joining import Boot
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
        self.without_rbac: set[str] = set()  # the functions whose group may do nothing at all
        # What goes wrong in a new instance's boot, and the lines that this puts on its console.
        self.boot_faults: list[tuple[Boot, Sequence[str]]] = []
        self.has_admission_policy = True  # the one that confines the reconciler's patches of pods
        entries = world.account.access_entries
        entries[ROLES + NODE_ROLE] = {"type": "EC2_LINUX"}
        for function in _WITH_ACCESS:
            self.outputs[f"{function.title()}RoleArn"] = ROLES + function
            groups = [f"dunnage:{function}"]
            entries[ROLES + function] = {"type": "STANDARD", "kubernetesGroups": groups}
        world.account.diagnostics.console = self._console
        world.gates.extend((self._only_listed_parameters, self._only_with_access))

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

    def add_to_parameter(self, parameter: str, arn: str) -> None:
        """Deploys the stack again, with one more ARN in a parameter that lists them."""
        listed = filter(None, (*self.parameters[parameter].split(","), arn))
        self.parameters[parameter] = ",".join(dict.fromkeys(listed))

    def parameter_arn(self, name: str) -> str:
        """Returns the ARN of one of the account's SSM parameters, given its name or its ARN."""
        prefix = f"arn:aws:ssm:{self.world.account.region}:{ACCOUNT_ID}:parameter/"
        return name if name.startswith("arn:") else prefix + name.lstrip("/")

    def apply_rbac(self) -> None:
        """Grants the functions what rbac.yaml does."""
        self.withheld.clear()
        self.without_rbac.clear()
        self.has_admission_policy = True

    def allows(self, group: str, verb: str, resource: str) -> bool:
        """Returns whether RBAC lets a group use a verb on a resource, such as `pods/eviction`."""
        has_role = group.removeprefix("dunnage:") not in self.without_rbac
        return has_role and (group, verb, resource) not in self.withheld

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
        return [failure] if failure else [line for _, lines in self.boot_faults for line in lines]

    def _only_with_access(self, call: Call, send: Callable[[], Any]) -> Any:
        """Refuses a function's request to Kubernetes if it lacks an access entry or the right."""
        if call.service != KUBERNETES:
            return send()
        if ROLES + call.function not in self.world.account.access_entries:
            raise KubeError(401, "Unauthorized")
        group, path = f"dunnage:{call.function}", call.arguments["path"]
        may_evict = self.allows(group, "create", "pods/eviction")
        if call.function in self.without_rbac or (path.endswith("/eviction") and not may_evict):
            raise KubeError(403, f"{path} is forbidden to the group {group}")
        return send()

    def _only_listed_parameters(self, call: Call, send: Callable[[], Any]) -> Any:
        """Refuses the functions an SSM parameter that is not AWS's or in `ImageParameterArns`."""
        listed = self.parameters["ImageParameterArns"].split(",")
        for name in call.arguments["Names"] if call.operation == "get_parameters" else ():
            arn = self.parameter_arn(name)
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
        return {"status": {"allowed": self._stack.allows(group, asked["verb"], resource)}}

    def watch(self, path: str, query: Mapping[str, str]) -> Stream:
        return self._api.watch(path, query)


def _listed(kind: str, values: Mapping[str, str]) -> list[Json]:
    return [{f"{kind}Key": key, f"{kind}Value": value} for key, value in values.items()]
