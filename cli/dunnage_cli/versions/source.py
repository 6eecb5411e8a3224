"""Holds what `apply` and `rollback` do differently under `source: Cluster`."""

from collections.abc import Iterator, Mapping, Sequence

from dunnage.aws.errors import AwsError
from dunnage.aws.profiles import instance_profiles_of
from dunnage.ledger.control import Applied
from dunnage.model.configuration import Settings
from dunnage_cli.deployment import Deployment
from dunnage_cli.failures import BAD_INPUT, Failure
from dunnage_cli.versions.documents import Change, Document, changes

Roles = Mapping[str, Sequence[str]]


def refuse_cluster_objects(
    current: Applied | None, documents: Sequence[Document], settings: Settings
) -> None:
    """Raises Failure if a version would change objects that the cluster is the source of."""
    changed = changes(current.documents if current else [], documents)
    subjects = [change.subject for change in changed if not change.subject.startswith("Settings/")]
    if settings.reads_cluster and subjects:
        more = f" and {len(subjects) - 3} more" if len(subjects) > 3 else ""
        raise Failure(
            f"this would change {', '.join(subjects[:3])}{more}, but with source: Cluster the "
            "reconciler takes those from the cluster, and would undo it. Nothing was stored. "
            "Change or revert them with kubectl or in git, and give `dunnage apply` the Settings "
            "alone, without --prune",
            BAD_INPUT,
        )


def passable_roles(deployment: Deployment, settings: Settings) -> Roles:
    """Returns the instance profiles of each role that the stack may pass, the best first.

    The reconciler may not read IAM, and needs them only to check the cluster's classes.
    """
    if not settings.reads_cluster:
        return {}
    iam, outputs = deployment.outside.client("iam"), deployment.outputs
    roles = {}
    for arn in outputs["PassableRoleArns"].split(","):
        name = arn.rpartition("/")[2]
        own = (
            outputs.get("NodeInstanceProfileName") if name == outputs.get("NodeRoleName") else None
        )
        try:
            profiles = instance_profiles_of(iam, name)
        except AwsError as error:
            if error.code != "NoSuchEntity":
                raise
            profiles = []
        roles[name] = list(dict.fromkeys([own, *profiles] if own else profiles))
    return roles


def role_changes(current: Applied | None, roles: Roles) -> Iterator[Change]:
    """Yields a change if the roles that the cluster's classes may name are not those stored."""
    before, after = (
        [f"{role}: {', '.join(profiles) or 'in no instance profile'}" for role, profiles in by_role]
        for by_role in ((current.roles if current else {}).items(), roles.items())
    )
    diff = [f"-{line}" for line in before if line not in after]
    diff += [f"+{line}" for line in after if line not in before]
    if diff:
        yield Change("Node roles", "changed", tuple(diff))
