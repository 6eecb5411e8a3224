"""Builds and renders the report of `dunnage status`."""
