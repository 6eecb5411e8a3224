"""Lets a few pods of high priority be planned for ahead of a burst that is still being launched."""

from collections import Counter
from dataclasses import replace

from dunnage.model.claims import ARRIVING
from dunnage.model.situation import Situation

# Planning for fewer pods than this takes too little time to be worth overtaking.
_FEWEST_OVERTAKEN = 50
_MOST_OVERTAKING = 20


def without_backlog(situation: Situation) -> Situation | None:
    """Returns the situation without the pods that can wait, or None if one plan should serve all.

    The pods that arriving nodes were bought for stay, so that their room does not seem free.
    """
    bought = Counter[str]()
    for claim in situation.claims:
        if claim.state in ARRIVING:
            bought.update(claim.bought_for)
    if not bought:
        return None
    unserved = []
    for pod in situation.cluster.pending:
        bought[pod.shape.digest] -= 1
        if bought[pod.shape.digest] < 0:
            unserved.append(pod)
    highest = max((pod.shape.priority for pod in unserved), default=0)
    backlog = {pod.key for pod in unserved if pod.shape.priority < highest}
    if len(backlog) < _FEWEST_OVERTAKEN or len(unserved) - len(backlog) > _MOST_OVERTAKING:
        return None
    pods = (pod for pod in situation.cluster.pods if not (pod.pending and pod.key in backlog))
    return replace(situation, cluster=replace(situation.cluster, pods=tuple(pods)))
