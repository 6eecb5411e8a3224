"""What was renamed in the ledger and its audit since the release."""

NAMES = {
    "dunnage.ledger.book:Authority": "dunnage.ledger.ledger:Preconditions",
}
ARGUMENTS = {"authority": ("preconditions",), "heir": ("successor",)}
