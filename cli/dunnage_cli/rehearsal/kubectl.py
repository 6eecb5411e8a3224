"""Implements the few commands of kubectl that a sandbox has, on the simulated cluster."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, Typer

from dunnage.config.documents import entry_of
from dunnage.config.faults import InvalidConfig, suggestion
from dunnage.config.loader import compile_config
from dunnage.config.parsing import MODELS, dig
from dunnage.kube.transport import Json
from dunnage_cli.failures import BAD_INPUT, Failure, warn
from dunnage_cli.inputs.files import Found, read_objects
from dunnage_cli.inputs.validation import validated
from dunnage_cli.options import Files
from dunnage_cli.rehearsal.listings import listing
from dunnage_cli.rehearsal.rehearsal import Rehearsal
from dunnage_cli.terminal import counted, show
from dunnage_cli.wrapping import paragraphs
from dunnage_sandbox.cluster.reading import labels_of, taints_of
from dunnage_sandbox.cluster.store import key_of, resource_of
from dunnage_sandbox.demo.own_objects import as_new, cluster_objects

_SHORT_NAMES = {
    "Pod": "po",
    "Node": "no",
    "Event": "ev",
    "Deployment": "deploy",
    "StatefulSet": "sts",
    "DaemonSet": "ds",
    "Job": "job",
    "PodDisruptionBudget": "pdb",
    "NodePool": "nodepool",
    "EC2NodeClass": "ec2nc",
}
_KINDS = {
    name: kind
    for kind, short in _SHORT_NAMES.items()
    for name in (short, kind.lower(), resource_of(kind))
}
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_REACTION_SECONDS = 0.1  # for the cluster's controllers and its scheduler

Words = Annotated[list[str], Argument(metavar="KIND [NAME]...", help="Or KIND/NAME.")]
Nodes = Annotated[list[str] | None, Argument(metavar="[NODE]...")]
Namespace = Annotated[
    str | None, Option("--namespace", "-n", metavar="NAME", help="By default, all of them.")
]
Selector = Annotated[str | None, Option("--selector", "-l", metavar="KEY[=VALUE],...")]

app = Typer(
    no_args_is_help=True,
    help="Get, apply, scale, delete, cordon, uncordon, taint or label, as kubectl does.",
)


@app.command()
def get(
    context: Context,
    words: Words,
    namespace: Namespace = None,
    selector: Selector = None,
    everywhere: Annotated[bool, Option("--all-namespaces", "-A")] = False,
) -> None:
    """List pods, nodes, events, workloads or PodDisruptionBudgets."""
    found = _find(context.obj, words, None if everywhere else namespace, selector)
    show(listing(found, context.obj.now()))


@app.command()
def apply(context: Context, files: Files) -> None:
    """Create or replace objects. rbac.yaml need not be at hand."""
    rehearsal: Rehearsal = context.obj
    paths = [path for path in files if Path(path).name != "rbac.yaml" or Path(path).exists()]
    sources, faults = read_objects(paths)
    if not all(fault.warning for fault in faults) or (paths and not sources):
        raise InvalidConfig(faults)
    rbac = {source.file for source in sources if _is_our_role(source.document)}
    others = [source for source in sources if source.file not in rbac]
    objects = [source for source in others if cluster_objects([source])]
    ours = [source for source in others if source.document["kind"] in MODELS.keys() - {"Settings"}]
    if skipped := len(others) - len(objects) - len(ours):
        warn(f"skipped {counted(skipped, 'object')} of kinds that the simulated cluster lacks")
    _apply_configuration(rehearsal, ours)
    _apply(rehearsal, objects)
    if rbac or len(paths) < len(files):
        rehearsal.stack.apply_rbac()
        show(["Dunnage's roles and admission policy are applied"])


@app.command()
def scale(
    context: Context,
    words: Words,
    replicas: Annotated[int, Option(min=0, metavar="N")],
    namespace: Namespace = None,
) -> None:
    """Set the replicas of a Deployment or a StatefulSet."""
    rehearsal: Rehearsal = context.obj
    workloads = _chosen(rehearsal, words, namespace, None, ("Deployment", "StatefulSet"))
    rehearsal.require_room(sum(replicas - one["spec"].get("replicas", 1) for one in workloads))
    _patch(rehearsal, workloads, {"spec": {"replicas": replicas}}, "scaled")


@app.command()
def delete(
    context: Context, words: Words, namespace: Namespace = None, selector: Selector = None
) -> None:
    """Delete objects. A pod gets its grace period, whatever budget it has."""
    rehearsal: Rehearsal = context.obj
    found = _chosen(rehearsal, words, namespace, selector, tuple(_SHORT_NAMES))
    for api_object in found:
        rehearsal.world.cluster.delete(api_object["kind"], key_of(api_object))
    _done(rehearsal, found, "deleted")


@app.command()
def cordon(context: Context, nodes: Nodes = None, selector: Selector = None) -> None:
    """Mark nodes unschedulable."""
    found = _chosen(context.obj, ["nodes", *(nodes or ())], None, selector)
    _patch(context.obj, found, {"spec": {"unschedulable": True}}, "cordoned")


@app.command()
def uncordon(context: Context, nodes: Nodes = None, selector: Selector = None) -> None:
    """Mark nodes schedulable."""
    found = _chosen(context.obj, ["nodes", *(nodes or ())], None, selector)
    _patch(context.obj, found, {"spec": {"unschedulable": None}}, "uncordoned")


@app.command()
def taint(
    context: Context,
    words: Annotated[list[str], Argument(metavar="nodes [NODE]... KEY[=VALUE]:EFFECT|KEY-")],
    selector: Selector = None,
) -> None:
    """Add a taint to nodes, or remove one."""
    *names, written = words
    pair, _, effect = written.removesuffix("-").partition(":")
    key, _, value = pair.partition("=")
    is_removal = written.endswith("-")
    if not key or effect not in ((*_EFFECTS, "") if is_removal else _EFFECTS):
        raise Failure(f"a taint's effect is one of {', '.join(_EFFECTS)}", BAD_INPUT)
    added = [] if is_removal else [{"key": key, "value": value, "effect": effect}]
    nodes = _chosen(context.obj, names, None, selector)
    for node in nodes:
        kept = [
            old for old in taints_of(node) if old["key"] != key or effect not in ("", old["effect"])
        ]
        context.obj.world.cluster.store.patch(node, {"spec": {"taints": [*kept, *added]}})
    _done(context.obj, nodes, "untainted" if is_removal else "tainted")


@app.command()
def label(
    context: Context,
    words: Annotated[list[str], Argument(metavar="KIND [NAME]... KEY=VALUE|KEY-")],
    namespace: Namespace = None,
    selector: Selector = None,
) -> None:
    """Set a label of nodes or pods, or remove one."""
    *names, written = words
    is_removal = written.endswith("-") and "=" not in written
    key, value = (written[:-1], None) if is_removal else key_and_value(written)
    found = _chosen(context.obj, names, namespace, selector, ("Node", "Pod"))
    _patch(context.obj, found, {"metadata": {"labels": {key: value}}}, "labeled")


def create(rehearsal: Rehearsal, documents: Sequence[Json]) -> None:
    """Checks workloads that were made from a command's arguments, and applies them."""
    rehearsal.require_room(sum(document["spec"].get("replicas", 0) for document in documents))
    _apply(rehearsal, [Found(document, "") for document in documents])


