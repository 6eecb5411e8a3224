"""Reports how much of each commitment the nodes use, and what they cost with their discounts."""

from collections.abc import Iterable, Iterator
from typing import Literal, TypedDict

from dunnage.model.bill import CommitmentUse, billed_claim, hourly_bill
from dunnage.model.catalog import Catalog
from dunnage.model.claims import Claim
from dunnage.model.configuration import Config
from dunnage_cli.narrow_table import Row, narrow_table
from dunnage_cli.terminal import Cell, counted, plain


class CommitmentReport(TypedDict):
    """The use of one Savings Plan, or of some Reserved Instances."""

    name: str
    kind: Literal["hourly", "count"]
    committed: float  # dollars an hour or nodes, as `kind` says
    used: float  # in the same unit
    hourlyCost: float  # with the part that is unused
    unusedHourlyCost: float


def bill_report(
    config: Config, catalog: Catalog | None, claims: Iterable[Claim]
) -> tuple[float | None, list[CommitmentReport]]:
    """Returns the hourly bill of the claims that have an instance, and each commitment's use.

    The bill is None if it is simply the cost at list prices, or if there is no catalog yet.
    """
    if catalog is None or not config.has_own_prices:
        return None, []
    nodes = (billed_claim(config, catalog, claim) for claim in claims if claim.instance_id)
    bill = hourly_bill(config, catalog, nodes)
    return round(bill.hourly_cost, 6), [_use_report(use) for use in bill.uses]


def _use_report(use: CommitmentUse) -> CommitmentReport:
    return CommitmentReport(
        name=use.commitment.name,
        kind="hourly" if use.commitment.count is None else "count",
        committed=use.commitment.size,
        used=round(use.used, 6),
        hourlyCost=round(use.hourly_cost, 6),
        unusedHourlyCost=round(use.unused_cost, 6),
    )


def commitment_lines(commitments: list[CommitmentReport]) -> Iterator[Cell]:
    """Yields a table of the commitments, if there are any."""
    if commitments:
        yield ""
        headings = ["COMMITMENT", ">USED", ">OF", ">SHARE", ">UNUSED $/HOUR"]
        yield from narrow_table(headings, [Row(_cells(report)) for report in commitments])


def _cells(report: CommitmentReport) -> list[Cell]:
    used, size = report["used"], report["committed"]
    amounts = [f"${used:.3f}", f"${size:.3f}"]
    if report["kind"] == "count":
        amounts = [f"{used:g}", counted(int(size), "node")]
    return [
        plain(report["name"], "yellow" if report["unusedHourlyCost"] else ""),
        *amounts,
        f"{used / size:.0%}" if size else "-",
        f"{report['unusedHourlyCost']:.3f}",
    ]
