"""Reports the offerings that EC2 has lately refused, for `status` and `explain`."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import TypedDict

from dunnage.aws.fleet import Refusal, Trouble
from dunnage.model.supply import ANY, Shortage, Stock
from dunnage_cli.feedback import named
from dunnage_cli.times import clock_time

DENIAL_REMEDY = (
    "allow the launch in the IAM or service control policy that denies it, or leave what it "
    "denies out of the pool"
)
_SPOT_ROLE_REMEDY = (
    "the account lacks AWSServiceRoleForEC2Spot; deploy with CreateSpotServiceRole=true"
)


class ShortageReport(TypedDict):
    """Offerings that are not asked for until a time, because EC2 refused them."""

    of: str  # as many of type, zone, capacity type, subnet and pool as it is about
    code: str  # EC2's error code
    until: str
    remedy: str  # empty if waiting is enough


def shortage_reports(shortages: Mapping[Stock, Shortage]) -> list[ShortageReport]:
    return [
        ShortageReport(
            of=" ".join(part for part in stock if part != ANY),
            code=shortage.code,
            until=shortage.until.isoformat(),
            remedy=_remedy(shortage.code),
        )
        for stock, shortage in shortages.items()
    ]


def shortage_phrases(shortages: Iterable[ShortageReport], now: datetime) -> Iterator[str]:
    """Yields what is avoided, until when and why. Those with one code and end share a phrase."""
    groups: dict[tuple[str, str], list[ShortageReport]] = {}
    for shortage in shortages:
        groups.setdefault((shortage["code"], clock_time(shortage["until"], now)), []).append(
            shortage
        )
    for (code, until), group in groups.items():
        remedy = group[0]["remedy"] and f" ({group[0]['remedy']})"
        yield f"{named([shortage['of'] for shortage in group])} until {until}: {code}{remedy}"


def _remedy(code: str) -> str:
    refusal = Refusal(Trouble.OTHER, code, "")
    if refusal.bars_spot:
        return _SPOT_ROLE_REMEDY
    return DENIAL_REMEDY if refusal.is_denial else ""