def key_and_value(written: str) -> tuple[str, str]:
    """Returns the two parts of `KEY=VALUE`."""
    key, equals, value = written.partition("=")
    if not (key and equals):
        raise Failure(f"a label is written KEY=VALUE, not {written!r}", BAD_INPUT)
    return key, value


def _is_our_role(document: Json) -> bool:
    name = str(dig(document, "metadata", "name"))
    return document["kind"] == "ClusterRole" and name.startswith("dunnage:")


def _apply(rehearsal: Rehearsal, sources: Sequence[Found]) -> None:
    if sources:
        rehearsal.apply(sources, len(validated(sources).cluster.pods))
        _done(rehearsal, list(as_new(cluster_objects(sources))), "applied")


def _apply_configuration(rehearsal: Rehearsal, sources: Sequence[Found]) -> None:
    """Stores pools and the like in the cluster, where only `source: Cluster` reads them."""
    entries = [entry_of(source.document, {}, strict=False) for source in sources]
    for source in sources:
        if not isinstance(dig(source.document, "metadata", "name"), str):
            raise Failure(f"a {source.document['kind']} in {source.file} has no name", BAD_INPUT)
    if sources:
        sound = [entry.sound for entry in entries if entry and entry.sound]
        rehearsal.selected.provide(compile_config(sound))
        rehearsal.world.cluster.apply(*(source.document for source in sources))
        _done(rehearsal, [source.document for source in sources], "applied")
        if not rehearsal.config().settings.reads_cluster:
            warn("Dunnage reads these only under `source: Cluster`; use `apply` without kubectl")


