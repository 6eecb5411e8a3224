"""Dunnage: a node autoscaler for Amazon EKS that runs on AWS Lambda."""

from dunnage.compat.forwarding import install as _forward_released_names

_forward_released_names()
