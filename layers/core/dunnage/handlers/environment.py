"""The variables that the template gives every function."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Environment:
    cluster: str
    table: str
    region: str
    reconciler: str  # empty in the reconciler, which never invokes itself

    @classmethod
    def read(cls, env: Mapping[str, str]) -> "Environment":
        return cls(
            cluster=env["DUNNAGE_CLUSTER"],
            table=env["DUNNAGE_TABLE"],
            region=env["AWS_REGION"],
            reconciler=env.get("DUNNAGE_RECONCILER", ""),
        )
