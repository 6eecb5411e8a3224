"""What `savings`, `plan` and `apply --dry-run` foretell, beside what the functions then do."""

import pytest
import yaml

from dunnage.ledger.ledger import Ledger
from dunnage.model.claims import State
from dunnage.model.labels import CAPACITY_TYPE, INSTANCE_TYPE, ZONE
from dunnage_sandbox import manifests
from dunnage_sandbox.manifests import deployment, node_class, node_pool, settings
from tests.config.documents import EXAMPLES
from tests.controllers.worlds import TYPES, ZONE_A, ZONE_B, ZONE_C, runs_all, world_of

ON_SALE = (*TYPES, "c5.xlarge", "c5.2xlarge", "r5.large", "r5.xlarge")
AT_ONCE = {"budgets": [{"nodes": "100%"}]}


@pytest.fixture
def world():
    return world_of(types=ON_SALE)


def claims(world):
    return Ledger(world.table).having(State.READY)


def cost(world):
    return sum(claim.hourly_cost for claim in claims(world))


def run_until_quiet(world, quiet_for):
    seen = None
    while seen != (seen := [(m.id, m.state) for m in world.ec2.machines.values()]):
        world.run(quiet_for)
    assert not world.cluster.pending


def spread(app):
    rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    return [rule | {"labelSelector": {"matchLabels": {"app": app}}}]


# Each runs on nodes that were bought one for each of its `filler` pods, which have then gone.
CLUSTERS = {
    "like pods": (6, [deployment("web", 12)], []),
    "mixed sizes with daemons": (
        4,
        [
            deployment("cache", 3, cpu="500m", memory="12Gi"),
            deployment("build", 3, cpu="3", memory="2Gi"),
            manifests.daemon_set("logs", cpu="300m"),
        ],
        [],
    ),
    "spreads and anti-affinity": (
        4,
        [
            deployment("db", 3, alone=True),
            deployment("web", 6, cpu="700m", topologySpreadConstraints=spread("web")),
        ],
        [],
    ),
    "protected pods and budgets": (
        4,
        [
            deployment("ledger", 1, protected=True),
            deployment("web", 10, cpu="2"),
            manifests.pod_budget("web", maxUnavailable=1),
        ],
        [],
    ),
    "guided, with a commitment": (
        4,
        [deployment("web", 10, cpu="1500m", memory="3Gi")],
        [
            settings(
                placement="Guided",
                commitments=[
                    {
                        "name": "reserved",
                        "requirements": [
                            {"key": INSTANCE_TYPE, "operator": "In", "values": ["r5.xlarge"]}
                        ],
                        "count": 2,
                        "discount": "40%",
                    }
                ],
            )
        ],
    ),
}


@pytest.mark.parametrize("name", CLUSTERS)
def test_the_steady_cost_is_within_5_percent_of_what_the_functions_reach(world, dunnage, name):
    nodes, workloads, others = CLUSTERS[name]
    large = {INSTANCE_TYPE: ["m5.4xlarge"]}
    frozen = node_pool(allowed=large, disruption={"consolidateAfter": "Never"})
    world.configure([frozen, node_class()])
    world.cluster.apply(deployment("filler", nodes, alone=True, cpu="10m"))
    assert runs_all(world)
    world.cluster.apply(*workloads)
    world.cluster.delete("Deployment", "default/filler")
    world.run(120)
    world.configure([node_pool(), node_class(), *others])

    foretold = dunnage("savings", "--live", "--region", "us-east-1", "-o", "json").json
    # The last move among like pods saves little, and waits for its node to be old enough.
    run_until_quiet(world, 2400 if name == "like pods" else 900)

    reached = cost(world)
    if others:  # two r5.xlarge are paid for, at 60% of $0.252, and that many then cost no more
        covered = min(2, sum(claim.instance_type == "r5.xlarge" for claim in claims(world)))
        reached += (2 * 0.6 - covered) * 0.252
    assert reached < 0.7 * foretold["now"]["hourlyCost"]
    assert foretold["steady"]["hourlyCost"] == pytest.approx(reached, rel=0.05)


