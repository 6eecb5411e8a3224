"""Holds back the workloads whose back-off is in force, and buys their trial nodes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from dunnage.model.backoff import static_workload
from dunnage.model.situation import Situation
from dunnage.planning.provisioning.limits.rounds import CappedPacking
from dunnage.planning.provisioning.offerings.bitsets import Bits
from dunnage.planning.provisioning.packing.bins import Bin
from dunnage.planning.provisioning.pod_groups import PodBatch


class Trials:
    """The trial nodes of one plan: at most one for each backed-off workload whose trial is due."""

    def __init__(self, situation: Situation, *, may_launch: bool) -> None:
        self._supply, self._now = situation.supply, situation.now
        self._may_launch = may_launch
        self._is_bought: dict[str, bool] = {}  # for each workload whose trial was attempted

    def holds_back(self, static_pool: str) -> bool:
        """Returns whether the back-off for a static pool's replicas is in force."""
        backoff = self._supply.backoffs.get(static_workload(static_pool))
        return backoff is not None and backoff.is_in_force

    def buy(
        self, packing: CappedPacking, batches: Iterable[PodBatch], replicas: Mapping[str, Bits]
    ) -> None:
        """Adds the trials that are due to a packing that has served everyone else.

        `batches` are the backed-off pods. `replicas` has the offerings of each backed-off static
        pool that lacks a node.
        """
        for pool, offerings in replicas.items():
            if self._is_due(workload := static_workload(pool)):
                self._is_bought[workload] = packing.add_replica(offerings)
        by_workload = defaultdict(list)
        for batch in batches:
            packing.remaining[batch] = len(batch.pods)
            by_workload[batch.group.treatment.workload].append(batch)
        for workload, own_batches in by_workload.items():
            if self._is_due(workload):
                self._is_bought[workload] = _buy_one_node(packing, own_batches)

    def message(self, workload: str) -> str | None:
        """Returns why a workload gets no more nodes, what to change, and when its next trial is.

        Returns None if its trial is due and something else, such as a cap, has stopped that.
        """
        if self._is_bought.get(workload) is False:
            return None
        trial_at = self._supply.trials.get(workload)
        if trial_at is None or workload in self._is_bought:
            trial = "one trial node is under way"
        elif trial_at <= self._now:
            trial = "a trial node is due"
        else:
            trial = f"the next trial node is at {trial_at:%H:%M} UTC"
        diagnosis = self._supply.backoffs[workload].diagnosis
        return f"launches are backing off after repeated failures: {diagnosis}; {trial}"

    def _is_due(self, workload: str) -> bool:
        trial_at = self._supply.trials.get(workload)
        return self._may_launch and trial_at is not None and trial_at <= self._now


def _buy_one_node(packing: CappedPacking, batches: Sequence[PodBatch]) -> bool:
    """Buys one node for a workload's batches, and returns whether it could.

    Batches are tried in order, since topology rules let the pods of the first go first.
    """
    for avoid_suspects in packing.attempts:
        for batch in batches:
            for bin_ in _candidate_bins(packing, batch, avoid_suspects):
                if packing.admit(bin_):
                    assert bin_.grant is not None
                    # A bin that was seeded with one pod has yet to reach its size.
                    is_seed = bool(batch.group.constraints.hostname_affinities)
                    within = -1 if is_seed else 1 << bin_.grant.offering
                    packing.grow(len(packing.bins) - 1, batches, within)
                    return True
    return False


def _candidate_bins(packing: CappedPacking, batch: PodBatch, avoid_suspects: bool) -> Iterator[Bin]:
    """Yields the fullest node of an ordinary plan, then the least that a cap might allow."""
    if batch.group.constraints.hostname_affinities and (seed := packing.seed(batch, [])):
        yield seed
    if offerings := packing.offerings_for([batch], avoid_suspects):
        bins = packing.pack_uncapped(offerings, simulate=False)
        yield from sorted(bins, key=lambda bin_: -bin_.pods)[:1]
        yield packing.bin_with_one(batch, offerings[batch])
