"""What was renamed in the ledger and its audit since the release."""

MODULES = {"dunnage_cli.audit": "dunnage.compat.retired.ledger"}
NAMES = {
    "dunnage.controllers.audit:QUIET_FOR": "dunnage.controllers.rebuild:QUIET_FOR",
    "dunnage.controllers.audit:rebuild": "dunnage.controllers.rebuild:rebuild",
    "dunnage.ledger.book:Authority": "dunnage.ledger.ledger:Preconditions",
    "dunnage.ledger.counters:charges_from_row": "dunnage.ledger.counter_names:charges_from_row",
    "dunnage.ledger.counters:charges_to_row": "dunnage.ledger.counter_names:charges_to_row",
}
ARGUMENTS = {"authority": ("preconditions",), "heir": ("successor",)}
