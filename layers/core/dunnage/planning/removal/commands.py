"""Splits a plan of removals into its commands, each of which is started whole or not at all."""

from collections import defaultdict
from collections.abc import Iterator

from dunnage.model.plan import Launch, Plan, Removal


def commands_of(plan: Plan) -> Iterator[tuple[list[Removal], list[Launch]]]:
    """Yields the removals that go together, with the launches that replace them, in plan order."""
    removals = {removal.node: removal for removal in plan.removals}
    replacements: dict[tuple[str, ...], list[Launch]] = defaultdict(list)
    for launch in plan.launches:
        replacements[launch.replaces].append(launch)
    together = {name: names for names in replacements for name in names}
    for names in dict.fromkeys(together.get(name, (name,)) for name in removals):
        yield [removals[name] for name in names], replacements.get(names, [])
