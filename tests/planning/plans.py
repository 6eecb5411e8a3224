"""Provides ways to make a plan and to look at it."""

from collections import Counter

from dunnage.model.supply import Supply
from dunnage.planning.provisioning import Provisioner
from tests.builders import class_supply, situation


def planned(pods=(), **fields):
    """Returns the plan for these pods, and checks that each pending one is in it exactly once."""
    plan = Provisioner(situation(pods, **fields)).plan()
    accounted = [pod for launch in plan.launches for pod in launch.pods]
    accounted += [entry.pod for entry in plan.placed + plan.unplaced]
    pending = sorted(pod.key for pod in pods if pod.pending)
    assert sorted(pod.key for pod in accounted if pod.pending) == pending
    return plan


def types(plan):
    return sorted(launch.planned.instance_type.name for launch in plan.launches)


def pods_by(plan, label, app=None):
    """Counts the pods that are launched for, under each value of a node label."""
    return Counter(
        launch.node.labels.get(label)
        for launch in plan.launches
        for pod in launch.pods
        if app in (None, pod.labels.get("app"))
    )


def apps(launch):
    return {pod.labels["app"] for pod in launch.pods}


def reasons(plan):
    return Counter(unplaced.reason for unplaced in plan.unplaced)


def supply(**fields):
    """Returns the default class's supply, with the given feedback."""
    return Supply(**{"classes": {"default": class_supply()}} | fields)
