"""Compares, checks and stores versions of the configuration."""
