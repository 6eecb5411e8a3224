"""Tests the bearer token for EKS."""

from base64 import urlsafe_b64decode
from urllib.parse import parse_qsl, urlsplit

import boto3
import pytest

from dunnage.kube.token import EksToken
from dunnage_sandbox.timeline import Timeline


@pytest.fixture
def sts():
    return boto3.client("sts", region_name="eu-west-1")


def test_a_token_is_a_presigned_request_that_names_the_cluster(sts):
    prefix, _, encoded = EksToken(sts, "prod", Timeline())().partition(".")
    url = urlsplit(urlsafe_b64decode(encoded + "==").decode())
    query = dict(parse_qsl(url.query))
    assert (prefix, url.hostname) == ("k8s-aws-v1", "sts.eu-west-1.amazonaws.com")
    assert "=" not in encoded
    assert query["Action"] == "GetCallerIdentity"
    assert query["X-Amz-SignedHeaders"] == "host;x-k8s-aws-id"


def test_a_token_is_reused_and_then_renewed_well_before_it_expires(sts):
    clock, signed_at = Timeline(), []
    sts.meta.events.register("before-sign.sts", lambda **_: signed_at.append(clock.elapsed / 60))
    token = EksToken(sts, "prod", clock)
    for _ in range(25):
        token()
        clock.sleep(60)
    assert signed_at == [0, 10, 20]
