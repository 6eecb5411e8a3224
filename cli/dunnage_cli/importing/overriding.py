"""Lets a user's own Settings stand in one input beside those that `dunnage import` wrote."""

from collections.abc import Sequence
from dataclasses import replace

from dunnage.config.parsing import dig
from dunnage_cli.inputs.files import Found

IMPORTED = "dunnage/imported"


def with_overridden_settings(objects: Sequence[Found]) -> Sequence[Found]:
    """Returns the objects with imported Settings merged into the user's own, whose fields win."""
    settings = [found for found in objects if found.document["kind"] == "Settings"]
    if len(settings) != 2:
        return objects
    own, imported = sorted(settings, key=_is_imported)
    specs = [found.document.get("spec") or {} for found in (imported, own)]
    are_mappings = all(isinstance(spec, dict) for spec in specs)
    if _is_imported(own) or not _is_imported(imported) or not are_mappings:
        return objects
    merged = replace(own, document={**own.document, "spec": specs[0] | specs[1]})
    return [merged if found is own else found for found in objects if found is not imported]


def _is_imported(found: Found) -> bool:
    return dig(found.document, "metadata", "annotations", IMPORTED) is not None
