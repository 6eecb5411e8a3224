"""`dunnage savings` on files. The fixtures are those of the other commands that read files."""

import json

import pytest

from tests.config.conftest import dunnage, exact  # noqa: F401

NOW = ("--now", "2026-08-03T12:00:00Z")


@pytest.fixture
def saved(dunnage):  # noqa: F811
    def run(given, *options):
        return json.loads(dunnage("savings", given, *NOW, *options, "-o", "json").out)

    return run
