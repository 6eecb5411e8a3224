"""Classes, templates and launches for an account from the sandbox."""

from dunnage.aws.discovery import Discovery
from dunnage.aws.fleet import FleetOrder, fleet_request, send
from dunnage.aws.templates import Templates, TemplateSpec
from dunnage.model.disks import Disk, Volume
from dunnage.model.labels import ARCH
from dunnage.model.node_classes import NodeClass, SelectorTerm
from dunnage_sandbox.account.account import CLUSTER, NODE_ROLE
from dunnage_sandbox.timeline import START
from tests.builders import ZONE_A

DISK = Disk((Volume("/dev/xvda", 20),), 20, 0.002)


def tagged(**tags):
    return SelectorTerm(tags=tuple(tags.items()))


def node_class(**fields):
    discovered = (tagged(**{"karpenter.sh/discovery": CLUSTER.name}),)
    defaults = {
        "image_terms": (SelectorTerm(alias="al2023@latest"),),
        "subnet_terms": discovered,
        "security_group_terms": discovered,
        "instance_profile": NODE_ROLE,
    }
    return NodeClass("default", **defaults | fields)


def supply(account, **fields):
    discovery = Discovery(account.client("ec2"), account.client("ssm"), account.cluster, START)
    return discovery.supply(node_class(**fields))


def spec(account, of=None, **fields):
    discovered = supply(account)
    defaults = {
        "security_groups": discovered.security_groups,
        "image": discovered.image_for({ARCH: "amd64"}).id,
        "disk": DISK,
        "user_data": "#!/bin/sh",
    }
    return TemplateSpec(of or node_class(), **defaults | fields)


def request(account, *types, count=1, token="token", capacity_type="on-demand", **of_template):
    template_spec = spec(account, **of_template)
    template = Templates(account.client("ec2"), CLUSTER.name).ensure(template_spec)
    order = FleetOrder(
        cluster_name=CLUSTER.name,
        launch_id="launch-1",
        token=token,
        pool="default",
        node_class=template_spec.node_class,
        subnet=account.network.subnet_in(ZONE_A).id,
        capacity_type=capacity_type,
        count=count,
        choices=tuple((template, name) for name in types or ("m5.large",)),
    )
    return fleet_request(order)


def launch(account, *types, **fields):
    return send(account.client("ec2", retries=False), request(account, *types, **fields))


def launched(account, **fields):
    return [instance.id for instance in launch(account, **fields).instances]


def stranger(account, tags=None):
    """An instance that is not ours."""
    template = {"ImageId": account.images.add("theirs")}
    subnet = account.network.subnet_in(ZONE_A).id
    return account.ec2.launch("m5.large", subnet, template, tags or {})


def failing(error):
    def operation(**_):
        raise error

    return operation
