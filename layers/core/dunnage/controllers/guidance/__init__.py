"""Keeps each new node for the pods that were planned onto it, while kube-scheduler binds them."""
