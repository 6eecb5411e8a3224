"""Brings the release's sandbox to chosen moments, and writes each one to a file.

`record.py` runs this with only the released code and tests on the path. A recording holds the
table, the cluster's objects, Fleet's tokens, and a journal of the calls that made the account.
"""

import base64
import gzip
import json
import sys
from pathlib import Path

from botocore.exceptions import ReadTimeoutError
from dunnage.ledger.book import Book
from dunnage.ledger.experience import Experience
from dunnage_cli.sandbox import manifests as m
from dunnage_cli.sandbox.joining import Boot
from dunnage_cli.sandbox.lambdas import TABLE
from dunnage_cli.sandbox.timeline import Killed
from tests.removal.stages import drift, pool
from tests.scenarios.worlds import ZONE_A, after, before, configure, meddle, runs_all, world_of

import dunnage
from dunnage.model.claims import State
from dunnage.model.labels import CAPACITY_TYPE

TYPES = ("m5.large", "m5.xlarge")


def at_rest(world):
    serve(world, pool(), m.deployment("api", 3, cpu="500m"))
    world.run(1800)


def with_less_memory_observed(world):
    world.kubelets.boot = lambda _: Boot(memory_short=300 * 2**20)
    serve(world, pool())
    assert Experience(world.table).observed


def killed_after_sending(world):
    launch_in_doubt(world, after(Killed))


def killed_before_sending(world):
    launch_in_doubt(world, before(Killed))


def reply_lost(world):
    launch_in_doubt(world, after(ReadTimeoutError(endpoint_url="ec2")))


def launched(world):
    launch_until(world, State.LAUNCHED, Boot())


def registered(world):
    launch_until(world, State.REGISTERED, Boot(ready_after=120))


def held_at_the_cap(world):
    serve(world, pool("m5.large", limits={"nodes": 2}), m.deployment("api", 2, cpu="1"))
    configure(world, pool(limits={"nodes": 2}))
    world.cluster.scale("default/api", 3)
    assert world.run_until(lambda: claims(world, State.HELD), within=1800)


def drift_awaiting_its_replacement(world):
    serve(world, pool(), replicas=1)
    drift(world)
    assert world.run_until(lambda: claims(world, State.DRAINING) and claims(world, State.LAUNCHED))


def drift_evicting(world):
    workloads = m.deployment("api", 3, cpu="200m"), m.pod_budget("api", maxUnavailable=1)
    serve(world, pool(), *workloads, replicas=1)
    drift(world)
    assert world.run_until(lambda: world.cluster.evictions)


def empty_node_terminating(world):
    serve(world, pool())
    world.cluster.scale("default/web", 1)
    meddle(world, "terminate_instances", before(Killed))
    assert world.run_until(lambda: claims(world, State.TERMINATING), within=1800)


def spot_drain(world):
    serve(world, pool(allowed={CAPACITY_TYPE: ["spot"]}))
    world.reclaim(world.ec2.live()[0].id)
    assert world.run_until(lambda: world.cluster.evictions)


def adopted(world):
    serve(world, pool())
    like = world.ec2.live()[0]
    tags = {**like.tags, "dunnage:launch": "forgotten"}
    world.ec2.launch(like.instance_type, like.subnet, like.template, tags, like.capacity_type)
    assert world.run_until(lambda: claims(world, State.LAUNCHED))
    world.cluster.scale("default/web", 3)
    assert runs_all(world)
    world.run(90)


def breaker_tripped(world):
    serve(world, pool())
    world.kubelets.boot = lambda _: Boot(joins_after=None)
    world.cluster.scale("default/web", 5)
    assert world.run_until(lambda: len(world.ec2.machines) == 5)
    assert world.run_until(lambda: len(claims(world, *State)) == 2, within=1800)
    assert Experience(world.table).breakers["default"].open_until > world.clock.now()


def out_of_stock(world):
    serve(world, pool())
    world.account.market.limit(left=0)
    world.cluster.scale("default/web", 3)
    world.run(90)
    assert ZONE_A in {stock.zone for stock in Experience(world.table).shortages(world.clock.now())}


MOMENTS = (
    at_rest,
    with_less_memory_observed,
    killed_after_sending,
    killed_before_sending,
    reply_lost,
    launched,
    registered,
    held_at_the_cap,
    drift_awaiting_its_replacement,
    drift_evicting,
    empty_node_terminating,
    spot_drain,
    adopted,
    breaker_tripped,
    out_of_stock,
)


def serve(world, node_pool, *workloads, replicas=2):
    """Runs `web`, which takes a node for each replica, and these other workloads."""
    configure(world, node_pool)
    world.cluster.apply(m.deployment("web", replicas, cpu="100m", alone=True), *workloads)
    assert runs_all(world)
    world.run(90)


def launch_until(world, state, boot):
    serve(world, pool())
    world.kubelets.boot = lambda _: boot
    world.cluster.scale("default/web", 3)
    assert world.run_until(lambda: claims(world, state))


def launch_in_doubt(world, mishap):
    serve(world, pool())
    meddle(world, "create_fleet", mishap)
    world.cluster.scale("default/web", 3)
    assert world.run_until(lambda: claims(world, State.RESERVED))


def claims(world, *states):
    return Book(world.table).having(*states)


def keep_journal(world):
    """Returns a list that keeps each call that makes or ends something in the account."""
    journal = []

    def noting(name, function):
        def call(*arguments, **keywords):
            entry = [name, arguments, keywords]
            if name != "get_parameters" or entry not in [noted[1:] for noted in journal]:
                journal.append([world.clock.elapsed, *entry])
            return function(*arguments, **keywords)

        return call

    for name in ("launch", "end"):
        setattr(world.ec2, name, noting(name, getattr(world.ec2, name)))
    for service, name in (("ssm", "get_parameters"), ("ec2", "create_launch_template")):
        world.account.layer[service][name] = noting(name, world.account.layer[service][name])
    return journal


def recording_of(moment):
    world = world_of(types=TYPES)
    journal = keep_journal(world)
    moment(world)
    store = world.cluster.store
    return {
        "elapsed": world.clock.elapsed,
        "types": TYPES,
        "journal": journal,
        "instances": {machine.id: machine.state for machine in world.ec2.machines.values()},
        "tokens": world.account.fleet.tokens,
        "resource_version": store.version,
        "objects": {name: kept for name, kept in store._objects.items() if name != "events"},
        "pods_made": world.cluster._workloads._made,
        "table": world.lambdas.dynamodb.items(TABLE),
    }


if __name__ == "__main__":
    assert Path(dunnage.__file__).is_relative_to(Path.cwd()), "this is not the released code"
    for moment in MOMENTS:
        text = json.dumps(recording_of(moment), default=lambda raw: base64.b64encode(raw).decode())
        file = Path(sys.argv[1], f"{moment.__name__}.json.gz")
        file.write_bytes(gzip.compress(text.encode(), mtime=0))
