"""Steers packing and admission so that the commitments are used up first, and no further."""

from collections.abc import Mapping

from dunnage.model.running_bill import RunningBill
from dunnage.planning.provisioning.limits.commitment_programme import TOKEN_SHARE, best_patterns
from dunnage.planning.provisioning.offerings.bitsets import Bits, union
from dunnage.planning.provisioning.offerings.index import OfferingIndex
from dunnage.planning.provisioning.packing.assignment import Surcharge, assign_pods, cost_of
from dunnage.planning.provisioning.packing.bins import Bin
from dunnage.planning.provisioning.packing.problem import Problem
from dunnage.planning.provisioning.packing.search import (
    MIN_PODS_TO_SIMULATE,
    Packing,
    best_packing,
    pack,
)
from dunnage.planning.provisioning.pod_groups import PodBatch
from dunnage.planning.provisioning.vectors import STORAGE_AXIS


def no_surcharge(offering: int) -> float:
    """Returns the price of an offering's use of the caps when they have room to spare."""
    return 0.0


class CommitmentChoice:
    """Decides which of one plan's new nodes are bought under a commitment.

    While no commitment has anything left, every choice is the one that prices alone would make.
    """

    def __init__(self, index: OfferingIndex, bill: RunningBill) -> None:
        self.surcharge: Surcharge = no_surcharge  # the price of an offering's use of the caps
        self._index, self._bill = index, bill
        self._unspent_at_first, self._discount_at_first = bill.unspent, bill.discount
        self._packed_for: dict[Bin, Bits] = {}  # the offerings that share the chosen commitments

    @property
    def discount(self) -> float:
        """The dollars an hour that the commitments take off the nodes that have been counted."""
        return self._bill.discount - self._discount_at_first

    def count(self, offering: int, nodes: int) -> None:
        """Counts so many nodes of an offering against the commitments. Negative takes them back."""
        if self._unspent_at_first:
            self._bill.add(self._index.billed(offering), nodes)

    def pack(
        self, counts: Mapping[PodBatch, int], offerings: Mapping[PodBatch, Bits], *, simulate: bool
    ) -> Packing:
        """Packs so many pods of each batch in `offerings`: for the commitments, then as usual."""
        # Pods that a launch has failed get nodes of their own, which `best_for` may yet cover.
        retries = {batch: counts[batch] for batch in offerings if batch.group.is_retry}
        remaining = {batch: counts[batch] for batch in offerings if batch not in retries}
        if not self._has_choice(union(offerings[batch] for batch in remaining)):
            return self._pack_as_usual(counts, offerings, simulate)
        index = self._index
        problem = Problem(
            index,
            remaining,
            offerings,
            lambda offering: index.offerings[offering].cost + self.surcharge(offering),
            apart=index.by_commitments.values(),
        )
        covered, uncovered = best_patterns(problem, self._bill)
        bins = []
        for bin_, offering in assign_pods(problem, covered, remaining, offerings):
            self._packed_for[bin_] = index.by_commitments[index.billed(offering).commitments]
            bins.append(bin_)
        rest = self._pack_as_usual(remaining, offerings, simulate)
        if not (simulate and _needs_spare_room(problem)):
            exact = [bin_ for bin_, _ in assign_pods(problem, uncovered, remaining, offerings)]
            if not any(remaining.values()) and self._cost(exact) < self._cost(rest.bins):
                rest = Packing(exact)
        bins += (*rest.bins, *self._pack_as_usual(retries, offerings, simulate).bins)
        return Packing(bins, rest.guidance_saving)

    def is_packed_for(self, bin_: Bin) -> bool:
        """Returns whether the bin was packed to use a commitment, and so must be admitted first."""
        return bin_ in self._packed_for

    def best_for(self, bin_: Bin, offerings: Bits) -> Bits:
        """Returns those of the offerings whose commitments, or lack of any, suit the bin best."""
        if chosen := offerings & self._packed_for.get(bin_, 0):
            return chosen
        if not self._bill.unspent:
            return offerings

        def added_cost(part: Bits) -> float:
            offering = self._index.cheapest(part, bin_.load[STORAGE_AXIS])
            discount = (1 - TOKEN_SHARE) * self._bill.discount_on(self._index.billed(offering))
            return bin_.cost(offering) + self.surcharge(offering) - discount

        parts = (offerings & bits for bits in self._index.by_commitments.values())
        return min(filter(None, parts), key=added_cost)

    def alternatives_to(self, offering: int) -> Bits:
        """Returns the offerings that can use every unspent commitment that this one can."""
        if not self._unspent_at_first:
            return self._index.all
        needed = self._index.billed(offering).commitments & self._unspent_at_first
        return union(bits for names, bits in self._index.by_commitments.items() if needed <= names)

    def _has_choice(self, offerings: Bits) -> bool:
        """Returns whether the cheapest of these offerings might not give the least bill."""
        if not self._bill.unspent:
            return False
        kinds = [names for names, bits in self._index.by_commitments.items() if bits & offerings]
        commitments = self._index.situation.config.settings.commitments
        by_count = {commitment.name for commitment in commitments if commitment.count}
        # Savings Plans that cover every offering leave the order of their costs as it is.
        is_uniform = len(kinds) == 1 and not (kinds[0] & by_count or self._index.in_list_order)
        return any(kinds) and not is_uniform

    def _pack_as_usual(
        self, counts: Mapping[PodBatch, int], offerings: Mapping[PodBatch, Bits], simulate: bool
    ) -> Packing:
        wanted = {batch: bits for batch, bits in offerings.items() if counts.get(batch)}
        if simulate:
            return best_packing(self._index, counts, wanted, self.surcharge)
        return Packing(pack(self._index, counts, wanted, self.surcharge, simulate=False))

    def _cost(self, bins: list[Bin]) -> float:
        return sum(cost_of(bin_, self.surcharge) for bin_ in bins)


def _needs_spare_room(problem: Problem) -> bool:
    """Returns whether the tightest packing may not be the best, once kube-scheduler has its way."""
    batches = (batch for size in problem.sizes for batch in size.batches)
    is_guided = all(batch.group.treatment.is_guided for batch in batches)
    return not is_guided and len(problem.sizes) > 1 and problem.counts.sum() >= MIN_PODS_TO_SIMULATE
