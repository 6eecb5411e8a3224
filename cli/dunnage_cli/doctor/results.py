"""Defines the result of one of `dunnage doctor`'s checks."""

from enum import StrEnum
from typing import NamedTuple, NotRequired, TypedDict


class Verdict(StrEnum):
    """The outcome of a check."""

    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"
    UNKNOWN = "unknown"  # the operator's own credentials could not look


class Result(NamedTuple):
    """A check's outcome, with what it found."""

    verdict: Verdict
    detail: str  # unless the verdict is OK, it includes what to do


class CheckReport(TypedDict):
    """A check's name and result."""

    check: str
    verdict: Verdict
    detail: str
    console: NotRequired[list[str]]  # its last lines, with the first failure of a probe


def ok(detail: str) -> Result:
    return Result(Verdict.OK, detail)


def warning(detail: str) -> Result:
    return Result(Verdict.WARNING, detail)


def failed(detail: str) -> Result:
    return Result(Verdict.FAILED, detail)
