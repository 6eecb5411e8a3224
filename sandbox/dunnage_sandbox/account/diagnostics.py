"""Simulates the calls that `dunnage doctor` relies on: dry runs, quotas, keys and consoles."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from dunnage_sandbox.account.fleet import Fleet
from dunnage_sandbox.account.machines import Ec2, Machine
from dunnage_sandbox.account.market import Market
from dunnage_sandbox.account.memory import ACCOUNT_ID
from dunnage_sandbox.account.replies import Item
from dunnage_sandbox.account.templates import MISSING, Templates
from dunnage_sandbox.dynamodb.client import refusal
from dunnage_sandbox.timeline import Timeline

AWS_MANAGED_KEY = "alias/aws/ebs"

# The market keeps one quota for each capacity type, which stands for every group of families.
_SPOT_QUOTAS = (
    *("L-34B43A08", "L-3819A6DF", "L-7212CCBC", "L-B5D1601B"),
    *("L-6B0D517C", "L-E3A00192", "L-88CF9481", "L-85EED4F7"),
)
_AMPLE_VCPUS = 100_000
_KEY_FAILS_AFTER = 3  # seconds
_KEY_FAILURE = "Client.InternalError: Client error on launch"
_BOOTED = ("[  OK  ] Reached target Network is Online.", "cloud-init: running user data")


@dataclass
class Key:
    """A customer managed KMS key. EC2 ends an instance whose volume it cannot use it for."""

    arn: str
    alias: str
    state: str = "Enabled"
    is_denied: bool = False  # its policy keeps the launching role from using it


class Diagnostics:
    """The account's KMS keys, its instances' consoles, and its answers to dry runs."""

    def __init__(
        self, clock: Timeline, ec2: Ec2, fleet: Fleet, market: Market, templates: Templates
    ) -> None:
        self.keys: list[Key] = []
        self.default_key = AWS_MANAGED_KEY  # of EBS, for an encrypted volume that names none
        self.console: Callable[[Machine], Sequence[str]] = lambda _: ()  # what follows the boot
        self.dry_runs: list[Item] = []
        self._clock, self._ec2, self._fleet = clock, ec2, fleet
        self._market, self._templates = market, templates
        ec2.listeners.append(self._end_if_key_fails)

    def install(self, layer: dict[str, dict[str, Callable[..., Item]]], backend_ec2: Any) -> None:
        """Adds these calls to those that the account answers."""
        create_fleet = layer["ec2"]["create_fleet"]
        layer["ec2"] |= {
            "create_fleet": _unless_dry(create_fleet, self._try_fleet),
            "run_instances": _unless_dry(backend_ec2.run_instances, self._try_run),
            "get_console_output": self.get_console_output,
            "get_ebs_default_kms_key_id": lambda: {"KmsKeyId": self.default_key},
        }
        layer["kms"] = {"describe_key": self.describe_key}
        layer["service-quotas"] = {"get_service_quota": self.get_service_quota}

    def add_key(self, name: str, region: str = "us-east-1") -> Key:
        """Creates a key with the alias `alias/<name>`."""
        key_id = f"{len(self.keys) + 1:08x}-0000-4000-8000-000000000000"
        self.keys.append(Key(f"arn:aws:kms:{region}:{ACCOUNT_ID}:key/{key_id}", f"alias/{name}"))
        return self.keys[-1]

    def describe_key(self, **request: Any) -> Item:
        if request["KeyId"] == AWS_MANAGED_KEY:
            return {"KeyMetadata": {"Arn": "", "KeyManager": "AWS", "KeyState": "Enabled"}}
        if (key := self._key(request["KeyId"])) is None:
            raise refusal("describe_key", "NotFoundException", f"{request['KeyId']} is not found.")
        return {"KeyMetadata": {"Arn": key.arn, "KeyManager": "CUSTOMER", "KeyState": key.state}}

    def get_service_quota(self, **request: Any) -> Item:
        is_spot = request["QuotaCode"] in _SPOT_QUOTAS
        vcpus = self._market.quotas.get("spot" if is_spot else "on-demand", _AMPLE_VCPUS)
        return {"Quota": {"QuotaCode": request["QuotaCode"], "Value": float(vcpus)}}

    def get_console_output(self, **request: Any) -> Item:
        machine = self._ec2.machines[request["InstanceId"]]
        if machine.state != "running":
            return {"InstanceId": machine.id}
        text = "\r\n".join((*_BOOTED, *self.console(machine)))
        return {"InstanceId": machine.id, "Output": text}

    def _try_fleet(self, request: Item) -> NoReturn:
        self.dry_runs.append(request)
        for config in request["LaunchTemplateConfigs"]:
            self._require_template("create_fleet", config["LaunchTemplateSpecification"])
        _would_succeed("create_fleet")

    def _try_run(self, request: Item) -> NoReturn:
        """Checks permissions and parameters. Like EC2's, it checks no stock, quota or key."""
        self.dry_runs.append(request)
        name, instance_type = (
            request["LaunchTemplate"]["LaunchTemplateName"],
            request["InstanceType"],
        )
        self._require_template("run_instances", request["LaunchTemplate"])
        if self._fleet.policy.denies(instance_type):
            message = "You are not authorized to perform this operation."
            raise refusal("run_instances", "UnauthorizedOperation", message, status=403)
        if fault := self._templates.fault(name, self._market.types[instance_type], request):
            raise refusal("run_instances", *fault)
        _would_succeed("run_instances")

    def _require_template(self, operation: str, specification: Item) -> None:
        if specification["LaunchTemplateName"] not in self._templates.data:
            raise refusal(operation, MISSING, "The launch template does not exist.")

    def _key(self, name: str) -> Key | None:
        named = (key for key in self.keys if name == key.alias or key.arn.endswith(name))
        return next(named, None)

    def _end_if_key_fails(self, machine: Machine) -> None:
        volumes = (mapping["Ebs"] for mapping in machine.template.get("BlockDeviceMappings", ()))
        names = (ebs.get("KmsKeyId", self.default_key) for ebs in volumes if ebs.get("Encrypted"))
        keys = filter(None, map(self._key, names))
        if machine.state == "pending" and any(k.is_denied or k.state != "Enabled" for k in keys):
            self._clock.after(_KEY_FAILS_AFTER, lambda: self._ec2.end(machine.id, _KEY_FAILURE))


def _unless_dry(real: Callable[..., Item], dry: Callable[[Item], Item]) -> Callable[..., Item]:
    return lambda **request: dry(request) if request.get("DryRun") else real(**request)


def _would_succeed(operation: str) -> NoReturn:
    message = "Request would have succeeded, but DryRun flag is set."
    raise refusal(operation, "DryRunOperation", message, status=412)
