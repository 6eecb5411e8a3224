"""What was renamed in launching since the release."""

NAMES = {"dunnage.controllers.ordering:order_for": "dunnage.compat.retired.calls:order_for"}
