"""What each function does: read, plan, act."""
