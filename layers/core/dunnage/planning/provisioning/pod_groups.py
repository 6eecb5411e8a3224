"""Sorts the pods that need a place into groups whose members are interchangeable."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter, sub

from dunnage.model.buffers import is_placeholder
from dunnage.model.pods import Pod, PodShape
from dunnage.planning.provisioning.offerings.bitsets import Bits
from dunnage.planning.provisioning.offerings.index import Images, images_of
from dunnage.planning.provisioning.topology.constraints import PodConstraints
from dunnage.planning.provisioning.topology.counts import Topology
from dunnage.planning.provisioning.topology.selectors import Matches, SelectorIndex
from dunnage.planning.provisioning.treatment import USUAL, Classifier, Treatment
from dunnage.planning.provisioning.vectors import Axes, Vector

Rank = tuple[bool, int]  # higher goes first: whether its node is being removed, then its priority


@dataclass(frozen=True, slots=True, eq=False)
class PodGroup:
    """Pods with one shape, rank and treatment, which the same selectors match."""

    shape: PodShape
    matches: Matches
    rank: Rank
    pods: Sequence[Pod]  # oldest first
    need: Vector
    images: Images
    constraints: PodConstraints
    treatment: Treatment = USUAL
    # For each volume claim that it shares, the axis on which a node's first such pod attaches it.
    shared_axes: Mapping[object, int] = field(default_factory=dict)
    own_need: Vector = field(init=False)  # `need`, without those attachments

    def __post_init__(self) -> None:
        own_need = self.need
        if self.shared_axes:
            own_need = tuple(map(sub, own_need, self.attaching(())))
        object.__setattr__(self, "own_need", own_need)

    def attaching(self, attached: Container[object]) -> Vector:
        """Returns what its shared claims take on a node that has these claims attached already."""
        new = Counter(axis for claim, axis in self.shared_axes.items() if claim not in attached)
        return tuple(float(new[axis]) for axis in range(len(self.need)))

    @property
    def is_retry(self) -> bool:
        """Whether an earlier launch has failed these pods."""
        return self.treatment.backoff is not None


@dataclass(frozen=True, slots=True, eq=False)
class PodBatch:
    """The pods of one group that need new nodes in one set of topology domains."""

    group: PodGroup
    pods: list[Pod]
    offerings: Bits  # the offerings that could hold one of these pods
    # Sets of offerings to keep to where possible, the most wanted first.
    preferences: Sequence[Bits]


PodsByShape = Mapping[tuple[PodShape, Matches, bool], list[Pod]]


def group_by_shape(
    first: Iterable[Pod], rest: Iterable[Pod], selector_index: SelectorIndex
) -> PodsByShape:
    """Groups pods by shape, by the selectors that match them, and by being in `first`.

    The order of the result does not depend on the order of the input.
    """
    pods_by_shape = defaultdict(list)
    for is_urgent, pods in ((True, first), (False, rest)):
        for pod in sorted(pods, key=attrgetter("created_at", "namespace", "name")):
            pods_by_shape[
                pod.shape, selector_index.matches(pod), is_urgent and not is_placeholder(pod)
            ].append(pod)
    return pods_by_shape


def groups_of(
    pods_by_shape: PodsByShape,
    topology: Topology,
    axes: Axes,
    image_sizes: Mapping[str, int],
    treatment_of: Classifier | None = None,
) -> Iterator[PodGroup]:
    """Yields the pod groups, with pods of one shape split up where their treatments differ."""
    for (shape, matches, is_urgent), pods in pods_by_shape.items():
        constraints = topology.constraints(shape, matches)
        images = images_of(shape, image_sizes)
        rank, need = (is_urgent, shape.priority), axes.need(shape)
        for treatment, alike in _by_treatment(pods, treatment_of).items():
            shared: dict[object, int] = {
                claim: axes.axis_of(claim[0]) for claim in treatment.shared_claims
            }
            yield PodGroup(
                shape, matches, rank, alike, need, images, constraints, treatment, shared
            )


def _by_treatment(pods: list[Pod], treatment_of: Classifier | None) -> dict[Treatment, list[Pod]]:
    if treatment_of is None:
        return {USUAL: pods}
    split = defaultdict(list)
    for pod in pods:
        split[treatment_of(pod)].append(pod)
    return split


def has_preferences(shape: PodShape) -> bool:
    """Returns whether the pod has any preferred affinity, anti-affinity or spread."""
    return (
        bool(shape.preferred_terms)
        or any(not spread.required for spread in shape.spreads)
        or any(term.weight is not None for term in shape.affinities + shape.anti_affinities)
    )
