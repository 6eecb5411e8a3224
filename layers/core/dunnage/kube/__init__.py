"""Talks to the Kubernetes API, and turns its raw JSON into model values."""
