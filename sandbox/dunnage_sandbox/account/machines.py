"""Simulates instances as they really are, and as DescribeInstances shows them a little later."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from ipaddress import IPv4Address
from typing import Any, Literal, NoReturn

from dunnage.aws.calls import listing
from dunnage_sandbox.account.market import Market
from dunnage_sandbox.account.network import Network
from dunnage_sandbox.account.placement import PlacementGroups
from dunnage_sandbox.account.replies import Item, page, tagged
from dunnage_sandbox.dynamodb.client import refusal
from dunnage_sandbox.timeline import Timeline

_BY_USER = "Client.UserInitiatedShutdown: User initiated shutdown"
_MOST_TERMINATED = 1000
_GROUP_FILTER = "placement-group-name"


@dataclass(eq=False)
class Machine:
    """An EC2 instance as it really is, whatever listings show."""

    id: str
    name: str  # its private DNS name
    instance_type: str
    zone: str
    zone_id: str
    subnet: str
    capacity_type: str  # spot or on-demand
    price: float  # of the instance alone, when it was launched
    launched_at: datetime
    tags: Mapping[str, str]
    reservation: str | None
    address: IPv4Address = field(repr=False)
    interface: str = field(repr=False)
    template: Mapping[str, Any] = field(repr=False)  # LaunchTemplateData
    description: Mapping[str, Any] = field(repr=False)  # its item of DescribeInstanceTypes
    state: str = "pending"
    reason: str = ""
    shown: str | None = None  # the state in listings; None while it is in none

    @property
    def addresses(self) -> int:
        """The addresses that the CNI takes from the subnet at once: a full interface."""
        return int(self.description["NetworkInfo"]["Ipv4AddressesPerInterface"])

    @property
    def group(self) -> str | None:
        """The id of its placement group."""
        group: str | None = self.template.get("Placement", {}).get("GroupId")
        return group


@dataclass(frozen=True, slots=True)
class Impairment:
    """How EC2 answers about an impaired zone. Requests about other zones alone are answered."""

    by_tag: Literal["omit", "fail", "answer"] = "omit"  # any listing that names no id and no zone
    by_id: Literal["answer", "fail"] = "answer"
    by_zone: Literal["answer", "fail"] = "answer"
    terminate: Literal["answer", "fail"] = "answer"


class Ec2:
    """The account's instances. `machines` is the truth; `listeners` hear each change at once."""

    def __init__(self, clock: Timeline, backend: Any, network: Network, market: Market) -> None:
        self.machines: dict[str, Machine] = {}
        self.listeners: list[Callable[[Machine], object]] = []
        # Seconds until a listing shows the change that the machine has just gone through.
        self.lag: Callable[[Machine], float] = lambda _: 2
        self.impaired: dict[str, Impairment] = {}  # by zone
        self.placement = PlacementGroups()
        self.pending_seconds: float = 10
        self.shutdown_seconds: float = 20
        self.linger_seconds: float = 3600  # how long a terminated instance stays listed
        self._clock, self._backend, self._network, self._market = clock, backend, network, market
        self._shown_until: dict[str, float] = {}

    def live(self) -> list[Machine]:
        """Returns the instances that are not terminated, including stopped ones."""
        return [machine for machine in self.machines.values() if machine.state != "terminated"]

    def launch(
        self,
        instance_type: str,
        subnet_id: str,
        template: Mapping[str, Any],
        tags: Mapping[str, str],
        capacity_type: str = "on-demand",
        reservation: str | None = None,
    ) -> Machine:
        """Starts an instance. It checks no stock or quota, which are Fleet's concern."""
        subnet, description = self._network.subnets[subnet_id], self._market.types[instance_type]
        address = self._network.take(
            subnet, description["NetworkInfo"]["Ipv4AddressesPerInterface"]
        )
        spot = {"InstanceMarketOptions": {"MarketType": "spot"}} if capacity_type == "spot" else {}
        (item,) = self._backend.run_instances(
            MinCount=1,
            MaxCount=1,
            InstanceType=instance_type,
            SubnetId=subnet_id,
            ImageId=template["ImageId"],
            **tagged("instance", tags),
            **spot,
        )["Instances"]
        machine = self.machines[item["InstanceId"]] = Machine(
            id=item["InstanceId"],
            name=f"ip-{str(address).replace('.', '-')}.ec2.internal",
            instance_type=instance_type,
            zone=subnet.zone,
            zone_id=self._market.zones[subnet.zone],
            subnet=subnet_id,
            capacity_type=capacity_type,
            price=self._market.price(instance_type, subnet.zone, capacity_type) or 0,
            launched_at=self._clock.now(),
            tags=tags,
            reservation=reservation,
            address=address,
            interface=item["NetworkInterfaces"][0]["NetworkInterfaceId"],
            template=template,
            description=description,
        )
        self._market.hand_out(instance_type, subnet.zone, capacity_type, reservation)
        self._move(machine, "pending", then=("running", self.pending_seconds))
        return machine

    def end(self, instance_id: str, reason: str = _BY_USER) -> None:
        """Terminates an instance, whether or not listings show it yet."""
        machine = self.machines[instance_id]
        if machine.state not in ("shutting-down", "terminated"):
            machine.reason = reason
            self._move(machine, "shutting-down", then=("terminated", self.shutdown_seconds))

    def stop(self, instance_id: str, reason: str = _BY_USER) -> None:
        """Stops an instance that is pending or running."""
        machine = self.machines[instance_id]
        if machine.state in ("pending", "running"):
            machine.reason = reason
            self._move(machine, "stopping", then=("stopped", self.shutdown_seconds))

    def describe_instances(self, **request: Any) -> Item:
        omitted_zones = self._omitted_zones(request)
        query: Item = {key: request[key] for key in ("Filters", "InstanceIds") if key in request}
        query |= {} if "InstanceIds" in query else {"MaxResults": 1000}
        by_group = [each for each in query.get("Filters", ()) if each["Name"] == _GROUP_FILTER]
        if by_group:  # the backend knows no groups
            query["Filters"] = [each for each in query["Filters"] if each not in by_group]
        groups = [
            {"Instances": [_as_shown(item, machine, self._market)]}
            for group in listing(self._backend.describe_instances, "Reservations", **query)
            for item in group["Instances"]
            if (machine := self.machines[item["InstanceId"]]).shown
            and machine.zone not in omitted_zones
            and all(self._group_name(machine) in each["Values"] for each in by_group)
        ]
        return page("Reservations", groups, request)

    def terminate_instances(self, **request: Any) -> Item:
        if len(request["InstanceIds"]) > _MOST_TERMINATED:
            raise refusal("terminate_instances", "InvalidParameterValue", "Too many instance ids")
        machines = self._shown("terminate_instances", request["InstanceIds"])
        if any(impairment.terminate == "fail" for impairment in self._impairments(machines)):
            _fail("terminate_instances")
        for machine in machines:
            self.end(machine.id)
        changes = [{"InstanceId": m.id, "CurrentState": {"Name": m.state}} for m in machines]
        return {"TerminatingInstances": changes}

    def _group_name(self, machine: Machine) -> str | None:
        return self.placement.groups.get(machine.group or "", {}).get("GroupName")

    def _omitted_zones(self, request: Item) -> set[str]:
        """Returns the zones that a listing leaves out in silence, or raises if it fails."""
        machines = self._shown("describe_instances", request.get("InstanceIds", ()))
        zones = {
            zone
            for condition in request.get("Filters", ())
            if condition["Name"] == "availability-zone"
            for zone in condition["Values"]
        }
        answers: dict[str, str]
        if machines:
            asked = {machine.zone for machine in machines}
            answers = {zone: how.by_id for zone, how in self.impaired.items() if zone in asked}
        elif zones:
            answers = {zone: how.by_zone for zone, how in self.impaired.items() if zone in zones}
        else:
            answers = {zone: how.by_tag for zone, how in self.impaired.items()}
        if "fail" in answers.values():
            _fail("describe_instances")
        return {zone for zone, answer in answers.items() if answer == "omit"}

    def _impairments(self, machines: list[Machine]) -> list[Impairment]:
        return [
            self.impaired[machine.zone] for machine in machines if machine.zone in self.impaired
        ]

    def _shown(self, operation: str, ids: list[str]) -> list[Machine]:
        """Returns these instances. An id that EC2 does not know, or not yet, fails the call."""
        if unknown := [i for i in ids if i not in self.machines or not self.machines[i].shown]:
            message = f"The instance IDs '{', '.join(unknown)}' do not exist"
            raise refusal(operation, "InvalidInstanceID.NotFound", message)
        return [self.machines[instance_id] for instance_id in ids]

    def _move(self, machine: Machine, state: str, then: tuple[str, float] | None = None) -> None:
        machine.state = state
        self._show(machine, state, self.lag(machine))
        if state == "terminated":
            self._release(machine)
        if then:
            following, seconds = then
            self._clock.after(
                seconds, lambda: self._move(machine, following) if machine.state == state else None
            )
        for listener in self.listeners:
            listener(machine)

    def _show(self, machine: Machine, state: str | None, lag: float) -> None:
        # Listings lag, but show one instance's changes in order.
        due = max(self._clock.elapsed + lag, self._shown_until.get(machine.id, -1) + 1e-6)
        self._shown_until[machine.id] = due
        if due <= self._clock.elapsed:
            machine.shown = state
        else:
            self._clock.after(due - self._clock.elapsed, lambda: setattr(machine, "shown", state))

    def _release(self, machine: Machine) -> None:
        self._backend.terminate_instances(InstanceIds=[machine.id])
        subnet = self._network.subnets[machine.subnet]
        self._network.give_back(subnet, machine.address, machine.addresses)
        self._market.take_back(machine.instance_type, machine.capacity_type, machine.reservation)
        self._show(machine, None, self.linger_seconds)


def _fail(operation: str) -> NoReturn:
    raise refusal(operation, "Unavailable", "The server cannot handle the request.", status=503)


def _as_shown(item: Item, machine: Machine, market: Market) -> Item:
    shown = item | {
        "State": {"Name": machine.shown},
        "StateReason": {"Code": machine.reason.partition(":")[0], "Message": machine.reason},
        "LaunchTime": machine.launched_at,
        "SubnetId": machine.subnet,
        "PrivateDnsName": machine.name,
        "Placement": item["Placement"] | machine.template.get("Placement", {}),
    }
    if options := machine.template.get("InstanceMarketOptions"):
        shown["InstanceLifecycle"] = options["MarketType"]
    if machine.shown in ("pending", "running"):
        del shown["StateReason"]
    if machine.shown == "terminated":
        del shown["SubnetId"]
        shown |= {"PrivateDnsName": "", "NetworkInterfaces": []}
    if machine.reservation and market.reservations[machine.reservation]["State"] == "active":
        shown["CapacityReservationId"] = machine.reservation
    return shown
