"""A box for SQL over the log."""

import tomllib

from starlette.responses import Response

from wakeline.contracts.audit import Query, QueryResult
from wakeline.gateway.audit.endpoints import query
from wakeline.gateway.audit.spreadsheet import csv_lines
from wakeline.gateway.dashboard.mount import FOLDER
from wakeline.gateway.dashboard.page import Page, Visit
from wakeline.gateway.rest.endpoint import read_body

SHOWN_ROWS = 500
EXAMPLES: dict[str, str] = tomllib.loads((FOLDER / "examples.toml").read_text(encoding="utf-8"))


async def audit(visit: Visit) -> Response:
    return await visit.page("audit.html", examples=EXAMPLES, sql=visit.request.query_params.get("sql", ""))


async def table(visit: Visit) -> Response:
    return await visit.fragment("audit_result.html", result=await _run(visit), shown=SHOWN_ROWS)


async def spreadsheet(visit: Visit) -> Response:
    result = await _run(visit)
    return Response("".join(csv_lines(result)), headers={"Truncated": result.truncated or ""}, media_type="text/csv")


async def _run(visit: Visit) -> QueryResult:
    return await query(visit.gateway, Query.model_validate_json(await read_body(visit.request)))


PAGES = (Page("/audit", audit), Page("/audit/table", table, "POST"), Page("/audit/csv", spreadsheet, "POST"))
