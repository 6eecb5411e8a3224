"""Follows the use of the commitments while a plan adds nodes and takes others away."""

from collections import Counter
from collections.abc import Iterable
from copy import copy

from dunnage.model.bill import Bill, BilledNode, billed_claim, billed_launch, hourly_bill
from dunnage.model.claims import ARRIVING, Claim, State
from dunnage.model.plan import Launch
from dunnage.model.situation import Situation


class RunningBill:
    """The nodes that can use a commitment: at first, those that are ready or on their way.

    A node that is leaving is not among them, so its replacement can take over its share.
    """

    def __init__(self, situation: Situation) -> None:
        self._config, self._catalog = situation.config, situation.catalog
        self.nodes: Counter[BilledNode] = Counter()
        self._bill: Bill | None = None
        self._change(situation.claims, (), sign=1)

    def after(self, ended: Iterable[Claim] = (), launches: Iterable[Launch] = ()) -> "RunningBill":
        """Returns a copy without the nodes of these claims, and with those of these launches."""
        changed = copy(self)
        changed.nodes = self.nodes.copy()
        changed._change(ended, launches, sign=-1)
        return changed

    def add(self, node: BilledNode, count: int = 1) -> None:
        """Adds so many such nodes, or with a negative count takes them away."""
        if node.commitments:
            self.nodes[node._replace(other_cost=0.0)] += count
            self._bill = None

    @property
    def unspent(self) -> frozenset[str]:
        """The names of the commitments of which some is unused."""
        return frozenset(use.commitment.name for use in self._current.uses if use.left)

    @property
    def discount(self) -> float:
        """The dollars an hour that the commitments take off. Unused ones make it negative."""
        prices = sum(sorted(node.price * count for node, count in self.nodes.items()))
        return prices - self._current.hourly_cost

    def discount_on(self, node: BilledNode) -> float:
        """Returns how much of one more node's price the commitments would pay."""
        with_node = self.after()
        with_node.add(node)
        return with_node.discount - self.discount

    @property
    def _current(self) -> Bill:
        if self._bill is None:
            self._bill = hourly_bill(self._config, self._catalog, +self.nodes)
        return self._bill

    def _change(self, claims: Iterable[Claim], launches: Iterable[Launch], sign: int) -> None:
        """Adds the launches, and adds or takes away the claims that are ready or on their way."""
        if not self._config.settings.commitments:
            return
        for claim in claims:
            if claim.state is State.READY or claim.state in ARRIVING:
                self.add(billed_claim(self._config, self._catalog, claim), sign)
        for launch in launches:
            self.add(billed_launch(self._config, self._catalog, launch))