def test_on_nodes_with_one_pod_each_the_functions_evict_as_often_as_foretold(world, dunnage):
    """kube-scheduler would rather have each evicted pod on another of the idle nodes."""
    large = {INSTANCE_TYPE: ["m5.4xlarge"]}
    world.configure(
        [node_pool(allowed=large, disruption={"consolidateAfter": "Never"}), node_class()]
    )
    world.cluster.apply(deployment("filler", 9, alone=True, cpu="10m"))
    assert runs_all(world)
    world.cluster.apply(deployment("web", 9))
    world.run(5)
    world.cluster.delete("Deployment", "default/filler")
    world.run(1200)
    paced = node_pool(disruption={"budgets": [{"nodes": "3"}]})
    world.configure([paced, node_class(), settings(placement="Guided")])

    foretold = dunnage("savings", "--live", "--region", "us-east-1", "-o", "json").json
    run_until_quiet(world, 900)

    assert (foretold["now"]["nodes"], len(world.ec2.machines)) == (9, 12)
    assert len(world.cluster.evictions) == foretold["steady"]["evictions"] == 9
    assert foretold["steady"]["hourlyCost"] == pytest.approx(cost(world), abs=1e-5)
    assert not any(node["spec"].get("taints") for node in world.cluster.nodes)


def pool(allowed=None, *, labels=None, **spec):
    made = node_pool(
        allowed={INSTANCE_TYPE: ["m5.large"], **(allowed or {})}, disruption=AT_ONCE, **spec
    )
    made["spec"]["template"]["metadata"] = {"labels": labels or {}}
    return made


def booting(**spec):
    return node_class(**{"userData": "#!/bin/sh\necho hello\n"} | spec)


def two_subnets(world):
    network = world.account.network
    return [{"id": network.subnet_in(zone).id} for zone in (ZONE_A, ZONE_B)]


DISK = [{"deviceName": "/dev/xvda", "ebs": {"volumeSize": "100Gi", "volumeType": "gp3"}}]
TAINT = {"key": "team", "effect": "PreferNoSchedule"}
# By kind of change: the pool, the class, and how many of three nodes, one a zone, it replaces.
CHANGES = {
    "type": lambda _: (pool({INSTANCE_TYPE: ["m5.2xlarge"]}), booting(), 3),
    "zones": lambda _: (pool({ZONE: [ZONE_A, ZONE_C]}), booting(), 1),
    "spot allowed": lambda _: (pool({CAPACITY_TYPE: ["spot", "on-demand"]}), booting(), 3),
    "label": lambda _: (pool(labels={"team": "a"}), booting(), 3),
    "taint": lambda _: (pool(node={"taints": [TAINT]}), booting(), 3),
    "weight and limit": lambda _: (pool(weight=5, limits={"nodes": 9}), booting(), 0),
    "image": lambda _: (pool(), booting(amiSelectorTerms=[{"alias": "al2023@v20260101"}]), 3),
    "tags": lambda _: (pool(), booting(tags={"team": "a"}), 3),
    "disk": lambda _: (pool(), booting(blockDeviceMappings=DISK), 3),
    "user data": lambda _: (pool(), booting(userData="#!/bin/sh\necho bye\n"), 3),
    "subnets": lambda world: (pool(), booting(subnetSelectorTerms=two_subnets(world)), 1),
    "max pods": lambda _: (pool(), booting(kubelet={"maxPods": 20}), 3),
}


def serve_in_three_zones(world):
    world.configure([pool(), booting()])
    world.cluster.apply(deployment("web", 3, alone=True))
    world.run(130)
    assert len({claim.zone for claim in claims(world)}) == 3


