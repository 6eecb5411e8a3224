"""The report as a terminal and a browser show it."""

from html.parser import HTMLParser

import pytest

from tests.savings.clusters import in_group, large_node, pool, underused

HOSTILE = '</style><script>alert(1)</script><img src=x onerror="a">&amp;\'\x1b[2J\u00e9'
SHOWN = HOSTILE.replace("\x1b", r"\x1b")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.texts.append(data)


def named(name):
    """A cluster in which a node, a pod, a node group and an instance type all have this name."""
    return [
        *underused(1, name, pool=None, pods={"protected": True, "cpu": "15"}),
        *in_group(2, f"{name}-group"),
        large_node("odd", name, pool=None),
    ]


def test_names_stay_text_in_the_page(dunnage, exact):
    page, usual = (
        Page(dunnage("savings", named(name), *exact, "-o", "html").out) for name in (HOSTILE, "a")
    )
    assert (page.tags, page.attributes) == (usual.tags, usual.attributes)
    assert {f"{SHOWN}-0", f"nodegroup/{SHOWN}-group", SHOWN} <= set(page.texts)


def test_the_page_has_the_figures_and_charts_and_loads_nothing(dunnage, saved, exact):
    given = [*pool(), *underused(2)]
    written = dunnage("savings", given, *exact, "-o", "html").out
    page = Page(written)

    assert f"would save ${saved(given, *exact)['monthlySaving']:,.0f} a month" in written
    assert "svg" in page.tags
    assert written.isascii()
    assert page.attributes.isdisjoint({"src", "href"})
    assert not any(word in written for word in ("<script", "url(", "@import"))


@pytest.mark.parametrize("given", [pool(), [*pool(), large_node("odd", "zz9.large")]])
def test_a_report_with_no_cost_to_divide_by_is_still_printed(dunnage, exact, given):
    for output in ("table", "html"):
        assert "would save" not in dunnage("savings", given, *exact, "-o", output).out


def test_the_table_fits_80_columns_whatever_its_names(dunnage, exact):
    shown = dunnage("savings", named(HOSTILE * 2), *exact).out
    assert max(map(len, shown.splitlines())) <= 80
    assert "\x1b" not in shown


def test_there_is_a_progress_bar_only_in_a_terminal(dunnage, exact, monkeypatch):
    given = [*pool(), *underused(1)]
    piped = dunnage("savings", given, *exact, "-o", "html")
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    watched = dunnage("savings", given, *exact, "-o", "html")

    assert piped.err == ""
    assert "Pricing option" in watched.err
    assert Page(watched.out).tags == Page(piped.out).tags
