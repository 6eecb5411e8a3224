"""Builds the Fleet request for a batch, and makes the launch templates that it names."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

from dunnage.aws.fleet import FleetOrder, fleet_request
from dunnage.aws.templates import Template, TemplateSpec, fits_in_request
from dunnage.bootstrap.boot import Boot
from dunnage.bootstrap.user_data import user_data
from dunnage.controllers.launch.requests import (
    Batch,
    is_ranked_by_overlays,
    needs_efa,
    with_fallback,
)
from dunnage.controllers.state import PassState
from dunnage.ledger.orders import Order, Variant
from dunnage.model import labels
from dunnage.model.plan import Launch, Option
from dunnage.model.resources import EFA
from dunnage.model.situation import Situation
from dunnage.model.workers import run_all


class OrderBuilder:
    """Builds the orders of one plan, rendering each kind of node's user data only once."""

    def __init__(self, state: PassState, situation: Situation) -> None:
        self._runtime, self._situation = state.runtime, situation
        self._templates: dict[Hashable, Template] = {}

    def order_for(self, batch: Batch) -> Order:
        """Returns a batch's order, after making any launch template it lacks. Raises AwsError."""
        launch = batch.launches[0]
        options = with_fallback(launch)
        fallback = options[len(launch.options) :]
        templates: dict[str, Template] = {}
        request = self._request(batch, launch.options, templates)
        other_request = self._request(batch, fallback, templates) if fallback else None
        self._create_missing(list(templates.values()))
        return Order(
            id=batch.id,
            token=request["ClientToken"],
            request=request,
            other_request=other_request,
            variants={option.instance_type.name: _variant(option) for option in options},
            templates=tuple(sorted(templates)),
        )

    def _request(
        self, batch: Batch, options: Sequence[Option], named: dict[str, Template]
    ) -> Mapping[str, Any]:
        """Returns the request for any of these options, and adds its templates to `named`."""
        launch, disk = batch.launches[0], options[0].disk
        # Adoption reads an instance's disk from its tags, and a request has one set of tags.
        shares_disk = fits_in_request(disk) and all(option.disk == disk for option in options)
        templates = {
            option.instance_type.name: self._template(launch, option, shares_disk)
            for option in options
        }
        named.update((template.name, template) for template in templates.values())
        return fleet_request(
            FleetOrder(
                cluster_name=self._runtime.cluster_name,
                launch_id=batch.id,
                token=f"dunnage-{batch.id}",
                pool=launch.pool,
                node_class=self._situation.config.classes[batch.claims[0].node_class],
                subnet=launch.subnet,
                capacity_type=launch.capacity_type,
                count=len(batch.claims),
                choices=tuple((template.name, name) for name, template in templates.items()),
                overrides={name: template.override for name, template in templates.items()},
                disk=disk if shares_disk else None,
                labels=launch.labels,
                is_prioritized=is_ranked_by_overlays(self._situation, launch),
            )
        )

    def _template(self, launch: Launch, option: Option, disk_in_request: bool) -> Template:
        efa = option.instance_type.extended[EFA] if needs_efa(launch) else 0
        key = (
            (launch.pool, tuple(sorted(launch.labels.items())), launch.reservation),
            launch.capacity_type == labels.SPOT,
            (option.kubelet, option.disk, option.image, efa, disk_in_request),
        )
        if key not in self._templates:
            self._runtime.check_time()
            self._templates[key] = self._runtime.templates.describe(
                self._spec(launch, option, efa), disk_in_request=disk_in_request
            )
        return self._templates[key]

    def _spec(self, launch: Launch, option: Option, efa: int) -> TemplateSpec:
        situation, cluster = self._situation, self._runtime.cluster
        pool = situation.config.pools[launch.pool]
        node_class = situation.config.classes[pool.node_class]
        # Labels that depend on Fleet's choice come with registration, so types share a template.
        ours = {labels.POOL: pool.name, labels.NODE_CLASS: node_class.name}
        images = situation.supply.classes[node_class.name].images
        boot = Boot(
            cluster=cluster,
            node_class=node_class,
            labels={**pool.labels, **launch.labels, **ours},
            taints=pool.taints + pool.startup_taints,
            kubelet=option.kubelet,
            disk=option.disk,
            image_name=next((image.name for image in images if image.id == option.image), ""),
        )
        return TemplateSpec(
            node_class=node_class,
            security_groups=situation.supply.classes[node_class.name].security_groups,
            image=option.image,
            disk=option.disk,
            user_data=user_data(boot),
            reservation=launch.reservation,
            efa=efa,
            ipv6=":" in cluster.service_cidr,
            spot=launch.capacity_type == labels.SPOT,
            labels=launch.labels,
        )

    def _create_missing(self, needed: Sequence[Template]) -> None:
        runtime = self._runtime
        templates, bucket = runtime.templates, runtime.rate_limits.templates
        missing = templates.missing(needed)
        while missing:
            if seconds := bucket.wait_for(1, runtime.clock.now()):
                runtime.clock.sleep(seconds)
            creations: list[Callable[[], None]] = []
            while missing and not (creations and bucket.wait_for(1, runtime.clock.now())):
                bucket.take(1, runtime.clock.now())
                creations.append(partial(templates.create, missing.pop()))
            for creation in run_all(runtime.workers, creations, check=runtime.check_time):
                creation.result()


def _variant(option: Option) -> Variant:
    disk_gib = option.disk.filesystem_gib
    return Variant(option.hourly_cost, disk_gib, option.image, option.allocatable, option.charges)
