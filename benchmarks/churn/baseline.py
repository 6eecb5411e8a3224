"""First-fit in the planner's place, so that both sides have the same controllers and delays."""

from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

from benchmarks.first_fit.index import PoolIndex
from benchmarks.first_fit.scheduler import first_fit
from dunnage.model.plan import Plan
from dunnage.model.pools import Pool
from dunnage.model.situation import Situation


class _FirstFit:
    """A first-fit provisioner. It has no what-if, which removing empty nodes does not need."""

    def __init__(self, situation: Situation) -> None:
        self._situation = situation

    def plan(self) -> Plan:
        return first_fit(self._situation) if self._situation.cluster.pending else Plan()


@contextmanager
def first_fit_planning() -> Iterator[None]:
    """Makes the controllers plan with first-fit while the context is open."""
    indexes: dict[str, tuple[object, PoolIndex]] = {}

    def index(situation: Situation, pool: Pool) -> PoolIndex:
        """Returns a pool's index, which is slow to build and is kept until real memory is seen."""
        seen = {build for build in situation.supply.observed if not build.disk_gib}
        if pool.name not in indexes or indexes[pool.name][0] != seen:
            indexes[pool.name] = seen, PoolIndex(situation, pool)
        return indexes[pool.name][1]

    with (
        patch("dunnage.controllers.launch.rounds.Provisioner", _FirstFit),
        patch("benchmarks.first_fit.scheduler.PoolIndex", index),
    ):
        yield