def _find(
    rehearsal: Rehearsal, words: Sequence[str], namespace: str | None, selector: str | None
) -> list[Json]:
    """Returns the objects of a kind that match the selector, and the names if any are given."""
    written, _, first = (words[0] if words else "").partition("/")
    if (kind := _KINDS.get(written.lower())) is None:
        kinds = ", ".join(map(resource_of, _SHORT_NAMES))
        raise Failure(f"the sandbox knows the kinds {kinds}, not {written!r}", BAD_INPUT)
    terms = [term.replace("==", "=").partition("=") for term in (selector or "").split(",") if term]
    if any(set("!() ") & set(key) for key, _, _ in terms):
        raise Failure("a selector here has only terms like KEY and KEY=VALUE", BAD_INPUT)
    found = [
        one
        for one in rehearsal.world.cluster.store[resource_of(kind)].values()
        if namespace is None or one["metadata"].get("namespace", namespace) == namespace
        if all(key in labels_of(one) for key, _, _ in terms)
        if all(labels_of(one)[key] == value for key, equals, value in terms if equals)
    ]
    known = {one["metadata"]["name"] for one in found}
    names = [name for name in (first, *words[1:]) if name]
    for name in names:
        if name not in known:
            raise Failure(f"there is no {kind.lower()} {name}{suggestion(name, known)}", BAD_INPUT)
    return [one for one in found if not names or one["metadata"]["name"] in names]


def _chosen(
    rehearsal: Rehearsal,
    words: Sequence[str],
    namespace: str | None,
    selector: str | None,
    kinds: Sequence[str] = ("Node",),
) -> list[Json]:
    """Returns the objects that a change is for. They must be named or selected, and of `kinds`."""
    found = _find(rehearsal, words, namespace, selector)
    if _KINDS[words[0].partition("/")[0].lower()] not in kinds:
        raise Failure(f"this works on {' and '.join(map(resource_of, kinds))}", BAD_INPUT)
    if not (selector or words[1:] or words[0].partition("/")[2]):
        raise Failure("name the objects, or select them with -l", BAD_INPUT)
    if not selector and len({one["metadata"]["name"] for one in found}) < len(found):
        raise Failure("several namespaces have that name; give -n", BAD_INPUT)
    return found


def _patch(rehearsal: Rehearsal, objects: Sequence[Json], patch: Json, done: str) -> None:
    for api_object in objects:
        rehearsal.world.cluster.store.patch(api_object, patch)
    _done(rehearsal, objects, done)


def _done(rehearsal: Rehearsal, objects: Sequence[Json], done: str) -> None:
    """Lets the cluster react to a change, and says which objects it was made to."""
    rehearsal.run(_REACTION_SECONDS)
    lines = [f"{one['kind'].lower()}/{one['metadata']['name']} {done}" for one in objects]
    show(paragraphs(lines or ["No objects are selected."]))
