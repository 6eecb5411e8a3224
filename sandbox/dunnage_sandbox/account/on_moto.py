"""Builds the simulated account on moto, where real boto3 clients reach it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import Any
from unittest import mock

import boto3
from botocore import xform_name
from botocore.awsrequest import AWSResponse
from botocore.exceptions import ClientError
from moto import mock_aws
from moto.ec2.models import ec2_backends

from dunnage.config.builtin_catalog import builtin_document
from dunnage.model.supply import ClusterInfo
from dunnage_sandbox.account.account import CLUSTER, Account, Operations
from dunnage_sandbox.account.memory import ACCOUNT_ID
from dunnage_sandbox.timeline import Timeline

# One session, as each parses the services' models anew. Whatever the environment holds, its
# credentials are good for nothing.
_SESSION = boto3.Session("sandbox", "sandbox")
_ENVIRONMENT = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "true",
    "MOTO_EC2_LOAD_DEFAULT_AMIS": "false",
}


class _Moto:
    def __init__(self, region: str) -> None:
        self._region = region
        self._clients: dict[str, Any] = {}

    def new_client(self, service: Any) -> Any:
        return _SESSION.client(service, region_name=self._region)

    def client(self, service: str) -> Any:
        if service not in self._clients:
            self._clients[service] = self.new_client(service)
        return self._clients[service]

    def amend_image(
        self, image_id: str, owner: str, created: datetime, tags: Mapping[str, str]
    ) -> None:
        image = ec2_backends[ACCOUNT_ID][self._region].amis[image_id]
        image.owner_id, image.creation_date = owner, created
        image.add_tags(dict(tags))


class _MotoAccount(Account):
    def __init__(self, clock: Timeline, document: Mapping[str, Any], cluster: ClusterInfo) -> None:
        self._moto = _Moto(document["region"])
        self._clients: dict[str, Any] = {}
        super().__init__(clock, document, cluster=cluster, backend=self._moto)

    def client(self, service: str, *, retries: bool = True) -> Any:
        """Returns a boto3 client, which checks each request. It never retries our answers."""
        if service not in self._clients:
            client = self._clients[service] = self._moto.new_client(service)
            client.meta.events.register_last("before-parameter-build.*.*", _remember)
            layer = self.layer.setdefault(service, {})
            client.meta.events.register_last("before-call.*.*", partial(_answer, layer))
        return self._clients[service]


@contextmanager
def moto_account(
    clock: Timeline, document: Mapping[str, Any] | None = None, *, cluster: ClusterInfo = CLUSTER
) -> Iterator[Account]:
    """Yields an account on moto. There can be one at a time, as moto's state is global."""
    settings: Any = {"core": {"reset_boto3_session": False}}
    with mock.patch.dict(os.environ, _ENVIRONMENT), mock_aws(config=settings):
        yield _MotoAccount(clock, document or builtin_document(), cluster)


def _remember(params: dict[str, Any], context: dict[str, Any], **_: Any) -> None:
    context["arguments"] = params


def _answer(layer: Operations, model: Any, context: dict[str, Any], **_: Any) -> Any:
    operation = layer.get(xform_name(model.name))
    if operation is None:
        return None
    try:
        reply: Any = operation(**context["arguments"]) | {
            "ResponseMetadata": {"HTTPStatusCode": 200}
        }
    except ClientError as error:
        reply = error.response
    headers: Any = {}
    return AWSResponse("", reply["ResponseMetadata"]["HTTPStatusCode"], headers, None), reply
