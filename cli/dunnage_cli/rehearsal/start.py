"""Deploys the simulated stack that a sandbox starts with."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta

from dunnage.config.loader import load_config
from dunnage.model.configuration import Config
from dunnage.model.labels import ARCH, CAPACITY_TYPE, INSTANCE_PREFIX, ON_DEMAND
from dunnage_cli.failures import BAD_INPUT, Failure, warn
from dunnage_cli.inputs.files import Found, read_objects, read_text
from dunnage_cli.inputs.validation import validated
from dunnage_cli.rehearsal.rehearsal import Rehearsal
from dunnage_sandbox import manifests
from dunnage_sandbox.account.account import Account
from dunnage_sandbox.delays import Delays
from dunnage_sandbox.demo.own_objects import catalog_document
from dunnage_sandbox.timeline import START, Timeline
from dunnage_sandbox.world import World

_ORDINARY = {
    ARCH: ["amd64"],
    CAPACITY_TYPE: [ON_DEMAND],
    f"{INSTANCE_PREFIX}category": ["c", "m", "r"],
}
_BUILT_IN = (
    manifests.node_class(),
    manifests.node_pool(allowed=_ORDINARY, disruption={"consolidateAfter": "1m"}),
)
_FIRST_PASS_SECONDS = 10


def deployed(paths: Sequence[str], values: Sequence[str] | None, catalog: str | None) -> Rehearsal:
    """Returns a stack that has the files' configuration, on a cluster that has their workloads."""
    sources, faults = read_objects(paths)
    if not any(source.document["kind"] in ("NodePool", "EC2NodeClass") for source in sources):
        if paths and not sources:
            validated(sources, faults=faults)
        sources += (Found(document, "the sandbox") for document in _BUILT_IN)
    inputs = validated(sources, values, catalog, faults=faults)
    if not inputs.config.pools:
        raise Failure("the input has no NodePool", BAD_INPUT)
    document = json.loads(read_text(catalog)) if catalog else catalog_document(inputs.catalog)
    clock = Timeline(_morning_after(inputs.catalog.priced_at) if catalog else START)
    rehearsal = Rehearsal(World(clock, Account(clock, document), delays=Delays()))
    rehearsal.selected.provide(load_config(inputs.documents))
    rehearsal.world.configure(inputs.documents)
    for warning in (*inputs.warnings, *_differences(inputs.config)):
        warn(str(warning))
    rehearsal.apply(sources, len(inputs.cluster.pods))
    rehearsal.world.run(_FIRST_PASS_SECONDS)
    return rehearsal


def _morning_after(priced_at: str) -> datetime:
    """Returns a start for the clock that is later than a catalog's prices."""
    with suppress(ValueError, OverflowError):
        days = (date.fromisoformat(priced_at[:10]) - START.date()).days + 1
        return START + timedelta(days=max(0, days))
    return START


def _differences(config: Config) -> Iterator[str]:
    if config.settings.shadow:
        yield "the mode is Shadow, so nothing is launched until you apply mode Active"
    for name, node_class in config.classes.items():
        if node_class.reservation_terms:
            yield f"class {name} finds no capacity reservations in the sandbox"
