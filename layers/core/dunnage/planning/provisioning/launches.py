"""Turns admitted bins into launches, each with the other instance types that would do as well."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from dunnage.model import labels
from dunnage.model.buffers import is_placeholder
from dunnage.model.caps import largest
from dunnage.model.nodes import Node
from dunnage.model.plan import MAX_OPTIONS, MAX_TEMPLATES, Launch, Option
from dunnage.model.pods import Pod
from dunnage.planning.provisioning.limits.admission import CapAdmission
from dunnage.planning.provisioning.offerings.bitsets import members
from dunnage.planning.provisioning.packing.bins import Bin, Grant
from dunnage.planning.provisioning.vectors import STORAGE_AXIS

# EC2 sells the cheapest on-demand type that it has, so the others only stand in for it. For spot
# it weighs price against the risk of interruption, and does that better with more to choose from.
ON_DEMAND_OPTIONS = 12
MIN_SPOT_OPTIONS = 15
MAX_COST_RATIO = 1.5  # times the planned type's cost
MAX_SPOT_COST_RATIO = 4.0  # when it takes that to have MIN_SPOT_OPTIONS


def make_launches(
    bins: Mapping[Bin, Sequence[Pod]], admission: CapAdmission, names: Iterator[str]
) -> Iterator[Launch]:
    """Yields a launch for each bin.

    Bins that are alike get the same options, so that one Fleet request launches them all.
    """
    alike: dict[object, list[Bin]] = defaultdict(list)
    for bin_ in bins:
        grant = _grant_of(bin_)
        disks = (
            (offering, option.disk.filesystem_gib) for offering, option in grant.options.items()
        )
        alike[grant.subnet.id, bin_.replica, *disks].append(bin_)
    for group in alike.values():
        grant = _grant_of(group[0])
        offering = group[0].index.offerings[grant.offering]
        target, node_labels = offering.target, offering.labels
        options = _options(group, admission)
        for bin_ in group:
            name, pods = next(names), tuple(sorted(bins[bin_], key=is_placeholder))
            node = Node(
                name,
                node_labels | {labels.HOSTNAME: name},
                options[0].allocatable,
                options[0].capacity,
                target.pool.taints,
            )
            yield Launch(
                node=node,
                pool=target.pool.name,
                zone=target.zone,
                subnet=grant.subnet.id,
                capacity_type=target.capacity_type,
                options=options,
                pods=pods,
                labels=target.pinned,
                reservation=target.reservation.id if target.reservation else None,
                why=_why(bin_, pods, target.pool.name),
            )


def _grant_of(bin_: Bin) -> Grant:
    assert bin_.grant is not None
    return bin_.grant


def _options(bins: Sequence[Bin], admission: CapAdmission) -> tuple[Option, ...]:
    """Returns the planned option, then the alternatives that hold each bin and fit the caps."""
    index, grant, headroom = bins[0].index, _grant_of(bins[0]), admission.headroom
    target = index.offerings[grant.offering].target
    load = [max(amounts) for amounts in zip(*(bin_.load for bin_ in bins), strict=True)]
    image_bytes = max(bin_.image_bytes for bin_ in bins)
    offerings = index.holding(load, image_bytes) & index.targets[target] & index.in_stock
    offerings &= admission.commitments.alternatives_to(grant.offering)
    for bin_ in bins:
        offerings &= bin_.offerings
    options, held = dict(grant.options), grant.charges
    templates = set(map(_template, options.values()))
    for offering in _alternatives(bins[0], members(offerings & ~(1 << grant.offering))):
        option = admission.options.make(offering, grant.subnet, load[STORAGE_AXIS], image_bytes)
        if offering in options or option is None or len(options) == MAX_OPTIONS:
            continue
        # A launch is charged for the largest of its options.
        charges = largest((held, headroom.limited(option.charges)))
        extra = {cap: (amount - held.get(cap, 0)) * len(bins) for cap, amount in charges.items()}
        if len(templates | {_template(option)}) <= MAX_TEMPLATES and not headroom.short_of(extra):
            headroom.spend(extra)
            options[offering], held = option, charges
            templates.add(_template(option))
    return tuple(options.values())


def _alternatives(bin_: Bin, offerings: Iterator[int]) -> Iterator[int]:
    """Yields the cheapest of these offerings, while they cost little more than the planned one."""
    planned = _grant_of(bin_).offering
    is_spot = bin_.index.offerings[planned].target.capacity_type == labels.SPOT
    for count, offering in enumerate(
        islice(offerings, MAX_OPTIONS if is_spot else ON_DEMAND_OPTIONS - 1)
    ):
        max_ratio = (
            MAX_SPOT_COST_RATIO if is_spot and count + 1 < MIN_SPOT_OPTIONS else MAX_COST_RATIO
        )
        if bin_.cost(offering) <= max_ratio * bin_.cost(planned):
            yield offering


def _template(option: Option) -> object:
    """Returns a key that is equal for options that can share a launch template."""
    return option.disk.volumes, option.image, option.kubelet


def _why(bin_: Bin, pods: Sequence[Pod], pool: str) -> str:
    if bin_.replica:
        return f"a replica of static pool {pool}"
    more = f" and {len(pods) - 1} more" if len(pods) > 1 else ""
    return f"for {pods[0].key}{more}"
