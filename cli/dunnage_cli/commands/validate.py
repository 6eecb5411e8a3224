"""Runs `dunnage validate`, which lists every fault in an input before anything launches."""

from collections.abc import Iterator, Sequence
from typing import Literal, TypedDict

from dunnage.config.checks_pools import allowed_types
from dunnage.config.faults import Fault, InvalidConfig
from dunnage.model import labels
from dunnage_cli.inputs.validation import Inputs, load
from dunnage_cli.options import Format
from dunnage_cli.terminal import (
    Cell,
    complain,
    counted,
    line,
    plain,
    show_json,
    show_report,
    working,
)


class FaultReport(TypedDict):
    """A fault in the input, with as much of its place as is known."""

    severity: Literal["warning", "error"]
    file: str
    line: int | None
    object: str
    field: str
    cause: str


class ValidationReport(TypedDict):
    """The verdict on an input, which is valid if all its faults are warnings."""

    valid: bool
    faults: list[FaultReport]


def run(paths: list[str], values: list[str] | None, catalog: str | None, output: Format) -> None:
    """Prints the report on the files. Raises InvalidConfig if they have an error."""
    try:
        with working("Reading"):
            inputs = load(paths, values, catalog)
    except InvalidConfig as invalid:
        if output is Format.JSON:
            show_json(_report(invalid.faults))
        raise
    for warning in inputs.warnings:
        complain(warning, warning=True)
    show_report(_report(inputs.warnings), output, lambda _: _summary(inputs))


def _report(faults: Sequence[Fault]) -> ValidationReport:
    listed: list[FaultReport] = [
        {
            "severity": "warning" if fault.warning else "error",
            "file": fault.file,
            "line": fault.line,
            "object": fault.subject,
            "field": fault.field,
            "cause": fault.cause,
        }
        for fault in faults
    ]
    return {"valid": all(fault.warning for fault in faults), "faults": listed}


def _summary(inputs: Inputs) -> Iterator[Cell]:
    config, cluster = inputs.config, inputs.cluster
    held = [counted(len(config.pools), "pool"), counted(len(config.classes), "class", "classes")]
    held += [counted(len(config.overlays), "overlay")] if config.overlays else []
    held += [counted(len(config.buffers), "buffer")] if config.buffers else []
    held += [counted(len(cluster.nodes), "node")] if cluster.nodes else []
    held += [counted(len(cluster.pods), "pod")] if cluster.pods else []
    held += [counted(len(inputs.warnings), "warning")] if inputs.warnings else []
    yield line(plain("Valid", "bold green"), f": {', '.join(held)}.")
    source = "the approximate built-in catalog" if inputs.catalog.approximate else "the catalog"
    for pool in config.pools.values():
        types = counted(len(allowed_types(pool, inputs.catalog)), "instance type")
        yield f"  pool {pool.name} allows {types} of {source}"
        allowed = pool.requirements.get(labels.CAPACITY_TYPE)
        kinds = filter(allowed.allows, (labels.RESERVED, labels.SPOT, labels.ON_DEMAND))
        yield f"    bought as {' or '.join(kinds)}"
