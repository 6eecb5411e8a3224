"""Lists the offerings that the pools could launch, and finds those that suit a pod."""
