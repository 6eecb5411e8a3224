"""What one invocation's quick passes keep of each other's readings, to get to a launch sooner.

A first pass has none of it and reads everything. Nothing is kept for longer than a minute, which is
how often an idle cluster is read.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from dunnage.kube.reader import Reader
from dunnage.kube.transport import KubeError
from dunnage.ledger.ledger import Ledger
from dunnage.model.claims import State
from dunnage.model.labels import NODE_CLASS
from dunnage.model.node_classes import NodeClass
from dunnage.model.nodes import Node
from dunnage.model.pods import EPOCH
from dunnage.model.supply import ClassSupply
from dunnage.model.workers import CallPool

_KEPT_FOR = timedelta(seconds=55)
_LISTED_AGAIN_AFTER = timedelta(seconds=30)
MOST_BY_NAME = 48  # With more Nodes in flux, one list of them all is quicker.


@dataclass(frozen=True, slots=True)
class NodeListing:
    """All the Nodes as the last pass left them, and the ledger that it read beside them."""

    reader: Reader  # It remembers the sizes of their images.
    nodes: dict[str, Node]
    ledger: Ledger
    listed_at: datetime

    def in_flux(self) -> set[str]:
        """Returns the names of our Nodes that are starting or leaving, or have no row."""
        settled = {
            claim.instance_id
            for claim in self.ledger.having(State.READY)
            if not (claim.is_awaited or claim.notice)
        }
        ours = self.ledger.instance_ids
        return {
            name
            for name, node in self.nodes.items()
            if (node.hold or node.instance_id not in settled)
            and (node.instance_id in ours or NODE_CLASS in node.labels)
        }


@dataclass
class Recent:
    """The readings that the next quick pass of this invocation may build on."""

    background: CallPool[datetime, tuple[Reader, dict[str, Node]]]  # its key is when a list began
    publishing: CallPool[None, None]  # the events of earlier passes
    node_listing: NodeListing | None = None
    outdated: set[str] = field(default_factory=set)  # Nodes that the next pass must read again
    _supplies: dict[str, tuple[NodeClass, ClassSupply]] = field(default_factory=dict)
    _discovered_at: datetime = EPOCH

    @property
    def awaits_nodes(self) -> bool:
        """Whether the last quick pass left nodes on their way, which will call for more passes."""
        claims = self.node_listing.ledger.claims.values() if self.node_listing else ()
        return any(claim.is_awaited for claim in claims)

    def list_in_background(
        self, now: datetime, list_nodes: Callable[[], tuple[Reader, dict[str, Node]]]
    ) -> None:
        """Lists all Nodes beside the passes, so that none of them need wait for that.

        Passes change Nodes meanwhile, so the list only tells which ones to read again by name.
        """
        if self.background:
            self._take_in_finished_list()
        kept = self.node_listing
        age = now - kept.listed_at if kept else _KEPT_FOR
        if not self.background and _LISTED_AGAIN_AFTER <= age < _KEPT_FOR:
            self.background.submit(now, list_nodes)
            self._take_in_finished_list()

    def _take_in_finished_list(self) -> None:
        for listed_at, future in self.background.finished(0):
            try:
                reader, nodes = future.result()
            except KubeError:
                continue  # The kept Nodes expire, and the pass that then lists them reports it.
            if (kept := self.node_listing) and kept.listed_at < listed_at:
                names = nodes.keys() | kept.nodes.keys()
                self.outdated |= {name for name in names if nodes.get(name) != kept.nodes.get(name)}
                self.node_listing = replace(kept, reader=reader, listed_at=listed_at)

    def nodes_to_update(self, now: datetime) -> tuple[NodeListing, set[str]] | None:
        """Returns the kept Nodes and those of them to read again, or None if all must be listed."""
        listing = self.node_listing
        if listing is None or now >= listing.listed_at + _KEPT_FOR:
            return None
        names = listing.in_flux() | self.outdated
        return (listing, names) if len(names) <= MOST_BY_NAME else None

    def supplies(self, classes: list[NodeClass], now: datetime) -> dict[str, ClassSupply] | None:
        """Returns what was discovered for these very classes, if that is recent and complete."""
        kept = {name: supply for name, (of, supply) in self._supplies.items() if of in classes}
        is_usable = len(kept) == len(classes) and now < self._discovered_at + _KEPT_FOR
        return kept if is_usable else None

    def keep_supplies(
        self, classes: list[NodeClass], supplies: dict[str, ClassSupply], now: datetime
    ) -> None:
        """Keeps what was discovered, but for a class whose own launches use its supply up."""
        self._discovered_at = now
        self._supplies = {
            node_class.name: (node_class, supplies[node_class.name])
            for node_class in classes
            if node_class.name in supplies
            and not (node_class.reservation_terms or node_class.address_terms)
        }
