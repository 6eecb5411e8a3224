"""Defines the result of one of `dunnage doctor`'s checks."""

from enum import StrEnum
from typing import NamedTuple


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


def ok(detail: str) -> Result:
    return Result(Verdict.OK, detail)


def warning(detail: str) -> Result:
    return Result(Verdict.WARNING, detail)


def failed(detail: str) -> Result:
    return Result(Verdict.FAILED, detail)
