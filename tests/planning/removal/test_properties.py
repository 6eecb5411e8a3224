"""What holds of every plan, checked by plain arithmetic."""

from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from dunnage.model.claims import Reason
from dunnage.model.pods import FOREVER
from dunnage.model.pools import Budget
from dunnage.model.resources import CPU
from dunnage.planning.planner import plan
from tests.builders import pods
from tests.planning.removal.clusters import ago, node_with, pool, running

NODES = st.fixed_dictionaries(
    {
        "kind": st.sampled_from(["c5.xlarge", "m5.xlarge", "m5.2xlarge"]),
        "pods": st.integers(0, 3),
        "cpu": st.sampled_from(["250m", "1250m"]),
        "pod": st.sampled_from([{}, {}, {}, {"protected_until": FOREVER}, {"owner_kind": ""}]),
        "claim": st.sampled_from([{}, {}, {"pool_digest": "earlier"}]),
        "created_at": st.sampled_from([ago(days=1), ago(days=31)]),
    }
)


@settings(max_examples=60)
@given(st.lists(NODES, min_size=1, max_size=7), st.integers(0, 2), st.integers(0, 4), st.booleans())
def test_a_plan_keeps_to_caps_budgets_and_protections(drawn, spare, budget, is_busy):
    nodes = [node_with(f"n{index}", **fields) for index, fields in enumerate(drawn)]
    capped = pool(nodes=len(nodes) + spare, budgets=(Budget(budget, is_percentage=False),))
    waiting = pods(9 * is_busy, "new", "1250m")
    result = plan(running(*nodes, pools=[capped], pods=waiting))

    assert len(result.removals) <= budget
    slots = Counter(launch.takes_slot_of is None for launch in result.launches)
    assert slots[True] <= spare
    assert slots[False] <= 1

    going = {removal.node: removal for removal in result.removals}
    evicted = [pod for node, _, on_node in nodes if node.name in going for pod in on_node]
    assert all(pod.owner_kind and not pod.protected_until for pod in evicted)

    bought_for = {pod.key for launch in result.launches for pod in launch.pods}
    on_existing_nodes = [pod for pod in evicted if pod.key not in bought_for] + [
        placement.pod for placement in result.placed
    ]
    free = sum(
        node.allocatable[CPU] - sum(pod.shape.requests[CPU] for pod in on_node)
        for node, _, on_node in nodes
        if node.name not in going
    )
    assert sum(pod.shape.requests[CPU] for pod in on_existing_nodes) <= free

    for names in {launch.replaces for launch in result.launches if launch.replaces}:
        if going[names[0]].reason is Reason.UNDERUTILIZED:
            new = [launch for launch in result.launches if launch.replaces == names]
            dearest = sum(max(option.hourly_cost for option in launch.options) for launch in new)
            assert dearest <= 0.9 * sum(going[name].hourly_cost for name in names) + 1e-9
