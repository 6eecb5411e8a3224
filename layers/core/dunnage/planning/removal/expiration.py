"""Finds expiry: a node that is older than its pool's `expireAfter`."""

from dunnage.planning.removal.candidates import Candidate
from dunnage.planning.removal.state import RemovalState


def expiry(state: RemovalState, candidate: Candidate) -> str:
    """Returns a message if the node has expired, or else "" and asks for a plan when it does."""
    if candidate.pool.expire_after is None:
        return ""
    expires_at = candidate.launched_at + candidate.pool.expire_after
    state.review_again_at(expires_at)
    has_expired = expires_at <= state.situation.now
    return f"it expired at {expires_at:%Y-%m-%d %H:%M %Z}" if has_expired else ""
