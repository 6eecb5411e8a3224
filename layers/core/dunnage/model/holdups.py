"""Names what holds up a launch for a pod that some pool could serve."""

from enum import StrEnum

from dunnage.model.supply import Shortage, Supply

DENIAL_CODES = ("AccessDenied", "AccessDeniedException", "UnauthorizedOperation")


class Holdup(StrEnum):
    """The cause behind `NoCapacity`, where it is not that EC2 lacks capacity."""

    PAUSED = "LaunchesPaused"
    BREAKER_OPEN = "BreakerOpen"
    DENIED = "DeniedByPolicy"
    CLASS_UNUSABLE = "ClassUnusable"  # its selectors could not be looked up, or match nothing


def holdup_of(supply: Supply, class_name: str, shortage: Shortage | None = None) -> Holdup | None:
    """Returns why a class that is not paused launches nothing, or None for a lack of capacity."""
    if class_name not in supply.blocked:
        return Holdup.DENIED if shortage and shortage.code in DENIAL_CODES else None
    if class_name not in supply.classes:
        return Holdup.CLASS_UNUSABLE
    of_class = [suspect for suspect in supply.suspects if suspect.node_class == class_name]
    latest = max(of_class, key=lambda suspect: suspect.failed_at, default=None)
    return Holdup.DENIED if latest and latest.is_denied else Holdup.BREAKER_OPEN
