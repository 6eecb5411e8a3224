"""Sorts waiting pods by the node that an earlier plan gave them, and counts a claim's free seats.

A seat is a place on an awaited node for one pod of a shape that the node was bought for.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence

from dunnage.model.claims import Claim
from dunnage.model.pods import Pod
from dunnage.model.situation import Situation
from dunnage.planning.provisioning.pod_groups import PodGroup

Queues = Mapping[PodGroup, deque[Pod]]
QueuesByDigest = Mapping[str, Sequence[tuple[PodGroup, deque[Pod]]]]


def free_seats(claim: Claim, residents: Iterable[Pod]) -> Counter[str]:
    """Returns, by shape digest, how many of the pods that a node was bought for it still lacks."""
    bound = Counter(pod.shape.digest for pod in residents if not pod.belongs_to_node)
    return Counter(claim.bought_for) - bound


def seats_for_all(queues: Queues) -> Counter[str]:
    """Returns a seat for each of these pods, by shape digest."""
    return Counter(pod.shape.digest for pods in queues.values() for pod in pods)


def by_digest(queues: Queues) -> QueuesByDigest:
    """Sorts the queues by shape digest, and puts the pods that most hostname rules count first."""
    alike = defaultdict(list)
    for group in sorted(queues, key=lambda group: -len(group.constraints.hostname_groups)):
        alike[group.shape.digest].append((group, queues[group]))
    return alike


def by_destination(
    waiting: Queues, destination_of: Callable[[Pod], str | None]
) -> dict[str, Queues]:
    """Returns new queues for each destination, with the pods that have it."""
    queues: dict[str, dict[PodGroup, deque[Pod]]] = defaultdict(lambda: defaultdict(deque))
    for group, pods in waiting.items():
        for pod in pods:
            if destination := destination_of(pod):
                queues[destination][group].append(pod)
    return dict(queues)


def move_destinations(situation: Situation) -> dict[str, str]:
    """Returns, by uid, the node or the awaited claim that consolidation has chosen for a pod."""
    moves = [move for claim in situation.claims if claim.leaving for move in claim.leaving.moves]
    nodes = {claim.id: claim.node for claim in situation.claims} if moves else {}
    return {move.pod: nodes.get(move.destination) or move.destination for move in moves}
