"""Builds and renders the report of `dunnage explain`."""
