"""Makes the functions' calls take time, and throttles those that pass AWS's rate limits."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from random import Random
from typing import Any

from dunnage.kube.transport import Json, Stream
from dunnage_sandbox.cluster.store import Change, Store
from dunnage_sandbox.dynamodb.client import refusal
from dunnage_sandbox.gates import KUBERNETES, Call, Invocation
from dunnage_sandbox.timeline import Timeline

Range = tuple[float, float]
"""The least and the most seconds. A time is drawn evenly between them."""

_REFERENCE_PODS, _REFERENCE_PAGES = 30_000, 60
_SDK_ATTEMPTS = 4  # as the functions configure boto3


@dataclass(frozen=True)
class RateLimit:
    """A token bucket's size, and the tokens that it gains each second."""

    burst: float
    refill: float


@dataclass(frozen=True)
class Delays:
    """How long calls take, in seconds. These are assumptions: none was measured on AWS.

    docs/performance.md gives the reason for each figure.
    """

    seed: int = 0
    fleet: Range = (2, 4)
    aws: Range = (0.03, 0.3)
    kubernetes: Range = (0.03, 0.3)
    dynamodb: Range = (0.005, 0.015)
    transaction: Range = (0.015, 0.04)

    # A list takes the time of a call for each page, and these on top.
    pod_list: float = 35  # in all, for 30,000 pods in pages of 500
    per_node: float = 0.001
    per_object: float = 0.0002  # of any other kind
    per_object_scanned: float = 0.00001  # by a selector that the API server has no index for
    per_instance: float = 0.003
    per_row: float = 0.0001

    first_event: float = 0.5  # from the opening of a watch
    invoke: Range = (0.05, 0.3)  # in Lambda's queue of asynchronous invocations
    cold_start: Range = (1.5, 2.5)
    stays_warm: float = 600

    # EC2 keeps a bucket for each operation.
    describes: RateLimit = RateLimit(100, 20)
    mutations: RateLimit = RateLimit(50, 5)
    launched_instances: RateLimit = RateLimit(1000, 2)

    @property
    def per_pod(self) -> float:
        """The time that one more pod adds to a list."""
        calls = _REFERENCE_PAGES * sum(self.kubernetes) / 2
        return max(self.pod_list - calls, 0) / _REFERENCE_PODS


def returned_by(call: Call, reply: Any) -> tuple[str, int]:
    """Returns what a reply lists (`instances`, `rows` or a Kubernetes resource), and how many."""
    if call.service == KUBERNETES and call.operation == "GET" and "items" in reply:
        return resource_in(call), len(reply["items"])
    if call.operation == "describe_instances":
        return "instances", sum(len(group["Instances"]) for group in reply["Reservations"])
    if call.operation == "query":
        return "rows", len(reply["Items"])
    return "", 0


def resource_in(call: Call) -> str:
    """Returns the resource that a Kubernetes list or watch asks for, such as `pods`."""
    return str(call.arguments["path"].rpartition("/")[2])


class _TokenBucket:
    def __init__(self, limit: RateLimit, clock: Timeline) -> None:
        self._limit, self._clock = limit, clock
        self._tokens, self._counted_at = limit.burst, clock.elapsed

    def take(self, tokens: int) -> bool:
        gained = (self._clock.elapsed - self._counted_at) * self._limit.refill
        self._tokens = min(self._tokens + gained, self._limit.burst)
        self._counted_at = self._clock.elapsed
        if self._tokens < tokens:
            return False
        self._tokens -= tokens
        return True


