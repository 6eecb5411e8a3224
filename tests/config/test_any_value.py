"""Whatever is put in a field, the answer is a configuration or a list of faults."""

import copy
import random

from dunnage.config.faults import InvalidConfig
from dunnage.config.loader import load_config
from dunnage.config.parsing import dig
from dunnage_cli.inputs.files import Found, read_objects
from dunnage_cli.inputs.validation import validated
from tests.config.documents import EXAMPLES

ROUNDS = 200
JUNK = [None, True, -1, 0, 10**18, "", " ", "x", "1.5", "1e99", "$A", "*", "\ud800", [], {}]
JUNK += [[None], [[]], [{}], ["x", 1], {"x": None}, {"x": {"y": []}}, {"": ""}, {"$A": "$B"}]


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for step in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[step], (*path, step))


def spoilt(documents, draw):
    documents = copy.deepcopy(documents)
    for _ in range(draw.randint(1, 2)):
        *above, last = draw.choice(
            [place for place in places(documents) if place[1:] not in ((), ("kind",))]
        )
        dig(documents, *above)[last] = copy.deepcopy(draw.choice(JUNK))
    return documents


def test_junk_is_refused_at_a_named_object_or_else_can_be_stored():
    draw, refusals = random.Random(7), []
    folders = sorted(str(folder) for folder in EXAMPLES.iterdir() if folder.is_dir())
    examples = [[source.document for source in read_objects([folder])[0]] for folder in folders]
    for _ in range(ROUNDS):
        objects = [Found(document, "f") for document in spoilt(draw.choice(examples), draw)]
        try:
            inputs = validated(objects, strict=True)
        except InvalidConfig as invalid:
            refusals.append(invalid.faults)
        else:
            assert load_config(inputs.documents) == inputs.config
    assert all(fault.subject and fault.cause for faults in refusals for fault in faults)
    assert ROUNDS / 2 < len(refusals) < ROUNDS
