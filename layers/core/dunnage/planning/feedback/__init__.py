"""Judges whether nodes did their job, and works out what their failures teach."""
