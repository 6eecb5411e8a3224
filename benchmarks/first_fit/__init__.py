"""The baseline: a model of Karpenter's provisioning pass, without its later consolidation."""