@pytest.mark.parametrize("kind", CHANGES)
def test_three_commands_foretell_the_nodes_that_a_change_replaces(
    world, dunnage, written, tmp_path, kind
):
    serve_in_three_zones(world)
    before, folder = {claim.node for claim in claims(world)}, tmp_path / "snapshot"
    dunnage("snapshot", str(folder))
    *documents, count = CHANGES[kind](world)
    (folder / "config.yaml").write_text(yaml.safe_dump_all(documents))

    report = dunnage("savings", "-f", str(folder), "-o", "json").json
    forecasts = [
        {"removed": report["removed"], "hourlyCost": report["steady"]["hourlyCost"]},
        dunnage("plan", "-f", str(folder), "-o", "json").json["forecast"],
        dunnage("apply", "-f", written(*documents), "--dry-run", "-o", "json").json["forecast"],
    ]
    dunnage("apply", "-f", written(*documents))
    run_until_quiet(world, 300)

    replaced = before - {claim.node for claim in claims(world)}
    assert len(replaced) == count
    for forecast in forecasts:
        assert {removed["node"] for removed in forecast["removed"]} == replaced
        assert forecast["hourlyCost"] == pytest.approx(cost(world), abs=1e-5)


def test_a_snapshot_that_is_left_as_it_is_shows_only_the_drift_that_the_stack_sees(
    world, dunnage, tmp_path
):
    serve_in_three_zones(world)
    dunnage("snapshot", str(tmp_path / "before"))
    world.account.images.release()
    dunnage("snapshot", str(tmp_path / "after"))

    before, after = (
        dunnage("plan", "-f", str(tmp_path / name), "-o", "json").json
        for name in ("before", "after")
    )
    assert (before["removals"], before["forecast"], before["notes"]) == ([], None, [])
    assert [removed["reason"] for removed in after["forecast"]["removed"]] == ["Drifted"] * 3


def test_a_selector_that_only_aws_can_resolve_is_named(world, dunnage, tmp_path):
    serve_in_three_zones(world)
    dunnage("snapshot", str(tmp_path))
    changed = booting(securityGroupSelectorTerms=[{"tags": {"team": "a"}}])
    (tmp_path / "config.yaml").write_text(yaml.safe_dump_all([pool(), changed]))

    (note,) = dunnage("plan", "-f", str(tmp_path), "-o", "json").json["notes"]
    assert "securityGroupSelectorTerms of class default has changed, and only AWS knows" in note


def test_a_snapshot_with_a_buffer_can_be_replayed(world, dunnage, tmp_path):
    files = sorted((EXAMPLES / "buffers").glob("*.yaml"))
    documents = [one for file in files for one in yaml.safe_load_all(file.read_text())]
    buffers = [one for one in documents if one["kind"] in ("CapacityBuffer", "PodTemplate")]
    world.configure([pool(), booting(), *buffers])
    dunnage("snapshot", str(tmp_path))
    assert "Buffer " in dunnage("plan", "-f", str(tmp_path)).out


def test_a_damaged_record_is_refused_by_name(world, dunnage, tmp_path):
    serve_in_three_zones(world)
    dunnage("snapshot", str(tmp_path))
    dump = tmp_path / "cluster.json"
    dump.write_text(dump.read_text().replace("poolDigest", "pool"))
    assert "dunnage/launched-with" in dunnage("savings", "-f", str(tmp_path), status=2).err


@pytest.mark.usefixtures("kubectl")
def test_a_live_cluster_needs_no_stack_and_brings_karpenters_pools(world, dunnage, services):
    services["cloudformation"] = object()
    only_c5 = node_pool(allowed={INSTANCE_TYPE: ["c5.xlarge"]})
    world.cluster.apply(only_c5, node_class(), manifests.pod("waiting"))
    report = dunnage("savings", "--live", "-o", "json").json
    assert report["steady"]["instanceTypes"] == {"c5.xlarge": 1}


@pytest.mark.usefixtures("kubectl")
def test_a_live_cluster_that_dunnage_runs_is_judged_by_the_stacks_pools(world, dunnage):
    serve_in_three_zones(world)
    report = dunnage("savings", "--live", "-o", "json").json
    assert report["steady"]["instanceTypes"] == {"m5.large": 3}
    assert len(report["kept"]) == 3
