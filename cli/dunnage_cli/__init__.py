"""The `dunnage` command."""
