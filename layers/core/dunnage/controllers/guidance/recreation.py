"""Notices an operator that deletes a pod and makes it anew because the pod has been patched.

One patched pod of each workload is remembered for a moment. If it has gone by the time that a newer
one needs a patch, and that one then goes too, it is no coincidence.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial

from dunnage.controllers.guidance.eligibility import switch_off
from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.ledger.status import PatchedPod
from dunnage.model.backoff import workload_of
from dunnage.model.pods import Pod
from dunnage.model.workers import run_all

# Any longer, and a short job could have run to its end and been deleted.
_REMEMBERED_FOR = timedelta(seconds=30)
_MOST_REMEMBERED = 20
_OFF_FOR = timedelta(hours=1)


def look_for_recreated_pods(state: PassState, report: PassReport, unpatched: Sequence[Pod]) -> None:
    """Switches guidance off if these pods replace patched ones for the second time running."""
    remembered = {
        workload: patched
        for workload, patched in report.status.patched_pods.items()
        if state.now < patched.at + _REMEMBERED_FOR
    }
    successors = {
        workload: pod
        for pod in (unpatched if remembered else ())
        if (patched := remembered.get(workload := workload_of(pod)))
        and pod.created_at >= patched.at.replace(microsecond=0)
    }
    runtime = state.runtime
    lookups = [
        partial(runtime.actions.is_known_gone, replace(pod, name=patched.name, uid=patched.uid))
        for workload, pod in successors.items()
        for patched in [remembered[workload]]
    ]
    answers = run_all(runtime.workers, lookups, check=runtime.check_time)
    for (workload, pod), is_gone in zip(successors.items(), answers, strict=True):
        if not is_gone.result():
            continue
        if remembered[workload].is_a_replacement:
            why = f"pods such as {pod.key} are deleted and made anew when they are patched"
            switch_off(state, report, pod, why, _OFF_FOR)
            break
        remembered[workload] = PatchedPod(pod.name, pod.uid, state.now, is_a_replacement=True)
    report.status = replace(report.status, patched_pods=remembered)


def remember_patched_pods(state: PassState, report: PassReport, pods: Iterable[Pod]) -> None:
    """Remembers a pod of each workload that has none yet. Call it before they are patched."""
    remembered = dict(report.status.patched_pods)
    for pod in pods:
        if len(remembered) >= _MOST_REMEMBERED:
            break
        remembered.setdefault(workload_of(pod), PatchedPod(pod.name, pod.uid, state.now))
    report.status = replace(report.status, patched_pods=remembered)
