"""What a class's nodes turned out to lack is allowed for in every later plan."""

import pytest

from dunnage.model.labels import INSTANCE_TYPE
from dunnage.model.quantity import GIB
from dunnage.model.resources import MEMORY
from dunnage.model.supply import Build, Shortfall
from tests.builders import pod, resources
from tests.planning.plans import planned, supply, types

XLARGE = [pod(node_selector={INSTANCE_TYPE: "m5.xlarge"})]


def lacking(digest="class-default", observed=None, **fields):
    return supply(shortfalls={digest: Shortfall(**fields)}, observed=observed or {})


def option(**fields):
    return planned(XLARGE, **fields).launches[0].planned


@pytest.mark.parametrize("part", ["allocatable", "daemons"])
def test_a_shortfall_leaves_less_room_on_every_type_of_its_class(part):
    large, missing = [pod(cpu="3")], {part: resources(2)}
    assert types(planned(large, supply=lacking("class-other", **missing))) == ["c5.xlarge"]
    assert types(planned(large, supply=lacking(**missing))) == ["m5.2xlarge"]


def test_an_option_shows_what_kubelet_lacks_and_keeps_its_user_data():
    missing = resources(1, "1Gi", pods=3)
    corrected = option(supply=lacking(allocatable=missing, daemons=resources("500m")))
    assert corrected.allocatable == option().allocatable - missing
    assert corrected.kubelet == option().kubelet


@pytest.mark.parametrize(("observed_gib_less", "gib_less"), [(0, 2), (2, 2), (3, 3)])
def test_memory_that_was_observed_is_not_corrected_twice(observed_gib_less, gib_less):
    estimate = option().allocatable[MEMORY]
    observed = {Build("class-default", "m5.xlarge", ""): estimate - observed_gib_less * GIB}
    corrected = option(supply=lacking(observed=observed, allocatable=resources(memory="2Gi")))
    assert corrected.allocatable[MEMORY] == estimate - gib_less * GIB
