"""Reads the options of Karpenter's controller, and says what each becomes under Dunnage."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from dunnage.config.parsing import dig
from dunnage.kube.transport import Json
from dunnage_cli.importing.overriding import IMPORTED

DEPLOYMENTS = "app.kubernetes.io/name in (karpenter)"

# The options that bear on nodes, with Karpenter's defaults. No other variable is read.
_DEFAULTS = {
    "FEATURE_GATES": "",
    "AWS_FEATURE_GATES": "",
    "RESERVED_ENIS": "0",
    "PREFERENCE_POLICY": "Respect",
    "MIN_VALUES_POLICY": "Strict",
    "VM_MEMORY_OVERHEAD_PERCENT": "0.075",
    "BATCH_IDLE_DURATION": "1s",
    "BATCH_MAX_DURATION": "10s",
    "IGNORE_DRA_REQUESTS": "true",
    "ENABLE_ZONAL_SHIFT": "false",
    "SCHEDULER_CONFIG": "",
    "CLUSTER_ENDPOINT": "",
    "INTERRUPTION_QUEUE": "",
}
_BATCHING = "Dunnage plans after 1 s without a new pod, and within 2 s"
# What Dunnage does in place of each option that it lacks.
_INSTEAD = {
    "MIN_VALUES_POLICY": "Dunnage launches nothing that fails minValues, as under Strict",
    "VM_MEMORY_OVERHEAD_PERCENT": "Dunnage assumes 0.075 until it has seen a node of the type",
    "BATCH_IDLE_DURATION": _BATCHING,
    "BATCH_MAX_DURATION": _BATCHING,
    "IGNORE_DRA_REQUESTS": "Dunnage buys no node for a pod with resource claims",
    "ENABLE_ZONAL_SHIFT": "Dunnage reads no zonal shift; it avoids a zone once its nodes fail",
    "SCHEDULER_CONFIG": "Dunnage plans only for the spreads that a pod's own spec has",
    "CLUSTER_ENDPOINT": "Dunnage gives nodes the endpoint that EKS reports",
}
_FLAG = re.compile(r"--?([a-z-]+)(?:=(.*))?", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Controller:
    """The options that a Karpenter runs with, by the names of their environment variables."""

    is_found: bool = False
    options: Mapping[str, str] = field(default_factory=_DEFAULTS.copy)
    unread: tuple[str, ...] = ()  # the variables, or envFrom, whose values are in other objects

    def has_gate(self, name: str, *, by_default: bool = False) -> bool:
        """Returns whether a feature gate is on."""
        listed = f"{self.options['FEATURE_GATES']},{self.options['AWS_FEATURE_GATES']}"
        pairs = (gate.partition("=") for gate in listed.split(","))
        value = {key.strip(): value.strip().lower() for key, _, value in pairs}.get(name)
        return value in ("true", "t", "1") if value else by_default

    def ignores(self, gate: str) -> bool:
        """Returns whether a gate that is off by default is known to be off."""
        is_known = self.is_found and not {"FEATURE_GATES", "envFrom"} & set(self.unread)
        return is_known and not self.has_gate(gate)

    def settings(self) -> Json:
        """Returns the Settings under which Dunnage removes and plans as this Karpenter does."""
        spec: Json = {
            "placement": "Guided",
            "preferences": self.options["PREFERENCE_POLICY"],
            "rebalance": "Ignore",
            "repair": "Enabled" if self.has_gate("NodeRepair") else "Disabled",
            "spotToSpot": "Enabled" if self.has_gate("SpotToSpotConsolidation") else "Disabled",
        }
        if (reserved := self.options["RESERVED_ENIS"]) != "0":
            spec["reservedENIs"] = int(reserved) if reserved.isdecimal() else reserved
        metadata = {"name": "default", "annotations": {IMPORTED: "true"}}
        return {"apiVersion": "dunnage/v1", "kind": "Settings", "metadata": metadata, "spec": spec}

    def differences(self) -> Iterator[str]:
        """Yields a warning for each option that the Settings cannot carry, or that is unknown."""
        if not self.is_found:
            yield "Karpenter's Deployment was not found, so the Settings assume its defaults"
            return
        for name in self.unread:
            yield f"Karpenter's {name} is kept in another object, so the Settings assume defaults"
        for name, instead in _INSTEAD.items():
            if self.options[name] != _DEFAULTS[name]:
                yield f"Karpenter's {name} does not carry over: {instead}"
        if not self.options["INTERRUPTION_QUEUE"] and not self.unread:
            yield "Karpenter has no INTERRUPTION_QUEUE, but Dunnage drains interrupted nodes"
        if self.has_gate("NodeClassCEL"):
            yield "Karpenter's NodeClassCEL does not carry over: Dunnage evaluates no expressions"


def controller_from(deployment: Json) -> Controller:
    """Reads the options from Karpenter's Deployment. A flag wins over a variable."""
    containers = dig(deployment, "spec", "template", "spec", "containers") or [{}]
    container = next((each for each in containers if each.get("name") == "controller"), None)
    container = container or containers[0]
    options, unread = dict(_DEFAULTS), ["envFrom"] if container.get("envFrom") else []
    for variable in container.get("env") or ():
        if (name := variable["name"]) in options:
            options[name] = variable.get("value", "").strip() or _DEFAULTS[name]
            unread += [name] if "valueFrom" in variable else []
    words = [*(container.get("command") or ()), *(container.get("args") or ())]
    for word, following in zip(words, [*words[1:], ""], strict=False):
        flag = _FLAG.fullmatch(word)
        if flag and (name := flag[1].upper().replace("-", "_")) in options:
            options[name] = following if flag[2] is None else flag[2]
    return Controller(True, options, tuple(unread))
