"""Works out how much of a node cap only a drain's replacement may take: `limits.surge`."""

from collections import defaultdict
from collections.abc import Collection

from dunnage.model.caps import NODES, Cap
from dunnage.model.claims import LEAVING, Claim
from dunnage.model.configuration import Config


def surge_of(config: Config, cap: Cap) -> int:
    """Returns the surge of a cap. Only a pool's or the cluster's count of nodes can have one."""
    if cap != Cap(NODES, cap.pool) or (cap.pool and cap.pool not in config.pools):
        return 0
    return (config.pools[cap.pool].limits if cap.pool else config.settings.limits).surge


def free_surge(config: Config, claims: Collection[Claim], cap: Cap) -> int:
    """Returns how many of a cap's surge slots no replacement holds.

    A replacement holds one until the node that waits for it has ended. Where more nodes arrive than
    leave, the difference is growth, and takes ordinary slots.
    """
    surge = surge_of(config, cap)
    if not surge:
        return 0
    counted = [claim for claim in claims if cap in claim.charges]
    staying = {claim.id for claim in counted if claim.state not in LEAVING}
    leaving_by_replacements: dict[tuple[str, ...], int] = defaultdict(int)
    for claim in counted:
        if claim.leaving:
            leaving_by_replacements[claim.leaving.waits_for] += 1
    held = sum(
        min(leaving, len(staying.intersection(replacements)))
        for replacements, leaving in leaving_by_replacements.items()
    )
    return max(0, surge - held)
