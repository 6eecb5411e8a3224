"""What was renamed in the sandbox and the demo since the release."""

ARGUMENTS = {"thing": ("api_object",)}
