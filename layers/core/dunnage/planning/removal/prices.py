"""Says how far commitments and overlays move the costs of a removal from their list prices."""

from collections.abc import Sequence

from dunnage.model.bill import billed_claim, billed_launch
from dunnage.model.claims import Claim
from dunnage.model.plan import Launch, Option
from dunnage.model.running_bill import RunningBill
from dunnage.model.situation import Situation


def overlay_on_claim(situation: Situation, claim: Claim) -> float:
    """Returns the dollars an hour that overlays add to the price of a claim's instance."""
    if not situation.config.overlays:
        return 0.0
    node = billed_claim(situation.config, situation.catalog, claim)
    return node.price - node.list_price


class RemovalPrices:
    """The use of the commitments once the launches and removals planned so far have happened."""

    def __init__(self, situation: Situation, launches: Sequence[Launch]) -> None:
        self._config, self._catalog = situation.config, situation.catalog
        self._bill = RunningBill(situation).after(launches=launches)

    def accept(self, ended: Sequence[Claim], launches: Sequence[Launch]) -> None:
        self._bill = self._bill.after(ended, launches)

    def discount_gain(self, ended: Sequence[Claim], launches: Sequence[Launch] = ()) -> float:
        """Returns how many more dollars an hour the commitments take off after such a trade.

        It is negative if the trade leaves more of a commitment unused.
        """
        if not self._config.settings.commitments:
            return 0.0
        return self._bill.after(ended, launches).discount - self._bill.discount

    def overlay_on(self, launch: Launch) -> float:
        """Returns the dollars an hour that overlays add to the price of a launch's instance."""
        if not self._config.overlays:
            return 0.0
        node = billed_launch(self._config, self._catalog, launch)
        return node.price - node.list_price

    def hidden_premium(self, ended: Sequence[Claim], launch: Launch, option: Option) -> float:
        """Returns the most that an option may cost over the planned one, beyond list prices.

        An option that cannot use a commitment which the planned one could is paid for in full.
        """
        if not self._config.has_own_prices:
            return 0.0
        planned = billed_launch(self._config, self._catalog, launch)
        other = billed_launch(self._config, self._catalog, launch, option)
        relied_on = planned.commitments & self._bill.after(ended).unspent
        hidden = (other.price - planned.price) - (other.list_price - planned.list_price)
        if relied_on - other.commitments:
            return hidden + planned.coverable
        return max(hidden, 0.0) if relied_on else hidden
