"""Each incident of the runbook is a script that raises it, follows the advice, and sees it end."""

import re
from pathlib import Path

import pytest

from tests.stack.stacks import Stack

ROOT = Path(__file__).parents[2]
SCRIPTS = {file.stem: file.read_text() for file in sorted(ROOT.glob("docs/incidents/*.txt"))}


def incidents():
    """Yields each heading of the runbook from its alarms on, and each row of their tables."""
    text = (ROOT / "docs/runbook.md").read_text().partition("## Alarms")[2].replace("`", "")
    for section in re.split(r"^#{2,3} ", text, flags=re.MULTILINE)[1:]:
        heading = section.partition("\n")[0]
        if heading != "Other situations":
            yield heading
        if heading != "Going back to shadow mode":  # whose rows are effects
            rows = re.findall(r"^\| (.+?) \|", section.partition("|---")[2], re.MULTILINE)
            yield from (f"{heading} / {row}" for row in rows)


def test_every_incident_has_a_script_and_every_script_an_incident():
    named = {name for script in SCRIPTS.values() for name in re.findall(r"# Runbook: (.+)", script)}
    known = set(incidents())

    def meant(name):
        return {one for one in known if one == name or ("/" in name and one.startswith(name))}

    assert [name for name in named if len(meant(name)) != 1] == []
    assert known - set().union(*map(meant, named)) == set()
    assert all("# Runbook: " in script for script in SCRIPTS.values())


@pytest.mark.parametrize("resource", Stack().of_type("AWS::CloudWatch::Alarm"))
def test_a_script_waits_for_each_alarm_and_then_for_its_end(resource):
    name = resource.removesuffix("Alarm")
    both = re.compile(
        rf"^wait \S+ for alarm {name}$.*^wait \S+ for no alarm( {name})?$", re.M | re.S
    )
    assert any(map(both.search, SCRIPTS.values()))


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_goes_as_it_says_within_80_columns(sandbox, monkeypatch, name):
    monkeypatch.chdir(ROOT)
    ran = sandbox(SCRIPTS[name])
    for alarm in re.findall(r"for alarm (\w+)", SCRIPTS[name]):
        assert f"alarm {alarm} is raised" in ran.err
