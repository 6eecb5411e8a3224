"""Builds commitments, overlays and the situations that have them."""

from dataclasses import replace

from dunnage.model.bill import billed_claim, billed_launch, hourly_bill
from dunnage.model.configuration import Settings
from dunnage.model.labels import INSTANCE_PREFIX, INSTANCE_TYPE
from dunnage.model.pricing import Commitment, Overlay, PriceChange
from tests.builders import requires

FAMILY = INSTANCE_PREFIX + "family"
FUSE = "smarter-devices/fuse"


def savings_plan(family, hourly, discount=0.3, name=None):
    """With `family=None` it covers every type."""
    terms = [(FAMILY, "In", family)] if family else []
    return Commitment(name or f"{family or 'any'}-plan", requires(*terms), discount, hourly=hourly)


def reserved(kind, count, discount=0.4):
    return Commitment(kind, requires((INSTANCE_TYPE, "In", kind)), discount, count=count)


def committed(*commitments, **fields):
    return Settings(commitments=commitments, **fields)


def overlay(*terms, name="overlay", factor=None, amount=None, **fields):
    is_priced = (factor, amount) != (None, None)
    price = PriceChange(1 if factor is None else factor, amount or 0) if is_priced else None
    return Overlay(name, requires(*terms), price=price, **fields)


def overlaid(situation, *overlays):
    config = replace(situation.config, overlays={one.name: one for one in overlays})
    return replace(situation, config=config)


def bill_after(situation, plan=None):
    """Returns the bill of the situation's nodes, once the plan has been carried out."""
    config, catalog = situation.config, situation.catalog
    gone = {removal.claim for removal in plan.removals} if plan else ()
    nodes = [billed_claim(config, catalog, one) for one in situation.claims if one.id not in gone]
    nodes += [billed_launch(config, catalog, one) for one in (plan.launches if plan else ())]
    return hourly_bill(config, catalog, nodes)
