"""Records a failed launch, so that the next one differs and their number is bounded."""

from dunnage.controllers.state import PassState
from dunnage.model.claims import Claim


def count_class_failure(state: PassState, claim: Claim, why: str) -> None:
    """Counts toward the class's breaker, unless the class has changed since the launch."""
    node_class = state.config.classes.get(claim.node_class)
    if node_class and node_class.digest == claim.class_digest:
        breaker = state.history.breaker(claim.node_class, claim.class_digest)
        state.history.set_breaker(
            claim.node_class, breaker.failed(claim.created_at, why, state.now)
        )
