"""Models taints and tolerations, and names the taints that Dunnage knows."""

from collections.abc import Iterable
from dataclasses import dataclass

NO_SCHEDULE = "NoSchedule"
NO_EXECUTE = "NoExecute"
PREFER_NO_SCHEDULE = "PreferNoSchedule"


@dataclass(frozen=True, slots=True, order=True)
class Taint:
    """A taint on a node."""

    key: str
    effect: str
    value: str = ""

    def __str__(self) -> str:
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"


@dataclass(frozen=True, slots=True, order=True)
class Toleration:
    """A pod's toleration. An empty key or effect matches any."""

    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        return (
            self.key in ("", taint.key)
            and self.effect in ("", taint.effect)
            and (self.operator == "Exists" or self.value == taint.value)
        )


def untolerated(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> Taint | None:
    """Returns the first taint that keeps a pod with these tolerations off a node, if any."""
    for taint in taints:
        if taint.effect != PREFER_NO_SCHEDULE and not any(
            toleration.tolerates(taint) for toleration in tolerations
        ):
            return taint
    return None


# Nodes join with this one. Registration lifts it once their labels are right.
UNREGISTERED = Taint("dunnage/unregistered", NO_EXECUTE)
# Karpenter's manual tells custom user data to join with this one. Registration lifts it too.
KARPENTER_UNREGISTERED = Taint("karpenter.sh/unregistered", NO_EXECUTE)
# Karpenter's own drain taint: the EBS CSI driver watches for it to let volumes detach.
DISRUPTED = Taint("karpenter.sh/disrupted", NO_SCHEDULE)
# Steers evicted pods away from a node whose own pods a consolidation has yet to evict.
AWAITING_PODS = Taint("dunnage/awaiting-pods", PREFER_NO_SCHEDULE)

# Taints that a healthy node sheds by itself while it starts.
TRANSIENT_KEYS = frozenset(
    {
        UNREGISTERED.key,
        "node.kubernetes.io/not-ready",
        "node.kubernetes.io/unreachable",
        "node.kubernetes.io/network-unavailable",
        "node.cloudprovider.kubernetes.io/uninitialized",
    }
)
