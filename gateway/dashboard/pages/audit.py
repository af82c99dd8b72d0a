"""A box for SQL over the log."""

import tomllib

from starlette.responses import Response

from wakeline.contracts.audit import Query, QueryResult
from wakeline.gateway.audit.service import query
from wakeline.gateway.audit.spreadsheet import csv_lines
from wakeline.gateway.dashboard.mount import FOLDER
from wakeline.gateway.dashboard.site import PageContext, PageRoute
from wakeline.gateway.rest.endpoint import read_body

SHOWN_ROWS = 500
EXAMPLES: dict[str, str] = tomllib.loads((FOLDER / "examples.toml").read_text(encoding="utf-8"))


async def audit(context: PageContext) -> Response:
    return await context.page("audit.html", examples=EXAMPLES, sql=context.request.query_params.get("sql", ""))


async def table(context: PageContext) -> Response:
    return await context.fragment("audit_result.html", result=await _run(context), shown=SHOWN_ROWS)


async def spreadsheet(context: PageContext) -> Response:
    result = await _run(context)
    return Response("".join(csv_lines(result)), headers={"Truncated": result.truncated or ""}, media_type="text/csv")


async def _run(context: PageContext) -> QueryResult:
    return await query(context.gateway, Query.model_validate_json(await read_body(context.request)))


PAGES = (
    PageRoute("/audit", "read", audit),
    PageRoute("/audit/table", "read", table, "POST"),
    PageRoute("/audit/csv", "read", spreadsheet, "POST"),
)
