"""What a check finds."""

from enum import StrEnum
from typing import NamedTuple


class Verdict(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"
    UNKNOWN = "unknown"  # the operator's own credentials could not look


class Result(NamedTuple):
    verdict: Verdict
    detail: str  # for any verdict but OK, with what to do


def ok(detail: str) -> Result:
    return Result(Verdict.OK, detail)


def warning(detail: str) -> Result:
    return Result(Verdict.WARNING, detail)


def failed(detail: str) -> Result:
    return Result(Verdict.FAILED, detail)
