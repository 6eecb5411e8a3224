"""Simulates an instant CreateFleet: tokens, limits, choice of overrides and partial fulfilment."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Literal, NoReturn

from dunnage_sandbox.account.machines import Ec2
from dunnage_sandbox.account.market import Market
from dunnage_sandbox.account.network import Network
from dunnage_sandbox.account.replies import Item, tags_for
from dunnage_sandbox.account.templates import MISSING, Templates
from dunnage_sandbox.dynamodb.client import refusal
from dunnage_sandbox.timeline import Timeline

_LONGEST_TOKEN = 64
_MOST_CONFIGS = 50
_MOST_TAGS = 50
_DENIED = "UnauthorizedOperation"
_NO_SPOT_ROLE = "AuthFailure.ServiceLinkedRoleCreationNotPermitted"


@dataclass(frozen=True, slots=True)
class Choice:
    """One override of a request, with its launch template."""

    template: str
    instance_type: str
    subnet: str
    priority: float
    override: Item = field(default_factory=dict, compare=False)


@dataclass(frozen=True, slots=True)
class TypePolicy:
    """An IAM or service control policy on instance types, given as patterns such as `m*.large`.

    On meeting a denied type, Fleet reports it and goes on (`skip`), reports it and tries no more
    (`stop`), or refuses the whole call (`refuse`).
    """

    denied: Sequence[str] = ()
    allowed: Sequence[str] = ("*",)
    manner: Literal["skip", "stop", "refuse"] = "skip"

    def denies(self, instance_type: str) -> bool:
        """Returns whether the type is denied outright, or is not among those allowed."""
        is_allowed = any(fnmatchcase(instance_type, pattern) for pattern in self.allowed)
        return not is_allowed or any(fnmatchcase(instance_type, name) for name in self.denied)


@dataclass(slots=True)
class _Bucket:
    """A token bucket, by which EC2 limits the rate of calls and of instances."""

    size: float
    refill: float  # a second
    empty_at: float = float("-inf")

    def take(self, amount: int, now: float) -> bool:
        after = max(self.empty_at, now - self.size / self.refill) + amount / self.refill
        if after > now + 1e-6:
            return False
        self.empty_at = after
        return True


class Fleet:
    """EC2 Fleet, which launches from a request's overrides in order until it has enough."""

    def __init__(
        self, clock: Timeline, ec2: Ec2, market: Market, network: Network, templates: Templates
    ) -> None:
        self.requests: list[Item] = []  # every one that arrived, refused or not
        self.tokens: dict[str, tuple[str, Item]] = {}  # clear it, and a replay launches again
        # Reorders the choices, which come best first by priority or, for spot, by price.
        self.prefer: Callable[[list[Choice]], Sequence[Choice]] = lambda choices: choices
        self.policy = TypePolicy()
        self.has_spot_role = True  # without it, a spot request ends at its first override
        self._calls, self._instances = _Bucket(50, 5), _Bucket(1000, 2)
        self._clock, self._ec2, self._market = clock, ec2, market
        self._network, self._templates = network, templates

    def create_fleet(self, **request: Any) -> Item:
        self.requests.append(request)
        if not self._calls.take(1, self._clock.elapsed):
            _refuse("RequestLimitExceeded", "Request limit exceeded.", status=503)
        token, text = request["ClientToken"], json.dumps(request, sort_keys=True)
        if token not in self.tokens:
            self.tokens[token] = text, self._fulfil(request, self._checked(request))
        first, reply = self.tokens[token]
        if text != first:
            _refuse("IdempotentParameterMismatch", "The token was used with other parameters.")
        return reply

    def _checked(self, request: Item) -> list[Choice]:
        token, configs = request["ClientToken"], request["LaunchTemplateConfigs"]
        if len(token) > _LONGEST_TOKEN or not token.isascii():
            _refuse("InvalidParameterValue", "ClientToken is at most 64 ASCII characters.")
        if request.get("Type") != "instant" or not 0 < len(configs) <= _MOST_CONFIGS:
            _refuse("InvalidFleetConfig", "An instant fleet takes 1 to 50 template configs.")
        choices = [
            Choice(
                config["LaunchTemplateSpecification"]["LaunchTemplateName"],
                override["InstanceType"],
                override["SubnetId"],
                override.get("Priority", 0),
                override,
            )
            for config in configs
            for override in config["Overrides"]
        ]
        for choice in choices:
            self._check(choice, request)
        if len({(choice.instance_type, self._zone(choice)) for choice in choices}) < len(choices):
            _refuse("InvalidFleetConfig", "The fleet configuration has duplicate instance pools.")
        wanted = request["TargetCapacitySpecification"]["TotalTargetCapacity"]
        if not self._instances.take(wanted, self._clock.elapsed):
            _refuse("RequestResourceCountExceeded", "Resource rate limit exceeded.")
        return choices

    def _check(self, choice: Choice, request: Item) -> None:
        if choice.template not in self._templates.data:
            _refuse(MISSING, f"The launch template {choice.template} does not exist.")
        if choice.subnet not in self._network.subnets:
            _refuse("InvalidSubnetID.NotFound", f"The subnet {choice.subnet} does not exist.")
        if choice.instance_type not in self._market.types:
            _refuse("InvalidParameterValue", f"Invalid instance type {choice.instance_type}.")
        if self.policy.manner == "refuse" and self.policy.denies(choice.instance_type):
            _refuse(_DENIED, "You are not authorized to perform this operation.", status=403)
        if len(self._tags(choice, request)) > _MOST_TAGS:
            _refuse("TagLimitExceeded", f"A resource takes at most {_MOST_TAGS} tags.")

    def _fulfil(self, request: Item, choices: list[Choice]) -> Item:
        target = request["TargetCapacitySpecification"]
        asked_as, missing = target["DefaultTargetCapacityType"], target["TotalTargetCapacity"]
        capacity_type = "spot" if asked_as == "spot" else "on-demand"
        fleet_id = f"fleet-{len(self.requests):08x}"

        def rank(choice: Choice) -> tuple[float, float]:
            price = self._market.price(choice.instance_type, self._zone(choice), capacity_type)
            return choice.priority, price or 0

        reply: Item = {"FleetId": fleet_id, "Instances": [], "Errors": []}
        for choice in self.prefer(sorted(choices, key=rank)):
            data = self._templates.overridden(choice.template, choice.override)
            tags = self._tags(choice, request) | {"aws:ec2:fleet-id": fleet_id}
            override = {"InstanceType": choice.instance_type, "SubnetId": choice.subnet}
            about = {
                "LaunchTemplateAndOverrides": {"Overrides": override},
                "Lifecycle": capacity_type,
            }
            ids: list[str] = []
            while missing and not (
                fault := self._placement_fault(choice, asked_as)
                or self._fault(choice, capacity_type)
            ):
                machine = self._ec2.launch(
                    choice.instance_type, choice.subnet, data, tags, capacity_type, _target(data)
                )
                ids.append(machine.id)
                missing -= 1
            if ids:
                launched = {"InstanceIds": ids, "InstanceType": choice.instance_type}
                reply["Instances"].append(about | launched)
            if not missing:
                break
            assert fault is not None
            reply["Errors"].append(about | {"ErrorCode": fault[0], "ErrorMessage": fault[1]})
            if fault[0] == _NO_SPOT_ROLE or (fault[0] == _DENIED and self.policy.manner == "stop"):
                break
        return reply

    def _fault(self, choice: Choice, capacity_type: str) -> tuple[str, str] | None:
        name, zone = choice.instance_type, self._zone(choice)
        if capacity_type == "spot" and not self.has_spot_role:
            return _NO_SPOT_ROLE, "The service-linked role for spot instances cannot be created."
        if self.policy.denies(name):
            return _DENIED, "You are not authorized to perform this operation."
        if fault := self._templates.fault(
            choice.template, self._market.types[name], choice.override
        ):
            return fault
        if self._network.subnets[choice.subnet].free < 1:
            return "InsufficientFreeAddressesInSubnet", f"{choice.subnet} has no free addresses."
        reservation = _target(self._templates.data[choice.template])
        code = self._market.obstacle(name, zone, capacity_type, reservation)
        return (code, f"No {capacity_type} {name} can be launched in {zone}.") if code else None

    def _placement_fault(self, choice: Choice, asked_as: str) -> tuple[str, str] | None:
        """Returns the error for a launch that does not suit its reservation or placement group."""
        data = self._templates.data[choice.template]
        placement = data.get("Placement", {})
        if held := self._market.reservations.get(_target(data) or ""):
            needed: tuple[str, str | None] = "on-demand", None
            if held.get("ReservationType") == "capacity-block":
                needed = "capacity-block", "capacity-block"
            elif held.get("Interruptible"):
                needed = "reserved-capacity", "interruptible-capacity-reservation"
            given = asked_as, data.get("InstanceMarketOptions", {}).get("MarketType")
            if given != needed or placement.get("Tenancy", "default") != held["Tenancy"]:
                return "InvalidParameterValue", "The launch does not match the reservation."
        if "GroupId" not in placement:
            return None
        zones = (each.zone for each in self._ec2.live() if each.group == placement["GroupId"])
        return self._ec2.placement.fault(placement, self._zone(choice), zones)

    def _zone(self, choice: Choice) -> str:
        return self._network.subnets[choice.subnet].zone

    def _tags(self, choice: Choice, request: Item) -> dict[str, str]:
        data = self._templates.data[choice.template]
        return tags_for("instance", data) | tags_for("instance", request)


def _target(template: Item) -> str | None:
    wanted = template.get("CapacityReservationSpecification", {})
    reservation: str | None = wanted.get("CapacityReservationTarget", {}).get(
        "CapacityReservationId"
    )
    return reservation


def _refuse(code: str, message: str, status: int = 400) -> NoReturn:
    raise refusal("create_fleet", code, message, status=status)
