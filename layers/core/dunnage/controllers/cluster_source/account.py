"""Checks documents as `dunnage apply` does, with no more than the reconciler's own rights."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from dunnage.aws.discovery import Discovery
from dunnage.aws.errors import AwsError
from dunnage.config.documents import Entry
from dunnage.config.faults import Fault
from dunnage.config.loader import compile_config
from dunnage.controllers.cluster_source.acceptance import Faults, Key
from dunnage.controllers.config_checks import faults_between, faults_of
from dunnage.controllers.runtime import Runtime
from dunnage.model.node_classes import NodeClass


class AccountCheck:
    """The checks of a configuration against the catalog, EC2 and the roles that may be passed.

    No function may read IAM. `roles` has the instance profiles of each role that the stack may
    pass, the best first, as `dunnage apply` found them when it stored the Settings.
    """

    def __init__(self, runtime: Runtime, roles: Mapping[str, Sequence[str]]) -> None:
        self._runtime, self._roles = runtime, roles
        ec2, ssm = runtime.client("ec2"), runtime.client("ssm")
        self._discovery = Discovery(ec2, ssm, runtime.cluster, runtime.clock.now())

    def __call__(self, entries: Sequence[Entry]) -> Faults:
        """Returns the errors and warnings of each document."""
        runtime, faults = self._runtime, defaultdict[Key, list[Fault]](list)
        config = compile_config([entry.sound for entry in entries if entry.sound])
        self._discovery.look_up(config.classes.values(), runtime.workers, runtime.check_time)
        supply = {}
        for name, node_class in config.classes.items():
            if self.profile_of(node_class) is None:
                faults["EC2NodeClass", name].append(self._not_passable(node_class))
            try:
                supply[name] = self._discovery.supply(node_class)
            except AwsError as error:
                faults["EC2NodeClass", name].append(Fault(error.message, ("spec",)))
        for index, fault in faults_between(entries):
            faults[entries[index].key].append(fault)
        for entry in entries:
            runtime.check_time()
            faults[entry.key] += faults_of(entry, config, runtime.catalog, supply)
        return dict(faults)

    def profile_of(self, node_class: NodeClass) -> str | None:
        """Returns the instance profile that a class launches with, or None if none may be used."""
        if profile := node_class.instance_profile:
            is_passable = any(profile.rpartition("/")[2] in own for own in self._roles.values())
            return profile if is_passable else None
        return next(iter(self._roles.get(str(node_class.role).rpartition("/")[2], ())), None)

    def _not_passable(self, node_class: NodeClass) -> Fault:
        if node_class.instance_profile:
            field, known = "instanceProfile", {p for own in self._roles.values() for p in own}
        else:
            field, known = "role", {role for role, own in self._roles.items() if own}
        cause = (
            f"{node_class.instance_profile or node_class.role} is not among those that nodes may"
            f" have ({', '.join(sorted(known)) or 'none'}); the role must be in an instance profile"
            " and in the stack's ExtraNodeRoleArns, and then `dunnage apply` the Settings again"
        )
        return Fault(cause, ("spec", field))
