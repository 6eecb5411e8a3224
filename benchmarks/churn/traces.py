"""When each pod arrives, and how long it must run."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice
from random import Random

from benchmarks import workloads
from dunnage.kube.transport import Json

HOUR = 3600


@dataclass(frozen=True, slots=True)
class Task:
    """One pod of a trace. An evicted Job starts again; a service is deleted on time."""

    pod: Json
    arrives: float
    lasts: float
    is_service: bool = False
    is_protected: bool = False


@dataclass(frozen=True, slots=True)
class Trace:
    """The pods that arrive over some hours."""

    hours: int
    tasks: tuple[Task, ...]


def openb(seed: int) -> Trace:
    """Returns the 48 hours of Alibaba's trace in which most pods were created, for any seed.

    A pod that runs past either end of them is a service, and any other a Job.
    """
    rows, length = workloads.openb_rows(), 48 * HOUR
    times = sorted(int(row["creation_time"]) for row in rows)
    start = max(times, key=lambda at: bisect_left(times, at + length) - bisect_left(times, at))
    tasks = []
    for row in rows:
        created, deleted = (int(row[key]) - start for key in ("creation_time", "deletion_time"))
        if created < length and deleted >= 0:
            arrives, leaves = max(0, created), min(length, deleted)
            is_service = (arrives, leaves) != (created, deleted)
            pod = workloads.openb_pod(row["name"], row)
            tasks.append(Task(pod, arrives, max(1, leaves - arrives), is_service))
    return Trace(48, tuple(tasks))


def ci(seed: int) -> Trace:
    """Returns a day of pipelines of 4 to 64 jobs: one an hour at night, seven in the afternoon.

    A pipeline's jobs arrive within five seconds. Half of all jobs take under eight minutes.
    """
    random = Random(f"ci day {seed}")
    pods, tasks, at = workloads.ci(random), [], 0.0
    while (at := at + random.expovariate(7 / HOUR)) < 24 * HOUR:
        per_hour = 4 + 3 * math.cos(2 * math.pi * (at / HOUR - 14) / 24)
        if random.random() < per_hour / 7:
            for pod in islice(pods, random.choices([4, 8, 16, 32, 64], [4, 4, 3, 2, 1])[0]):
                lasts = min(HOUR, random.lognormvariate(math.log(8 * 60), 0.7))
                tasks.append(Task(pod, at + random.uniform(0, 5), lasts))
    return Trace(24, tuple(tasks))


def ci_protected(seed: int) -> Trace:
    """Returns the day of `ci`, with every job annotated so that it is never evicted."""
    day = ci(seed)
    return Trace(day.hours, tuple(replace(task, is_protected=True) for task in day.tasks))


def shortened(trace: Trace, hours: int) -> Trace:
    """Returns the first hours of a trace, with the tasks that outlast them cut short."""
    end = hours * HOUR
    tasks = (task for task in trace.tasks if task.arrives < end)
    cut = (replace(task, lasts=min(task.lasts, end - task.arrives)) for task in tasks)
    return trace if hours >= trace.hours else Trace(hours, tuple(cut))


TRACES: dict[str, Callable[[int], Trace]] = {"openb": openb, "ci": ci, "ci-protected": ci_protected}
