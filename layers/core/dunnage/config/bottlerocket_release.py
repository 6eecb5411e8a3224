"""Reads a Bottlerocket release from the name of an image."""

import re

_RELEASE = re.compile(r"bottlerocket(?:@v?|-.*-v)(\d{1,4})\.(\d{1,4})\.\d+", re.ASCII)


def bottlerocket_release(name: str) -> tuple[int, int] | None:
    """Returns the major and minor release that an alias or an AMI's name gives, if any."""
    match = _RELEASE.match(name)
    return (int(match[1]), int(match[2])) if match else None
