"""Keeps the stored peaks and troughs of workloads in step with the cluster."""

from dunnage.controllers.state import PassState
from dunnage.ledger.swings import read_levels, write_levels
from dunnage.model.cluster import Cluster
from dunnage.planning.removal.swings import observed_levels


def note_demand(state: PassState, cluster: Cluster) -> None:
    """Stores how many pods each workload has, if that has changed. It needs all the pods."""
    known = read_levels(state.runtime.table)
    if (levels := observed_levels(known, cluster, state.now)) != known:
        write_levels(state.runtime.table, levels)
