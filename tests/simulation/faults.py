"""Injects random faults into the functions' calls, and into the events that start them."""

from collections import Counter
from contextlib import suppress
from itertools import count

from botocore.exceptions import ClientError, ReadTimeoutError

from dunnage.kube.transport import KubeError
from dunnage_sandbox.dynamodb.client import cancellation, refusal
from dunnage_sandbox.gates import KUBERNETES
from dunnage_sandbox.timeline import Killed

CALL_FAULTS = (
    "kill before",
    "kill after",
    "stall before",
    "stall after",
    "lost request",
    "lost reply",
    "late request",
    "throttle",
    "conflict",
)
EVENT_FAULTS = ("lost event", "late event", "duplicate event")

# With the longest lag of DescribeInstances, this stays within the five minutes that Dunnage allows.
LATEST_ARRIVAL = 50
_OUTAGE = (300, 900)
_STALL = (60, 280)  # a lease lasts 90 seconds, and an invocation 300


class CallFaults:
    """A gate that fails some calls and delays all, so that invocations interleave at each."""

    def __init__(self, clock, random, profile):
        self.has_stopped = False
        self.injected = Counter()
        self.listener = lambda call, kind: None
        self._clock = clock
        self._random = random
        self._profile = profile
        self._kinds = [kind for kind in profile.faults if kind in CALL_FAULTS]
        self._tokens = count()
        self._pending_until = self._outage_until = 0

    def __call__(self, call, send):
        if self.has_stopped:
            return send()
        if call.operation == "transact_write_items":
            # boto3 adds a token, which makes its own retry of a transaction harmless.
            call.arguments["ClientRequestToken"] = str(next(self._tokens))
        self._clock.sleep(self._random.expovariate(1 / self._profile.latency))
        if self.has_stopped or not self._kinds or self._random.random() >= self._chance(call):
            return send()
        return self._inject(call, send, self._random.choice(self._kinds))

    def is_pending(self):
        """Returns whether a stalled invocation may yet wake, or a late request or event arrive."""
        return self._clock.elapsed <= self._pending_until

    def begin_outage(self):
        """Starts no function for so long that EC2 may forget a token that is still needed."""
        self._outage_until = self._clock.elapsed + self._wait(*_OUTAGE)

    def delays(self, function, event):
        """Returns the delay of each delivery of an event. Late events overtake one another."""
        if self._clock.elapsed < self._outage_until:
            return []
        kinds = [kind for kind in self._profile.faults if kind in EVENT_FAULTS]
        if self.has_stopped or not kinds or self._random.random() < 0.6:
            return [0.1]
        kind = self._random.choice(kinds)
        self.injected[kind] += 1
        late = self._wait(0, self._random.choice((2, 200)))
        return {"lost event": [], "late event": [late], "duplicate event": [0.1, late]}[kind]

    def _chance(self, call):
        """Returns the chance of a fault, which is highest where it does the most harm."""
        if call.operation == "create_fleet":
            return self._profile.fleet_chance
        matters = call.operation == "describe_instances" or not call.is_read
        return self._profile.write_chance / (1 if matters else 8)

    def _inject(self, call, send, kind):
        if kind == "conflict" and (call.service != "dynamodb" or call.is_read):
            return send()
        self.injected[kind] += 1
        self.listener(call, kind)
        match kind:
            case "kill before":
                raise Killed
            case "kill after":
                _send_and_drop_reply(send)
                raise Killed
            case "stall before":
                self._stall()
                return send()
            case "stall after":
                return self._stalled_reply(call, send)
            case "throttle":
                raise _throttled(call)
            case "conflict":
                raise _conflict(call)
            case "lost reply":
                _send_and_drop_reply(send)
            case "late request":
                self._clock.after(self._wait(0, LATEST_ARRIVAL), lambda: _send_and_drop_reply(send))
        if call.retries and self._random.random() < 0.5:
            self._clock.sleep(1)
            return send()
        raise _timeout(call)

    def _stall(self):
        self._clock.sleep(self._wait(*_STALL))

    def _wait(self, least, most):
        seconds = self._random.uniform(least, most)
        self._pending_until = max(self._pending_until, self._clock.elapsed + seconds)
        return seconds

    def _stalled_reply(self, call, send):
        try:
            if call.operation == "create_fleet" and self._is_throttled_too():
                raise _throttled(call)
            return send()
        finally:
            self._stall()

    def _is_throttled_too(self):
        """Returns whether to throttle a stalled call, since a late refusal is often stale."""
        return "throttle" in self._kinds and self._random.random() < 0.5


def _send_and_drop_reply(send):
    with suppress(ClientError, KubeError):
        send()


def _timeout(call):
    if call.service == KUBERNETES:
        return KubeError(0, "timed out")
    return ReadTimeoutError(endpoint_url=call.service)


def _throttled(call):
    if call.service == KUBERNETES:
        return KubeError(429, "too many requests")
    if call.service == "ec2":
        return refusal(call.operation, "RequestLimitExceeded", "Slow down", status=503)
    return refusal(call.operation, "ThrottlingException", "Slow down")


def _conflict(call):
    if call.operation == "transact_write_items":
        others = len(call.arguments["TransactItems"]) - 1
        return cancellation(["TransactionConflict", *["None"] * others])
    return refusal(call.operation, "TransactionConflictException", "A transaction is under way")


def lease_for_each(call, send):
    """Gives every invocation a lease of its own, so that the lease stops nobody. It is a gate."""
    if call.service == "dynamodb":
        actions = call.arguments.get("TransactItems", [{"only": call.arguments}])
        for request in (part for action in actions for part in action.values()):
            if request.get("Key", {}).get("id") == {"S": "lease"}:
                request["Key"]["id"] = {"S": f"lease of {call.invocation.aws_request_id}"}
    return send()
