"""Adds the toleration of a hold to pods, side by side, and switches guidance off if that fails."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from http import HTTPStatus

from dunnage.controllers.guidance.eligibility import switch_off
from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.kube.actions import Actions
from dunnage.kube.transport import KubeError
from dunnage.model.clock import Clock
from dunnage.model.plan import Plan
from dunnage.model.pods import Pod
from dunnage.model.workers import CallPool

_OFF_FOR = timedelta(minutes=10)
_SLOWEST = timedelta(seconds=8)
_AT_ONCE = 32
_DRY_RUN_EVERY = timedelta(minutes=10)
_MOST_DRY_RUNS = 8
_DRY_RUN_VALUE = "000000000000-0"


def patch_pods(
    state: PassState,
    report: PassReport,
    patches: Sequence[tuple[Pod, str]],
    keep_going: Callable[[], bool] = lambda: True,
    *,
    dry_run: bool = False,
) -> list[Pod]:
    """Has each pod tolerate the hold of the claim with that short id, in order.

    Returns the pods that do so or have gone. It stops at the first failure, or when told to.
    """
    runtime, done, has_failed = state.runtime, [], False
    with CallPool[Pod, str](runtime.workers, _AT_ONCE) as pool:
        for pod, short_id in patches:
            pool.submit(
                pod, partial(_patch, runtime.actions, runtime.clock, pod, short_id, dry_run)
            )
        while pool:
            runtime.check_time()
            for pod, future in pool.finished():
                if not (failure := future.result()):
                    done.append(pod)
                elif not has_failed:
                    has_failed = True
                    why = f"adding a toleration to pod {pod.key} {failure}"
                    switch_off(state, report, pod, why, _OFF_FOR)
            if pool and (has_failed or not keep_going()):
                pool.cancel()
    return done


def passes_dry_run(state: PassState, report: PassReport, plan: Plan) -> bool:
    """Tries the patch on a pod of each namespace that a plan buys for, now and then.

    A guided plan is too tight for unguided pods, so a refusal is best met before any launch.
    """
    if state.now < report.status.guidance_tried_at + _DRY_RUN_EVERY:
        return True
    pods = (pod for launch in plan.launches for pod in launch.pods if pod.pending)
    sample = list({pod.namespace: pod for pod in pods}.values())[:_MOST_DRY_RUNS]
    patches = [(pod, _DRY_RUN_VALUE) for pod in sample]
    if len(patch_pods(state, report, patches, dry_run=True)) < len(sample):
        return False
    if sample:
        report.status = replace(report.status, guidance_tried_at=state.now)
    return True


def _patch(actions: Actions, clock: Clock, pod: Pod, short_id: str, dry_run: bool) -> str:
    """Patches one pod, twice if the server stumbles. Returns what went wrong, or ""."""
    began_at = clock.now()
    tolerate = partial(actions.tolerate_hold, pod, short_id, dry_run=dry_run)
    try:
        try:
            has_effect = tolerate()
        except KubeError as error:
            if _is_refusal(error) or clock.now() > began_at + _SLOWEST:
                raise
            has_effect = tolerate()
    except KubeError as error:
        if not _is_refusal(error):
            return f"failed: {error}"
        hint = " (is rbac.yaml applied?)" if error.status == HTTPStatus.FORBIDDEN else ""
        return f"was refused{hint}: {error}"
    if not has_effect:
        return "had no effect: a mutating webhook may remove it"
    took = clock.now() - began_at
    return f"took {took.total_seconds():.0f} s: a webhook may be slow" if took > _SLOWEST else ""


def _is_refusal(error: KubeError) -> bool:
    is_passing = error.status in (HTTPStatus.CONFLICT, HTTPStatus.TOO_MANY_REQUESTS)
    return (
        HTTPStatus.BAD_REQUEST <= error.status < HTTPStatus.INTERNAL_SERVER_ERROR and not is_passing
    )
