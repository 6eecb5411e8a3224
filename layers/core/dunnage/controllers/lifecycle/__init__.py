"""Following each claim from its launch until its instance has ended."""
