"""Merges the `dunnage/spec` annotation into an object's spec.

Karpenter's CRDs drop the fields that they do not know, but they keep any annotation.
"""

from collections import Counter
from typing import Any

SPEC_ANNOTATION = "dunnage/spec"
MAX_ANNOTATION_KIB = 32
_MAX_DEPTH = 16


def with_annotation(spec: Any, text: Any) -> Any:
    """Returns the spec with the annotation's fields. Raises ValueError if that cannot be read.

    Mappings are merged key by key. Any other value, a list too, replaces the spec's own.
    """
    if not isinstance(text, str):
        raise ValueError("must be text: put a | after the colon, and the fields on the next lines")
    if len(text) > MAX_ANNOTATION_KIB * 1024:
        raise ValueError(f"is larger than {MAX_ANNOTATION_KIB} KiB")
    fields = _read(text) or {}
    if not isinstance(fields, dict):
        raise ValueError("must hold fields of the spec, such as `limits: {hourlyCost: 10}`")
    return _merged(spec, fields)


def _read(text: str) -> Any:
    """Returns YAML or JSON with every scalar as text, which the schema takes for any field."""
    import yaml  # Most passes read no annotation, and the import would lengthen every cold start.

    class Loader(yaml.BaseLoader):
        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
            keys = Counter(str(key.value) for key, _ in node.value)
            if repeated := [key for key, count in keys.items() if count > 1]:
                raise ValueError(f"has the key {repeated[0][:100]} twice")
            return super().construct_mapping(node, deep)

    depth = 0
    try:
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if isinstance(event, yaml.AliasEvent):
                raise ValueError("may not use YAML aliases")
            if depth > _MAX_DEPTH:
                raise ValueError(f"is nested more than {_MAX_DEPTH} deep")
        return yaml.load(text, Loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f" in its line {mark.line + 1}" if mark else ""
        raise ValueError(f"is not YAML{where}: {getattr(error, 'problem', error)}") from None


def _merged(spec: Any, fields: Any) -> Any:
    if not (isinstance(spec, dict) and isinstance(fields, dict)):
        return fields
    return spec | {name: _merged(spec.get(name), value) for name, value in fields.items()}
