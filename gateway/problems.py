"""Errors as one line for a person, and as the problem documents that the API gives."""

from http import HTTPStatus

from pydantic import ValidationError
from starlette.exceptions import HTTPException

from wakeline.contracts.base import Refused, Unavailable
from wakeline.contracts.gateway import Problem
from wakeline.contracts.store import STALE_CURSOR
from wakeline.contracts.validation import explain

STATUSES = {
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "conflict": 409,
    "fenced": 409,
    "not_live": 409,
    STALE_CURSOR: 409,
    "too_large": 413,
    "internal": 500,
    "damaged": 500,
    "unavailable": 503,
    "upgrade_needed": 503,
    "storage": 507,
}
"""Any other refusal is about what was asked for, and gets 422."""


def problem(code: str, detail: str) -> Problem:
    status = HTTPStatus(STATUSES.get(code, 422))
    return Problem(title=status.phrase, status=status, code=code, detail=detail)


def reason_of(error: Exception) -> str:
    return explain(error) if isinstance(error, ValidationError) else str(error)


def problem_of(error: Exception) -> Problem:
    match error:
        case Refused():
            return problem(error.code, error.detail)
        case ValidationError():
            return problem("invalid", explain(error))
        case Unavailable():
            return problem("unavailable", str(error))
        case HTTPException():
            return problem("method_not_allowed" if error.status_code == 405 else "not_found", error.detail)
    return problem("internal", f"the gateway failed with {type(error).__name__}; its log has the details")
