"""Turns the objects and options of a live Karpenter into configuration for Dunnage."""
