"""The manual's links lead somewhere, and its commands exist."""

import re
from collections import Counter
from pathlib import Path

import pytest
from typer.main import get_command

from dunnage_cli.main import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)
SPAN = re.compile(r"`([^`]+)`")
DUNNAGE = get_command(app)

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """Returns the anchors that GitHub gives a page's headings. It numbers those that repeat."""
    headings = re.findall(r"^#+ (.*)$", prose(page), re.M)
    slugs = Counter(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings)
    return {*slugs, *(f"{slug}-{n}" for slug, count in slugs.items() for n in range(1, count))}


def broken_links(page):
    for link in re.findall(r"\]\((?!\w+:)([^)]+)\)", SPAN.sub("", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


def command_lines(page):
    """Yields the arguments of each `dunnage` in a page's shell blocks and code spans."""
    lines = [" ".join(span.split()) for span in SPAN.findall(prose(page))]
    for language, block in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language in ("sh", "console"):
            lines += block.replace("\\\n", " ").splitlines()
    for line in lines:
        for part in re.split(r" \| |&&|;", line.partition(" #")[0]):
            if found := re.match(r"\s*(\$ )?(\S*bin/)?dunnage (.+)", part):
                yield [word.strip("[]") for word in found[3].split()]


def faults_of(arguments):
    command = DUNNAGE
    for word in arguments:
        if word.startswith("-") and word != "-":
            flags = [flag for parameter in command.params for flag in parameter.opts]
            if word.partition("=")[0] not in (*flags, "-h", "--help"):
                yield f"{command.name} has no flag {word}"
        elif subcommands := getattr(command, "commands", None):
            if word not in subcommands:
                yield f"{command.name} has no command {word}"
                return
            command = subcommands[word]
        elif word.startswith(("examples/", "docs/")) and not (ROOT / word).exists():
            yield f"there is no {word}"


def wrong_commands(page):
    return [fault for arguments in command_lines(page) for fault in faults_of(arguments)]


@every_page
def test_every_relative_link_and_anchor_resolves(page):
    assert list(broken_links(page)) == []


@every_page
def test_every_command_line_names_a_real_command_with_real_flags(page):
    assert wrong_commands(page) == []


def test_the_checks_find_what_is_wrong_with_a_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `heading`\n"
        "[Sound](#a-heading), [outside](https://example.com), [lost](gone.md) and [an\n"
        "anchor](page.md#absent). Run `dunnage ledger\nmend` or `dunnage drain [--wait]`.\n"
        "```sh\n"
        "cat x | .venv/bin/dunnage plan -f examples/gone \\\n"
        "  --fast  # not --slow\n"
        "```\n"
    )
    assert list(broken_links(page)) == ["gone.md", "page.md#absent"]
    assert wrong_commands(page) == [
        "ledger has no command mend",
        "there is no examples/gone",
        "plan has no flag --fast",
    ]
