"""What was renamed in the controllers since the release."""

NAMES = {"dunnage.controllers.turn:Turn": "dunnage.compat.retired.turn:Turn"}
