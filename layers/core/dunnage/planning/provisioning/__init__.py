"""Decides which nodes to launch. docs/scheduling.md has the rules, docs/optimiser.md the method."""

from dunnage.planning.provisioning.existing.daemons import crowded_out_daemons
from dunnage.planning.provisioning.offerings.min_values import meets_min_values
from dunnage.planning.provisioning.provisioner import Provisioner

__all__ = ["Provisioner", "crowded_out_daemons", "meets_min_values"]
