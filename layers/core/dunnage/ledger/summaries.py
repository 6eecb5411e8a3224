"""Words the summary that stands beside a packed configuration, for those who read the table."""

from dunnage.model.caps import Cap
from dunnage.model.configuration import Config
from dunnage.model.pools import Limits, Pool

# Every pass reads the row of the configuration in force, and pays by its size.
_MOST_POOLS = 20
_LONGEST_LINE = 200


def config_summary(config: Config) -> list[str]:
    """Returns a line for the settings and for each of the first pools, and one for the classes."""
    mode = "Shadow" if config.settings.shadow else "Active"
    pools = [_pool_line(config.pools[name]) for name in sorted(config.pools)]
    lines = [f"Mode {mode}; {_limits(config.settings.limits)}", *pools[:_MOST_POOLS]]
    if len(pools) > _MOST_POOLS:
        lines.append(f"NodePools not listed: {len(pools) - _MOST_POOLS}")
    for kind, names in (("EC2NodeClasses", config.classes), ("NodeOverlays", config.overlays)):
        if names:
            lines.append(f"{kind}: {', '.join(sorted(names))}")
    return [line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}..." for line in lines]


def _pool_line(pool: Pool) -> str:
    replicas = "" if pool.replicas is None else f"; replicas {pool.replicas}"
    return f"NodePool {pool.name}: class {pool.node_class}{replicas}; {_limits(pool.limits)}"


def _limits(limits: Limits) -> str:
    phrases = [f"{name} {Cap(name).format(amount)}" for name, amount in limits.amounts.items()]
    if limits.nodes_in_every_zone is not None or limits.nodes_by_zone:
        phrases.append("nodes by zone")
    if limits.nodes_by_subnet:
        phrases.append("nodes by subnet")
    return f"limits: {', '.join(phrases)}" if phrases else "no limits"
