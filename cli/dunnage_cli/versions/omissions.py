"""Finds the safeguards that a new configuration would drop only because it does not name them."""

import sys
from collections.abc import Iterable, Iterator, Sequence

import typer

from dunnage.model.configuration import Settings
from dunnage_cli.failures import Failure
from dunnage_cli.terminal import complain
from dunnage_cli.versions.documents import Document


def omissions(before: Settings, after: Settings, documents: Iterable[Document]) -> Iterator[str]:
    """Yields a warning if shadow mode or a cap of the cluster would end by being left out.

    Settings are replaced whole, so a field that `documents` lack returns to its default.
    """
    specs = [document.get("spec") or {} for document in documents if document["kind"] == "Settings"]
    if before.shadow and not after.shadow and not any(spec.get("mode") for spec in specs):
        yield (
            "the mode goes from Shadow to Active, as the new Settings name none, and nodes will be "
            "launched and removed; write `mode: Shadow` to keep it"
        )
    if dropped := sorted(_caps(before) - _caps(after)):
        yield f"the cluster loses its cap on {', '.join(dropped)}, which the new Settings lack"


def confirm(warnings: Sequence[str], *, is_sure: bool) -> None:
    """Prints the warnings and, in a terminal, asks whether to go on. A script is never asked."""
    for warning in warnings:
        complain(warning, warning=True)
    if warnings and not is_sure and sys.stdin.isatty() and not typer.confirm("Go on?", err=True):
        raise Failure("nothing was stored")


def _caps(settings: Settings) -> set[str]:
    limits = settings.limits
    names = {*limits.amounts, *(f"nodes in {subnet}" for subnet in limits.nodes_by_subnet)}
    has_zone_cap = limits.nodes_in_every_zone is not None or limits.nodes_by_zone
    return names | {"nodes per zone"} if has_zone_cap else names
