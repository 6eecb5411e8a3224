"""Merges what has been written to a node row without the lease into a pass's change of that row.

The interruption function and `dunnage drain` write a notice, and a review writes when the node's
pods last changed. Neither puts the rest of a pass's reading out of date.
"""

from dataclasses import replace

from dunnage.ledger import node_rows, nodes
from dunnage.ledger.table import ConflictError, Table
from dunnage.ledger.unreadable import UnreadableRowError
from dunnage.model.claims import Claim
from dunnage.model.pods import EPOCH

_OF_A_NOTICE = ("notice", "noticed_at", "drain_requested_by", "drain_requested_at")
_WITHOUT_THE_LEASE = {*_OF_A_NOTICE, "pods_digest", "quiet_since"}


class NewNoticeError(ConflictError):
    """A claim has had a notice since it was read, so a decision about its drain is out of date.

    Nothing was written. The ledger holds the claim as it is stored, so the pass can go on.
    """


def read_again(table: Table, as_read: Claim) -> Claim | None:
    """Returns a claim as it is stored, or None if it has changed in a way that cannot be merged."""
    row = table.get(nodes.NODE, as_read.id)
    try:
        stored = node_rows.from_live_row(row) if row else None
    except UnreadableRowError:
        return None
    if stored is None:
        return None
    if stored.revision == as_read.revision:
        return as_read
    # Compared as rows, in which a claim that this pass saved looks as it does when read back.
    before, after = node_rows.to_row(as_read), node_rows.to_row(stored)
    changed = {name for name in before | after if before.get(name) != after.get(name)}
    changed.discard("revision")
    is_withdrawn = as_read.notice is not None and stored.notice is None
    # A new revision with no change is another pass that has relied on the row.
    return stored if changed and changed <= _WITHOUT_THE_LEASE and not is_withdrawn else None


def merged(changed: Claim, as_read: Claim, stored: Claim) -> Claim:
    """Returns a changed claim with what others have stored since it was read.

    Their notice always stands. Of two records of the node's pods, the later does.
    """
    if (stored.notice, stored.noticed_at) != (as_read.notice, as_read.noticed_at):
        changed = replace(changed, **{name: getattr(stored, name) for name in _OF_A_NOTICE})
    if stored.pods_digest != as_read.pods_digest or stored.quiet_since != as_read.quiet_since:
        later = max(stored, changed, key=lambda claim: claim.quiet_since or EPOCH)
        changed = replace(changed, pods_digest=later.pods_digest, quiet_since=later.quiet_since)
    return replace(changed, revision=stored.revision)
