"""Records a table with every kind of row: `python -m tests.ledger.formats.record`.

Run it once for each new format. The files of released formats must never change.
"""

import base64
import json
from pathlib import Path

from dunnage.ledger.control import Control
from dunnage.ledger.ledger import Ledger
from dunnage.ledger.table import SCHEMA
from dunnage.model.claims import State
from dunnage.model.configuration import Pauses
from dunnage_sandbox import manifests as m
from dunnage_sandbox.lambdas import TABLE
from tests.controllers.worlds import ZONE_A, configure, runs_all, world_of


def record():
    world = world_of(types=("m5.large", "m5.xlarge"))
    world.account.addresses.add({"use": "egress"})
    world.account.market.limit(left=0, zone=ZONE_A)
    node_class = m.node_class(elasticIPSelectorTerms=[{"tags": {"use": "egress"}}])
    configure(world, m.node_pool(limits={"nodes": 1}), node_class, m.settings(nodeCost=0.02))
    world.cluster.apply(m.deployment("web", 1, cpu="1500m"))
    assert runs_all(world)
    world.reclaim(world.ec2.live()[0].id)
    world.run(900)
    world.cluster.scale("default/web", 2)
    assert world.run_until(lambda: Ledger(world.table).having(State.HELD), within=1800)
    world.run(6)
    Control(world.table).set_pauses(Pauses(launches=frozenset({"other"})))
    rows = (
        json.dumps(item, sort_keys=True, default=lambda blob: base64.b64encode(blob).decode())
        for item in world.lambdas.dynamodb.items(TABLE)
    )
    with Path(__file__).with_name(f"{SCHEMA}.jsonl").open("x") as file:
        file.writelines(f"{row}\n" for row in rows)


if __name__ == "__main__":
    record()
