import os

import pytest

from tests.control_plane.rig.plane import control_plane
from tests.control_plane.rig.programs import UnavailableError, programs
from tests.control_plane.rig.stack import FUNCTION_USERS, deployed


@pytest.fixture(scope="session")
def _shared_plane():
    try:
        programs()
    except UnavailableError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"NOT TESTED ON A REAL CONTROL PLANE: {error}")
    with control_plane(FUNCTION_USERS) as plane:
        yield plane


@pytest.fixture(scope="module")
def plane(_shared_plane):
    """etcd and kube-apiserver, with no nodes and no workloads."""
    _shared_plane.reset()
    return _shared_plane


@pytest.fixture
def stack(plane, request):
    """Dunnage, deployed on an empty cluster. No test passes on more than the shipped RBAC."""
    plane.reset()
    with deployed(plane, moto_table=getattr(request, "param", "") == "moto-table") as stack:
        yield stack
    assert stack.denied == []
