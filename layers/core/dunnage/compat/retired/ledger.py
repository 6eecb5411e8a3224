"""The command line's released entry to the audit."""

from dunnage.controllers.audit import Audit, Finding
from dunnage.controllers.runtime import Runtime


def audit(runtime: Runtime) -> list[Finding]:
    """Returns the findings of one reading, in the order of repair."""
    return Audit(runtime.table, runtime.instances, runtime.catalog, runtime.clock.now()).findings()
