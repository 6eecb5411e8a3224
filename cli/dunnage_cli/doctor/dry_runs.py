"""Has the reconciler make dry runs of each class's launches, which tests its own role."""

from collections.abc import Mapping
from functools import cached_property
from uuid import uuid4

from dunnage.aws.dry_runs import ask_for_dry_runs
from dunnage.ledger.diagnostics import Diagnostics
from dunnage.model.findings import Finding
from dunnage_cli.deployment import Deployment
from dunnage_cli.doctor.results import Result, failed, ok

_PATIENCE_SECONDS = 90  # for each further finding


class DryRuns:
    """One round of dry runs, which is asked for when the first result is needed."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment

    def result(self, class_name: str) -> Result:
        """Checks that EC2 would accept a class's launches from the reconciler."""
        finding = self._findings.get(class_name)
        if finding is None:
            log = f"/dunnage/{self._deployment.cluster_name}/reconciler"
            return failed(
                f"the reconciler gave no answer; see the log {log}, and deploy again if the stack "
                "is older than this command"
            )
        return ok(finding.detail) if finding.has_passed else failed(finding.detail)

    @cached_property
    def _findings(self) -> Mapping[str, Finding]:
        deployment, request_id = self._deployment, f"dry-runs-{uuid4()}"
        function = deployment.outputs["ReconcilerFunction"]
        ask_for_dry_runs(deployment.outside.client("lambda"), function, request_id)
        findings: tuple[Finding, ...] = ()
        waited = 0
        while waited < _PATIENCE_SECONDS:
            deployment.clock.sleep(1)
            waited += 1
            if record := Diagnostics(deployment.table).record(request_id):
                waited = waited if record.findings == findings else 0
                findings = record.findings
                if record.is_complete:
                    break
        return {finding.subject: finding for finding in findings}
