"""An AWS account: a backend that keeps resources, under a layer that behaves as AWS does."""
