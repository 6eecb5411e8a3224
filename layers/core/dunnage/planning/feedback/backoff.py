"""Counts a workload's failed rounds of launches, and schedules its trial nodes."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime

from dunnage.model.backoff import (
    FIRST_TRIAL_AFTER,
    FREE_ROUNDS,
    TRIAL_EVERY,
    Backoff,
    Cause,
    Diagnosis,
)
from dunnage.model.claims import Claim

# One cause usually holds up many workloads, and one trial tests it for them all.
WORKLOADS_PER_TRIAL = 5


def after_failure(
    backoff: Backoff | None,
    claim: Claim,
    diagnosis: Diagnosis,
    *,
    example: str,
    pool_digest: str,
    now: datetime,
) -> Backoff:
    """Returns a workload's back-off once this claim has failed it. A repeat changes no count.

    Claims that were made before the last failure was known belong to the round that has failed.
    """
    first = Backoff(diagnosis.cause, diagnosis.finding, diagnosis.remedy, example, failed_at=now)
    previous = backoff or first
    is_new_round = backoff is not None and claim.created_at >= backoff.failed_at
    return replace(
        first,
        rounds=previous.rounds + is_new_round,
        failed_at=now if is_new_round else previous.failed_at,
        launched_at=max(claim.created_at, previous.launched_at),
        pools={**previous.pools, claim.pool: pool_digest},
    )


def trial_times(
    backoffs: Mapping[str, Backoff], claims: Iterable[Claim], waiting: Collection[str]
) -> dict[str, datetime]:
    """Returns when each workload in `waiting` whose back-off is in force gets a trial node.

    Workloads with the same cause take turns. One with a node on its way is left out.
    """
    under_way: dict[str, datetime] = {}
    for claim in claims:
        for workload in claim.demand:
            under_way[workload] = max(claim.created_at, under_way.get(workload, claim.created_at))
    by_cause: dict[Cause, dict[str, Backoff]] = defaultdict(dict)
    for workload, backoff in sorted(backoffs.items()):
        if backoff.is_in_force and workload in waiting:
            by_cause[backoff.cause][workload] = backoff
    return {
        workload: time for group in by_cause.values() for workload, time in _turns(group, under_way)
    }


def _turns(
    group: Mapping[str, Backoff], under_way: Mapping[str, datetime]
) -> Iterator[tuple[str, datetime]]:
    interval = TRIAL_EVERY / math.ceil(len(group) / WORKLOADS_PER_TRIAL)
    last_launch = max(under_way.get(key, backoff.launched_at) for key, backoff in group.items())
    had_a_trial = any(key in under_way or group[key].rounds > FREE_ROUNDS for key in group)
    turn = max(
        last_launch + (interval if had_a_trial else min(interval, FIRST_TRIAL_AFTER)),
        *(backoff.failed_at for backoff in group.values() if backoff.rounds == FREE_ROUNDS),
        last_launch,
    )
    for workload, backoff in sorted(group.items(), key=lambda item: item[1].launched_at):
        if workload in under_way:
            continue
        yield workload, backoff.retry_at or turn
        if backoff.retry_at is None:
            turn += interval
