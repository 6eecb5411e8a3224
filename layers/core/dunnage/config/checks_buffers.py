"""Finds the faults that lie between buffers, their PodTemplates and the Settings."""

from collections.abc import Iterator, Sequence

from dunnage.config.documents import Entry
from dunnage.config.faults import Fault, suggestion
from dunnage.config.parsing import dig
from dunnage.config.schema.buffers import CapacityBuffer
from dunnage.config.schema.settings import Settings
from dunnage.model.buffers import MAX_BUFFERS


def buffer_faults(
    entries: Sequence[Entry], *, is_whole: bool = True
) -> Iterator[tuple[int, Fault]]:
    """Yields each fault with the index of its entry.

    Unless the input `is_whole`, no PodTemplate is called missing or unused.
    """
    keys = [entry.key for entry in entries]
    templates = [name for kind, name in keys if kind == "PodTemplate"]
    buffers = list(dict.fromkeys(name for kind, name in keys if kind == "CapacityBuffer"))
    excess = set(buffers[MAX_BUFFERS:])
    used = {
        f"{name.partition('/')[0]}/{dig(entry.document, 'spec', 'podTemplateRef', 'name')}"
        for entry, (kind, name) in zip(entries, keys, strict=True)
        if kind == "CapacityBuffer"
    }
    for index, (entry, (kind, name)) in enumerate(zip(entries, keys, strict=True)):
        document = entry.sound
        if isinstance(document, CapacityBuffer):
            if name in excess:
                yield index, Fault(f"there may be at most {MAX_BUFFERS} buffers")
            if is_whole and (wanted := document.template_key) and wanted not in templates:
                cause = f"there is no PodTemplate {wanted}{suggestion(wanted, templates)}"
                yield index, Fault(cause, ("spec", "podTemplateRef", "name"))
        elif kind == "PodTemplate" and is_whole and name not in used:
            yield index, Fault("has no effect: no CapacityBuffer names it", warning=True)
        elif isinstance(document, Settings):
            spec = document.spec
            if spec.buffer_namespaces and spec.source != "Cluster" and not entry.faults:
                cause = "has no effect without source: Cluster; every buffer that is applied counts"
                yield index, Fault(cause, ("spec", "bufferNamespaces"))
