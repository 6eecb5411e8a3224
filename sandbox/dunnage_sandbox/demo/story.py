"""Forwards to the built-in demo."""

from dunnage_sandbox.demo.builtin import run as tell

__all__ = ["tell"]
