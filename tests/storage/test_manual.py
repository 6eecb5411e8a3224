import re
from pathlib import Path

import yaml

from dunnage.model.quantity import GIB
from dunnage.planning.disks import size_disk
from tests.storage.builders import a_class, a_type

PAGE = Path(__file__).parents[2] / "docs" / "storage.md"
EXAMPLE = re.compile(r"^\| `(\{.*\})` \| (\d+) \| (\d+)Gi \| (\d+)Gi \|.*\| (\d+)Gi \|$", re.M)


def test_the_sizes_worked_out_in_the_manual_are_right():
    examples = EXAMPLE.findall(PAGE.read_text(encoding="utf-8"))
    assert examples
    for storage, *figures in examples:
        vcpus, requested, images, expected = map(int, figures)
        node_class = a_class(storage=yaml.safe_load(storage))
        disk = size_disk(node_class, a_type(vcpus=vcpus), requested * GIB, images * GIB)
        assert disk.filesystem_gib == expected, storage
