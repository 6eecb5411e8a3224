"""What consolidation saves, and how many pods it evicts for that."""
