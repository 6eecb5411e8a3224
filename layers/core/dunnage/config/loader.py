"""Compiles plain documents into a Config."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from dunnage.config.checks_documents import conflicts
from dunnage.config.documents import Entry
from dunnage.config.faults import InvalidConfig
from dunnage.config.parsing import MODELS, Document, parse
from dunnage.config.schema.node_class import EC2NodeClass
from dunnage.config.schema.node_pool import NodePool
from dunnage.config.schema.settings import Settings
from dunnage.model import configuration
from dunnage.model.configuration import Config


def load_config(documents: Sequence[Mapping[str, Any]]) -> Config:
    """Raises InvalidConfig, with every fault."""
    entries = []
    for document in documents:
        parsed = parse(MODELS[document["kind"]], document)
        entries.append(Entry(dict(document), parsed.sound, parsed.faults + parsed.unfilled))
    faults = [(index, fault) for index, entry in enumerate(entries) for fault in entry.faults]
    if faults := [*faults, *conflicts(entries)]:
        raise InvalidConfig(replace(f, subject="/".join(entries[i].key)) for i, f in faults)
    return compile_config([entry.sound for entry in entries if entry.sound])


def compile_config(documents: Sequence[Document]) -> Config:
    settings = next(
        (d.compiled() for d in documents if isinstance(d, Settings)), configuration.Settings()
    )
    pools = [d.compiled(settings.node_cost) for d in documents if isinstance(d, NodePool)]
    classes = [d.compiled() for d in documents if isinstance(d, EC2NodeClass)]
    return Config(
        pools={pool.name: pool for pool in sorted(pools, key=lambda pool: pool.name)},
        classes={each.name: each for each in sorted(classes, key=lambda each: each.name)},
        settings=settings,
    )
