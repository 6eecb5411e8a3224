"""Builds HTML and SVG as a tree, so that no name or message can be taken for markup."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element

from dunnage_cli.terminal import plain

Child = str | Element | None | Iterable["Child"]


def tag(name: str, /, *children: Child, **attributes: object) -> Element:
    """Returns an element. `name` may end in classes, as in `td.number`; `_` in a key is a dash."""
    kind, *classes = name.split(".")
    written = {key.replace("_", "-"): plain(value).plain for key, value in attributes.items()}
    element = Element(kind, written | ({"class": " ".join(classes)} if classes else {}))
    _append(element, children)
    return element


def _append(element: Element, child: Child) -> None:
    if isinstance(child, Element):
        element.append(child)
    elif isinstance(child, str) and len(element):
        element[-1].tail = (element[-1].tail or "") + plain(child).plain
    elif isinstance(child, str):
        element.text = (element.text or "") + plain(child).plain
    else:
        for part in child or ():
            _append(element, part)
