"""Checks that a pool can launch something, given what EC2 sells and its class's images run on."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property, lru_cache

from dunnage.config.checks_documents import no_such_zone
from dunnage.config.checks_hardware import placement_faults, ruled_out, unpriced_reservations
from dunnage.config.documents import Entry
from dunnage.config.faults import Fault, FieldPath, suggestion
from dunnage.config.parsing import dig
from dunnage.config.placeholders import is_unfilled
from dunnage.config.schema.node_labels import FAMILY, OF_TYPE, WELL_KNOWN
from dunnage.config.schema.values import quantity
from dunnage.config.type_filter import types_allowed
from dunnage.model import caps, labels
from dunnage.model.catalog import Catalog, InstanceType
from dunnage.model.node_classes import NodeClass
from dunnage.model.pools import Pool
from dunnage.model.quantity import MIB
from dunnage.model.requirements import ValueSet
from dunnage.model.supply import ClassSupply

_REQUIREMENTS = ("spec", "template", "spec", "requirements")
_LABELS = ("spec", "template", "metadata", "labels")
_EXCLUDED = ("spec", "instanceRequirements", "excludedInstanceTypes")
_AMOUNTS_OF_BYTES = (
    ("spec", "limits", "memory"),
    ("spec", "limits", "ephemeral-storage"),
    ("spec", "instanceRequirements", "memory", "min"),
)
_SHORTEST_LIFE = timedelta(minutes=5)
_AUTO_MODE_PREFIX = "eks.amazonaws.com/instance-"
_FULL_CATALOG = "give --catalog a full one, which `dunnage snapshot` saves"


def allowed_types(pool: Pool, catalog: Catalog) -> list[InstanceType]:
    """Returns the catalog's instance types that meet the pool's requirements, in any zone."""
    terms = tuple(term for term in pool.requirements.terms if term[0] in OF_TYPE)
    return list(_types_within(terms, catalog))


@lru_cache(maxsize=256)
def _types_within(terms: tuple[tuple[str, ValueSet], ...], catalog: Catalog) -> list[InstanceType]:
    names = set(catalog.types).intersection(*(types_allowed(*term, catalog) for term in terms))
    return [instance_type for name, instance_type in catalog.types.items() if name in names]


@dataclass(frozen=True)
class PoolCheck:
    """The checks of one pool against the catalog and against its class's images."""

    entry: Entry
    pool: Pool
    node_class: NodeClass | None
    supply: ClassSupply | None
    catalog: Catalog
    names_of_all_types: Callable[[], Collection[str]]  # whether or not the catalog has them

    def faults(self) -> Iterator[Fault]:
        """Yields the pool's errors and warnings, without those that only follow from another."""
        name_faults = [*self._listed_names(), *self._excluded_names()]
        yield from name_faults
        yield from self._misspelt_keys()
        yield from self._static_pool()
        yield from self._unlikely_values()
        for cause in unpriced_reservations(self.pool, self.supply, self.catalog):
            yield Fault(cause, self._place_of(labels.CAPACITY_TYPE), warning=True)
        if self.entry.left_out_of("requirements") and not all(
            fault.warning for fault in self.entry.faults
        ):
            return
        if contradictions := list(self._contradictions()):
            yield from contradictions
        elif not self._types:
            if all(fault.warning for fault in name_faults):
                yield self._no_type()
        else:
            yield from self._unavailable_offerings()
            yield from self._architectures()
            yield from self._against_class()
            yield from self._min_values()

    @cached_property
    def _types(self) -> list[InstanceType]:
        return allowed_types(self.pool, self.catalog)

    @cached_property
    def _written(self) -> list[tuple[FieldPath, str, object]]:
        """Returns the path, key and operator of each requirement as written, faulty ones too."""
        listed = dig(self.entry.document, *_REQUIREMENTS)
        return [
            ((*_REQUIREMENTS, index), labels.ALIASES.get(key, key), dig(term, "operator"))
            for index, term in enumerate(listed if isinstance(listed, list) else ())
            if isinstance(key := dig(term, "key"), str)
        ]

    def _place_of(self, key: str) -> FieldPath:
        """Returns the path at which to report a fault in what the pool asks of a label."""
        places = [path for path, written, _ in self._written if written == key]
        if not places and key in self.pool.labels:
            return (*_LABELS, key)
        if not places and dig(self.entry.document, "spec", "instanceRequirements"):
            return ("spec", "instanceRequirements") if key in OF_TYPE else _REQUIREMENTS
        return places[-1] if places else _REQUIREMENTS

    def _entries(self, path: FieldPath) -> Iterator[tuple[FieldPath, str]]:
        """Yields the path and text of each valid, filled-in entry of a list."""
        listed = dig(self.entry.document, *path)
        for index, value in enumerate(listed if isinstance(listed, list) else ()):
            if (*path, index) not in self.entry.left_out and not is_unfilled(value):
                yield (*path, index), str(value).strip()

    def _listed_names(self) -> Iterator[Fault]:
        for path, key, operator in self._written:
            for place, name in self._entries((*path, "values")):
                if key in (labels.INSTANCE_TYPE, FAMILY) and operator in ("In", "NotIn"):
                    # One pool may serve several regions, and families are newer than any list.
                    is_spare = bool(self._types) and (key == FAMILY or self._exists(key, name))
                    for fault in self._name(place, key, name, is_wanted=operator == "In"):
                        yield replace(fault, warning=fault.warning or is_spare)
                elif key == labels.ZONE and name not in self.catalog.zones:
                    yield Fault(no_such_zone(name, self.catalog), place, warning=True)

    def _excluded_names(self) -> Iterator[Fault]:
        for place, name in self._entries(_EXCLUDED):
            key = FAMILY if name.endswith(".*") else labels.INSTANCE_TYPE
            yield from self._name(place, key, name.removesuffix(".*"), is_wanted=False)

    def _name(self, place: FieldPath, key: str, name: str, *, is_wanted: bool) -> Iterator[Fault]:
        sold = {instance_type.labels.get(key, "") for instance_type in self.catalog.types.values()}
        if name in sold:
            return
        what = "instance family" if key == FAMILY else "instance type"
        if not self._exists(key, name):
            effect = "" if is_wanted else ", so this excludes nothing"
            cause = f"{name} is not an {what} that the catalog knows{effect}"
            yield Fault(cause + suggestion(name, sorted(sold)), place, warning=not is_wanted)
        elif is_wanted and self.catalog.approximate:
            cause = f"the built-in catalog lacks {name}; to plan with it, {_FULL_CATALOG}"
            yield Fault(cause, place, warning=True)
        elif is_wanted:
            cause = f"the catalog of {self.catalog.region} has no {what} {name}"
            yield Fault(cause, place, warning=key == FAMILY)

    def _exists(self, key: str, name: str) -> bool:
        names = self.names_of_all_types()
        return (
            any(known.startswith(f"{name}.") for known in names) if key == FAMILY else name in names
        )

    def _contradictions(self) -> Iterator[Fault]:
        for key, allowed in self.pool.requirements.terms:
            if allowed.is_empty:
                cause = f"matches no instance type: what the pool asks of {key} cannot all hold"
                yield Fault(cause, self._place_of(key))
            elif key in self.pool.labels and not allowed.allows(self.pool.labels[key]):
                cause = f"is {self.pool.labels[key]}, but a requirement wants it {allowed}"
                yield Fault(cause, (*_LABELS, key))

    def _no_type(self) -> Fault:
        """Returns the fault of a pool that matches no type. It names the deciding requirement."""
        remaining = list(self.catalog.types.values())
        terms = [term for term in self.pool.requirements.terms if term[0] in OF_TYPE]
        for key, allowed in terms:
            if kept := [
                candidate for candidate in remaining if allowed.allows(candidate.labels.get(key))
            ]:
                remaining = kept
                continue
            narrowed = len(remaining) < len(self.catalog.types)
            among = (
                f" among the {len(remaining)} that meet its other requirements" if narrowed else ""
            )
            cause = f"matches no instance type: none{among} has {key} {allowed}"
            if not self.catalog.approximate:
                return Fault(cause, self._place_of(key))
            cause += f"; the built-in catalog is small, so {_FULL_CATALOG}"
            return Fault(cause, self._place_of(key), warning=self._names_unlisted_types())
        return Fault("matches no instance type: the catalog has none", _REQUIREMENTS)

    def _names_unlisted_types(self) -> bool:
        """Returns whether the pool asks for real types that the catalog happens to lack."""
        for key in (labels.INSTANCE_TYPE, FAMILY):
            allowed = self.pool.requirements.get(key)
            sold = {instance_type.labels.get(key) for instance_type in self.catalog.types.values()}
            if not allowed.complement and any(
                self._exists(key, name) for name in allowed.values - sold
            ):
                return True
        return False

    def _unavailable_offerings(self) -> Iterator[Fault]:
        """Yields a fault if none of the pool's types is sold in its zones and capacity types."""
        catalog, requirements = self.catalog, self.pool.requirements
        zones = list(catalog.zones)
        places: Mapping[str, Callable[[str], str]] = {
            labels.REGION: lambda zone: catalog.region,
            labels.ZONE: lambda zone: zone,
            labels.ZONE_ID: catalog.zones.__getitem__,
        }
        for key, value_in in places.items():
            if not (
                zones := [zone for zone in zones if requirements.get(key).allows(value_in(zone))]
            ):
                cause = f"no zone of the catalog has {key} {requirements.get(key)}"
                unknown = catalog.approximate and key != labels.ZONE
                yield Fault(cause, self._place_of(key), warning=unknown)
                return
        offered = (
            offering
            for instance_type in self._types
            for zone in zones
            if (offering := catalog.offerings.get((instance_type.name, zone)))
        )
        place, capacity_types = (
            self._place_of(labels.CAPACITY_TYPE),
            requirements.get(labels.CAPACITY_TYPE),
        )
        has_reservations = not self.node_class or bool(self.node_class.reservation_terms)
        if not (first := next(offered, None)):
            yield Fault(f"none of its types is offered in {', '.join(zones)}", _REQUIREMENTS)
        elif capacity_types.allows(labels.ON_DEMAND) or (
            capacity_types.allows(labels.RESERVED) and has_reservations
        ):
            return
        elif not capacity_types.allows(labels.SPOT):
            cause = "allows neither on-demand nor spot, and its class selects no reservation"
            yield Fault(cause, place)
        elif not (first.spot or any(offering.spot for offering in offered)):
            cause = "allows only spot, for which the catalog has no prices"
            yield Fault(cause, place, warning=True)

    def _architectures(self) -> Iterator[Fault]:
        """Yields a fault if the pool names types or architectures that no image runs on."""
        if self.supply is None or any(not image.requirements.terms for image in self.supply.images):
            return
        imageless = [
            instance_type
            for instance_type in self._types
            if self.supply.image_for(instance_type.labels) is None
        ]
        if not imageless:
            return
        cannot = f"no image of class {self.pool.node_class} runs on"
        listed = self.pool.requirements.get(labels.INSTANCE_TYPE)
        wanted = self.pool.requirements.get(labels.ARCH)
        served = {instance_type.arch for instance_type in set(self._types) - set(imageless)}
        missing = {instance_type.arch for instance_type in imageless} - served
        if not listed.complement:
            names = ", ".join(
                f"{instance_type.name} ({instance_type.arch})" for instance_type in imageless
            )
            yield Fault(f"{cannot} {names}", self._place_of(labels.INSTANCE_TYPE))
        elif len(imageless) == len(self._types) or (missing and not wanted.complement):
            cause = f"{cannot} its {' or '.join(sorted(missing))} instance types"
            yield Fault(cause, self._place_of(labels.ARCH), warning=imageless != self._types)

    def _against_class(self) -> Iterator[Fault]:
        if self.node_class is None:
            return
        for key, cause in placement_faults(self.pool, self.node_class):
            yield Fault(cause, self._place_of(key))
        if self.supply and (
            cause := ruled_out(self.pool, self.node_class, self.supply, self._types)
        ):
            yield Fault(cause, self._place_of(labels.INSTANCE_TYPE), warning=True)

    def _min_values(self) -> Iterator[Fault]:
        for key, least in self.pool.min_values.items():
            values = {
                instance_type.labels[key]
                for instance_type in self._types
                if key in instance_type.labels
            }
            if key in OF_TYPE and len(values) < least:
                cause = f"asks for {least} values, but the pool's types have only {len(values)}"
                place = (*self._place_of(key), "minValues")
                yield Fault(cause, place, warning=self.catalog.approximate)

    def _misspelt_keys(self) -> Iterator[Fault]:
        """Warns of keys that are nearly well-known labels, since every type meets such a term."""
        for path, key, _ in self._written:
            meant = key.replace(_AUTO_MODE_PREFIX, labels.INSTANCE_PREFIX)
            is_own = key not in WELL_KNOWN and self.pool.requirements.get(key) != ValueSet()
            if is_own and (advice := suggestion(meant, WELL_KNOWN, cutoff=0.9)):
                cause = f"{key} counts as a label of your own, so it rules out nothing{advice}"
                yield Fault(cause, (*path, "key"), warning=True)

    def _unlikely_values(self) -> Iterator[Fault]:
        """Warns of values that are valid but unlikely to be meant, such as memory with no unit."""
        for path in _AMOUNTS_OF_BYTES:
            with suppress(ValueError):
                if 0 < quantity(written := dig(self.entry.document, *path)) < MIB:
                    cause = f"{written} is in bytes; give a unit, as in 16Gi"
                    yield Fault(cause, path, warning=True)
        if self.pool.expire_after is not None and self.pool.expire_after < _SHORTEST_LIFE:
            cause = "nodes would be replaced about as soon as they start; Never turns expiry off"
            yield Fault(cause, ("spec", "template", "spec", "expireAfter"), warning=True)

    def _static_pool(self) -> Iterator[Fault]:
        replicas, cap = self.pool.replicas, self.pool.limits.amounts.get(caps.NODES)
        if replicas is not None and self.pool.weight:
            cause = "has no effect on a pool with replicas, which launches nothing for pods"
            yield Fault(cause, ("spec", "weight"), warning=True)
        surge = self.pool.limits.surge
        if replicas is not None and cap is not None and replicas > cap - surge:
            limit = "limits.nodes less its surge" if surge else "limits.nodes"
            cause = f"{limit} holds the pool to {cap - surge} of these {replicas}"
            yield Fault(cause, ("spec", "replicas"), warning=True)
