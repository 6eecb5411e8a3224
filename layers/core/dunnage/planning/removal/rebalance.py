"""Keeps a node that has a rebalance recommendation from being replaced by one that gets another."""

from collections import Counter
from dataclasses import replace
from datetime import datetime, timedelta

from dunnage.model.claims import Notice
from dunnage.model.labels import SPOT
from dunnage.model.plan import Launch, Option
from dunnage.model.pods import FOREVER
from dunnage.model.situation import Situation
from dunnage.model.supply import ANY, Shortage, Stock
from dunnage.planning.removal.candidates import Candidate

# A type that is at risk in this many zones is taken to be at risk in all.
ZONES_FOR_A_TYPE = 2
# With this many offerings at risk the next is unlikely to be safe, so young nodes stay a while.
MANY_AT_RISK = 5
YOUNG_FOR = timedelta(minutes=30)


class OfferingsAtRisk:
    """The spot offerings whose nodes have a rebalance recommendation, or lately had one."""

    def __init__(self, situation: Situation) -> None:
        offerings = situation.supply.at_risk | {
            Stock(claim.instance_type, claim.zone, SPOT)
            for claim in situation.claims
            if claim.notice is Notice.REBALANCE and claim.capacity_type == SPOT
        }
        zones = Counter(offering.instance_type for offering in offerings)
        self._count = len(offerings)
        self._offerings = offerings | {
            Stock(name, ANY, SPOT) for name, count in zones.items() if count >= ZONES_FOR_A_TYPE
        }

    def covers(self, launch: Launch, option: Option) -> bool:
        """Returns whether this option of a launch is at risk."""
        return bool(self._offerings) and any(
            Stock(option.instance_type.name, zone, launch.capacity_type) in self._offerings
            for zone in (launch.zone, ANY)
        )

    def left_out_of(self, situation: Situation) -> Situation:
        """Returns the situation as it would be if EC2 had none of these offerings."""
        shortage = Shortage("RebalanceRecommendation", FOREVER)
        shortages = {
            **dict.fromkeys(sorted(self._offerings), shortage),
            **situation.supply.shortages,
        }
        return replace(situation, supply=replace(situation.supply, shortages=shortages))

    def replaceable_at(self, candidate: Candidate) -> datetime:
        """Returns when a node may first be replaced for a rebalance recommendation."""
        return candidate.launched_at + (YOUNG_FOR if self._count >= MANY_AT_RISK else timedelta(0))
