"""Compiles plain documents into a Config."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from dunnage.config.checks_documents import conflicts
from dunnage.config.documents import Entry
from dunnage.config.faults import InvalidConfig
from dunnage.config.parsing import MODELS, Document, parse
from dunnage.config.schema.buffers import CapacityBuffer, PodTemplate
from dunnage.config.schema.node_class import EC2NodeClass
from dunnage.config.schema.node_overlay import NodeOverlay
from dunnage.config.schema.node_pool import NodePool
from dunnage.config.schema.settings import Settings
from dunnage.model import configuration
from dunnage.model.configuration import Config


def load_config(documents: Sequence[Mapping[str, Any]]) -> Config:
    """Returns the Config of stored documents. Raises InvalidConfig, with every fault.

    It applies only the schema. A stricter rule for new input belongs in the checks, so that what an
    earlier release stored still opens.
    """
    entries = []
    for document in documents:
        parsed = parse(MODELS[document["kind"]], document)
        entries.append(Entry(dict(document), parsed.sound, parsed.faults + parsed.unfilled))
    faults = [(index, fault) for index, entry in enumerate(entries) for fault in entry.faults]
    if faults := [*faults, *conflicts(entries)]:
        raise InvalidConfig(
            replace(fault, subject="/".join(entries[index].key)) for index, fault in faults
        )
    return compile_config([entry.sound for entry in entries if entry.sound])


def compile_config(documents: Sequence[Document]) -> Config:
    """Returns the Config of parsed documents, with each kind in order of name."""
    settings = next(
        (document.compiled() for document in documents if isinstance(document, Settings)),
        configuration.Settings(),
    )
    pools = [
        document.compiled(settings.node_cost)
        for document in documents
        if isinstance(document, NodePool)
    ]
    classes = [document.compiled() for document in documents if isinstance(document, EC2NodeClass)]
    overlays = [document.compiled() for document in documents if isinstance(document, NodeOverlay)]
    templates = {
        document.metadata.key: document.template
        for document in documents
        if isinstance(document, PodTemplate)
    }
    buffers = {
        document.metadata.key: document.compiled(templates)
        for document in documents
        if isinstance(document, CapacityBuffer)
    }
    return Config(
        pools={pool.name: pool for pool in sorted(pools, key=lambda pool: pool.name)},
        classes={
            node_class.name: node_class
            for node_class in sorted(classes, key=lambda node_class: node_class.name)
        },
        settings=settings,
        overlays={
            overlay.name: overlay for overlay in sorted(overlays, key=lambda overlay: overlay.name)
        },
        buffers=tuple(buffers[key] for key in sorted(buffers)),
    )
