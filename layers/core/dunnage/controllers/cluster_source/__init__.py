"""Takes the configuration from the cluster's objects, under `source: Cluster`."""
