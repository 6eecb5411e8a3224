"""Plans one node of a pool for no pod, as `dunnage doctor` tries it."""

from collections.abc import Mapping
from dataclasses import replace

from dunnage.model import labels
from dunnage.model.cluster import Cluster
from dunnage.model.configuration import Pauses
from dunnage.model.plan import Launch
from dunnage.model.pools import Limits
from dunnage.model.requirements import UNCONSTRAINED, Requirements, ValueSet
from dunnage.model.situation import Situation
from dunnage.planning.provisioning import Provisioner

# On a node with less memory than this, in MiB, ordinary daemons may not start.
_ROOMY = Requirements.of([(f"{labels.INSTANCE_PREFIX}memory", ValueSet.of("Gt", ["3000"]))])


def sample_launch(
    situation: Situation, pool_name: str, pinned: Mapping[str, str] | None = None
) -> Launch | None:
    """Returns the cheapest launch of a pool within the caps that has these labels, if any.

    Pauses, breakers and back-offs do not hold it back. An offering that EC2 has lately refused is
    chosen only if there is no other, so that a cause which has been mended can be tried at once.
    """
    pool, supply = situation.config.pools[pool_name], situation.supply
    required = pool.requirements & Requirements.from_labels(pinned or {})
    known = replace(supply, blocked={}, suspects=(), backoffs={}, trials={})
    for shortages in (supply.shortages, {}) if supply.shortages else ({},):
        for preferred in (_ROOMY, UNCONSTRAINED):
            static = replace(pool, replicas=1, min_values={}, requirements=required & preferred)
            alone = replace(
                situation,
                cluster=Cluster(),
                config=replace(situation.config, pools={pool_name: static}),
                supply=replace(known, shortages=shortages),
                claims=(),
                pauses=Pauses(),
            )
            if launches := Provisioner(alone).plan().launches:
                return launches[0]
    return None


def without_caps(situation: Situation) -> Situation:
    """Returns the situation with no limits, and with no lack of addresses."""
    config, supply = situation.config, situation.supply
    pools = {name: replace(pool, limits=Limits()) for name, pool in config.pools.items()}
    settings = replace(config.settings, limits=Limits())
    classes = {
        name: replace(
            found,
            subnets=tuple(replace(subnet, free_addresses=None) for subnet in found.subnets),
            addresses=None,
        )
        for name, found in supply.classes.items()
    }
    return replace(
        situation,
        config=replace(config, pools=pools, settings=settings),
        supply=replace(supply, classes=classes),
        used={},
    )


def why_no_sample(situation: Situation, pool_name: str) -> str:
    """Returns why `sample_launch` finds no launch for a pool."""
    class_name = situation.config.pools[pool_name].node_class
    found = situation.supply.classes.get(class_name)
    if found is None:
        return f"class {class_name} cannot launch: {situation.supply.blocked.get(class_name)}"
    if sample_launch(without_caps(situation), pool_name) is None:
        return f"pool {pool_name} allows no type that has an image and is sold in its zones"
    if sample_launch(replace(without_caps(situation), supply=situation.supply), pool_name) is None:
        subnets = ", ".join(subnet.id for subnet in found.subnets)
        return f"the subnets of pool {pool_name} are full ({subnets})"
    return f"caps or Elastic IPs leave no slot for a node of pool {pool_name}; see `dunnage status`"
