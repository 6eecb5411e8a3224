"""A simulated AWS account and cluster for the real handlers to run against."""
