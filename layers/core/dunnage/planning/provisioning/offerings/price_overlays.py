"""Applies the overlays' prices to all the instance types of a launch target at once."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from dunnage.config.type_filter import is_type_label, types_meeting
from dunnage.model.catalog import Catalog
from dunnage.model.configuration import Config
from dunnage.model.pricing import by_precedence
from dunnage.model.requirements import Requirements


def on_target(requirements: Requirements) -> Requirements:
    """Returns those of the requirements that are not about the instance type."""
    return Requirements(tuple(term for term in requirements.terms if not is_type_label(term[0])))


class PriceOverlays:
    """The overlays that set a price, each with the instance types that it matches."""

    def __init__(self, config: Config, catalog: Catalog, type_names: Sequence[str]) -> None:
        self._weakest_first = [
            (
                overlay.price,
                on_target(overlay.requirements),
                np.isin(type_names, list(types_meeting(overlay.requirements, catalog))),
            )
            for overlay in reversed(by_precedence(config.overlays.values()))
            if overlay.price
        ]

    def applied(
        self, target_labels: Mapping[str, str], list_prices: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """Returns the price of each instance type in a launch target, given its list price."""
        prices = list_prices
        for change, requirements, is_matched in self._weakest_first:
            if requirements.matches(target_labels):
                changed = np.maximum(0.0, list_prices * change.factor + change.amount)
                prices = np.where(is_matched, changed, prices)
        return prices
