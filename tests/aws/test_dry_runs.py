"""Dry runs of a Fleet request."""

from types import SimpleNamespace

from botocore.session import get_session
from botocore.validate import validate_parameters

from dunnage.aws.dry_runs import DRY_RUNS, dry_run
from dunnage_sandbox import manifests as m
from tests.controllers.worlds import world_of


def sent_by_the_reconciler():
    disk = {"deviceName": "/dev/xvda", "ebs": {"volumeSize": "40Gi", "iops": 4000}}
    spot = m.node_pool(allowed={"karpenter.sh/capacity-type": ["spot"]})
    world = world_of(spot, m.node_class(blockDeviceMappings=[disk]))
    world.lambdas.invoke("reconciler", {"detail-type": DRY_RUNS, "detail": {"request": "1"}})
    world.run(1)
    return world.account.diagnostics.dry_runs


def test_both_requests_are_valid_by_the_sdks_model_of_ec2():
    model, sent = get_session().get_service_model("ec2"), sent_by_the_reconciler()
    for operation, request in zip(("CreateFleet", "RunInstances"), sent, strict=True):
        validate_parameters(request, model.operation_model(operation).input_shape)
    assert sent[1]["BlockDeviceMappings"][0]["Ebs"]["Iops"] == 4000


def test_a_reply_that_is_not_a_dry_runs_is_no_pass():
    request, _ = sent_by_the_reconciler()
    del request["DryRun"]
    assert dry_run(SimpleNamespace(create_fleet=lambda **_: {}), request).code == "NoDryRun"
