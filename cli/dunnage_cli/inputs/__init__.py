"""Reads and validates the files that `-f` and `--catalog` name."""
