"""The offerings that the pools could launch, and which of them suit a pod."""
