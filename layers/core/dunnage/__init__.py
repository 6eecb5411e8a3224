"""Dunnage: a node autoscaler for Amazon EKS that runs on AWS Lambda."""