class DelayGate:
    """A gate that makes each call take time. A call has its effect halfway through that time."""

    def __init__(self, delays: Delays, clock: Timeline, store: Store) -> None:
        self.delays = delays
        self.throttled: Counter[str] = Counter()  # requests, by operation
        self._clock = clock
        self._store = store
        self._random = Random(delays.seed)
        self._buckets: dict[str, _TokenBucket] = {}
        self._in_namespace: Counter[tuple[str, str]] = Counter()
        store.listeners.append(self._count)

    def __call__(self, call: Call, send: Callable[[], Any]) -> Any:
        if call.service == "ec2":
            self._pass_rate_limits(call)
        seconds = self._random.uniform(*self._range_of(call))
        self._clock.sleep(seconds / 2)
        try:
            reply = send()
        except Exception:
            self._clock.sleep(seconds / 2)
            raise
        self._clock.sleep(seconds / 2 + self._listing_seconds(call, reply))
        if call.operation == "WATCH":
            return _LateStream(reply, self._clock, self._clock.elapsed + self.delays.first_event)
        return reply

    def _range_of(self, call: Call) -> Range:
        if call.service == KUBERNETES:
            return self.delays.kubernetes
        if call.operation == "transact_write_items":
            return self.delays.transaction
        if call.service == "dynamodb":
            return self.delays.dynamodb
        return self.delays.fleet if call.operation == "create_fleet" else self.delays.aws

    def _listing_seconds(self, call: Call, reply: Any) -> float:
        listed, count = returned_by(call, reply)
        if not listed:
            return 0
        delays = self.delays
        per_item = {
            "pods": delays.per_pod,
            "nodes": delays.per_node,
            "instances": delays.per_instance,
            "rows": delays.per_row,
        }.get(listed, delays.per_object)
        scanned = self._scanned(call, listed) if call.service == KUBERNETES else 0
        return count * per_item + max(scanned - count, 0) * delays.per_object_scanned

    def _scanned(self, call: Call, resource: str) -> int:
        """Returns how many objects a list's selectors are tried on. Its first page pays for all."""
        query: Mapping[str, str] = call.arguments["query"] or {}
        fields = query.get("fieldSelector", "")
        if query.get("continue") or not (fields or query.get("labelSelector")):
            return 0
        for term in fields.split(","):
            name, _, value = term.partition("=")
            if name in ("spec.nodeName", "metadata.name") and value.strip("="):
                return 0
        _, is_namespaced, rest = call.arguments["path"].partition("/namespaces/")
        if is_namespaced:
            return self._in_namespace[resource, rest.partition("/")[0]]
        return len(self._store[resource])

    def _count(self, change: Change) -> None:
        if (change.old is None) != (change.new is None):
            namespace = (change.old or change.new or {})["metadata"].get("namespace", "")
            self._in_namespace[change.resource, namespace] += 1 if change.new else -1

    def _pass_rate_limits(self, call: Call) -> None:
        """Waits as the SDK does while EC2 throttles a call, and raises if it gives up."""
        for attempt in range(_SDK_ATTEMPTS if call.retries else 1):
            if attempt:
                self._clock.sleep(self._random.uniform(0, 2 ** (attempt - 1)))
            if self._has_tokens(call):
                return
            self.throttled[call.operation] += 1
            self._clock.sleep(self._random.uniform(*self.delays.aws))
        raise refusal(call.operation, "RequestLimitExceeded", "Request limit exceeded.", status=503)

    def _has_tokens(self, call: Call) -> bool:
        limit = self.delays.describes if call.is_read else self.delays.mutations
        if not self._bucket(call.operation, limit).take(1):
            return False
        if call.operation != "create_fleet":
            return True
        instances = call.arguments["TargetCapacitySpecification"]["TotalTargetCapacity"]
        return self._bucket("instances", self.delays.launched_instances).take(instances)

    def _bucket(self, name: str, limit: RateLimit) -> _TokenBucket:
        if name not in self._buckets:
            self._buckets[name] = _TokenBucket(limit, self._clock)
        return self._buckets[name]


@dataclass(frozen=True)
class _LateStream:
    """A watch that has no events to give until some time after it was opened."""

    stream: Stream
    clock: Timeline
    starts_at: float

    def take(self) -> list[Json]:
        return self.stream.take() if self.clock.elapsed >= self.starts_at else []

    def close(self) -> None:
        self.stream.close()


class InvokeDelays:
    """The time from an event to its handler: Lambda's queue, and a cold start if none is warm.

    It serves as `Lambdas.delays`.
    """

    def __init__(self, delays: Delays, clock: Timeline, invocations: list[Invocation]) -> None:
        self.cold_starts: Counter[str] = Counter()  # by function
        self._delays = delays
        self._clock = clock
        self._random = Random(delays.seed + 1)
        self._invocations = invocations
        self._seen = 0
        self._running: list[Invocation] = []
        self._idle_since: dict[str, list[float]] = defaultdict(list)  # of each environment

    def __call__(self, function: str, event: Json) -> tuple[float]:
        self._note_ended()
        seconds = self._random.uniform(*self._delays.invoke)
        idle_since = self._idle_since[function]
        if idle_since and self._clock.elapsed - idle_since.pop() < self._delays.stays_warm:
            return (seconds,)
        self.cold_starts[function] += 1
        return (seconds + self._random.uniform(*self._delays.cold_start),)

    def _note_ended(self) -> None:
        invocations = self._running + self._invocations[self._seen :]
        self._seen = len(self._invocations)
        self._running = [invocation for invocation in invocations if invocation.ended is None]
        for invocation in invocations:
            if invocation.ended is not None:
                self._idle_since[invocation.function].append(invocation.ended)
                self._idle_since[invocation.function].sort()
