import pytest

from dunnage_sandbox.account.account import document_of
from dunnage_sandbox.account.on_moto import moto_account
from dunnage_sandbox.timeline import Timeline

TYPES = ("m5.large", "m5.xlarge", "c5.large", "m6g.large", "g5.xlarge", "inf2.xlarge")


@pytest.fixture
def clock():
    return Timeline()


@pytest.fixture
def account(clock):
    with moto_account(clock, document_of(TYPES)) as account:
        yield account


@pytest.fixture
def ec2(account):
    return account.client("ec2")
