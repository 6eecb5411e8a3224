"""Launches a node step by step, with the names and keywords of the release."""

from datetime import timedelta

from dunnage.controllers.reporting import report
from dunnage.controllers.reviewing import review
from dunnage.controllers.settling import settle
from dunnage.controllers.surveying import Survey
from dunnage.controllers.turn import Turn
from dunnage.ledger.book import Book
from dunnage_cli.sandbox import manifests
from dunnage_cli.sandbox.world import World

from dunnage.controllers.runtime import Runtime
from dunnage.controllers.telemetry import Telemetry

world = World(watcher=False)
world.lambdas.delays = lambda function, event: []  # no function runs by itself
world.configure([manifests.node_pool(), manifests.node_class()])
world.cluster.apply(manifests.deployment("web", 1, cpu="1"))
world.run(5)
runtime = Runtime(
    cluster_name=world.account.cluster_name,
    region=world.account.region,
    request_id="program",
    deadline=world.clock.now() + timedelta(minutes=5),
    clock=world.clock,
    table=world.table,
    client=world.account.client,
    connect=lambda _: world.cluster.api,
    telemetry=Telemetry("program", "demo", emit=lambda _: None),
)
runtime.lease.acquire()
turn = Turn(runtime)
settle(turn, turn.instances)
review(turn=turn, nodes=turn.nodes)
(claim,) = Book(world.table).claims.values()
turn.problems.append("Noted")
turn.again_in(2)
report(turn)
situation = Survey(turn, turn.reader.cluster(())).situation()
print(claim.state, len(situation.claims), *turn.problems, turn.pause)
