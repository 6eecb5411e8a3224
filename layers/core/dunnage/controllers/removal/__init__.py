"""Starting drains and carrying them through."""
