"""Starts drains, carries them through, and calls them off."""
