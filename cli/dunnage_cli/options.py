"""Defines the options that several commands take."""

from enum import StrEnum
from typing import Annotated

from typer import Argument, Option


class Fate(StrEnum):
    """The choice of what `uninstall` does with the nodes."""

    DRAIN = "drain"
    LEAVE = "leave"


class Markup(StrEnum):
    """The syntax in which `import` prints documents."""

    YAML = "yaml"
    JSON = "json"


class Format(StrEnum):
    """The form in which a command prints its report."""

    TABLE = "table"
    JSON = "json"


class ReportFormat(StrEnum):
    """The form in which `savings` prints its report."""

    TABLE = "table"
    JSON = "json"
    HTML = "html"


class Activity(StrEnum):
    """A kind of work that can be paused."""

    LAUNCHES = "launches"
    REMOVALS = "removals"


Only = Annotated[Activity | None, Argument(metavar="ACTIVITY", help="Both when left out.")]
Pools = Annotated[
    list[str] | None,
    Option("--pool", metavar="NAME", help="Repeats. Every pool when left out."),
]
Output = Annotated[Format, Option("--output", "-o", help="For people, or for programs.")]
Files = Annotated[
    list[str],
    Option(
        "--filename",
        "-f",
        metavar="PATH",
        help="A YAML or JSON file, a folder of them, or - for standard input. Repeats.",
    ),
]
Values = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="NAME=VALUE",
        help="Fills ${NAME}, $NAME and <<NAME>> in the configuration, userData aside. Repeats.",
    ),
]
CatalogFile = Annotated[
    str | None,
    Option(
        "--catalog",
        metavar="FILE",
        help="Instance types and prices. The default is a small, approximate one of us-east-1.",
    ),
]
