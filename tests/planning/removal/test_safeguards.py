"""Protections that a plan of removals keeps, even for a node that is due to go."""

from datetime import timedelta

import pytest

from dunnage.model.claims import Reason
from dunnage.planning.planner import plan
from tests.planning.removal.clusters import draining, full_node, pod_budget, pool, removed, running

DRIFTED = {"pool_digest": "earlier"}


@pytest.mark.parametrize(("protected", "going"), [(False, {"a": Reason.DRIFTED}), (True, {})])
def test_a_grace_period_does_not_let_drift_take_an_annotated_node(protected, going):
    pools = [pool(termination_grace=timedelta(hours=1))]
    situation = running(full_node("a", claim=DRIFTED, protected=protected), pools=pools)
    assert removed(plan(situation)) == going


@pytest.mark.parametrize(("allowed", "going"), [(3, {}), (4, {"b": Reason.DRIFTED})])
def test_evictions_that_a_drain_under_way_needs_are_not_promised_to_another(allowed, going):
    nodes = full_node("a", claim=draining()), full_node("b", claim=DRIFTED)  # three pods each
    assert removed(plan(running(*nodes, budgets=(pod_budget(allowed),)))) == going
