"""An eval's page: its scores as a chart and a table, and each attempt."""

from starlette.responses import Response

from wakeline.contracts.evaluation import SKIP_CAUSES
from wakeline.contracts.gateway import NoInput
from wakeline.gateway.dashboard.score_chart import lay_out
from wakeline.gateway.dashboard.site import PageContext, PageRoute
from wakeline.gateway.rest.evals import get_eval


async def evaluation(context: PageContext, eval_id: str) -> Response:
    found = await get_eval(context.gateway, NoInput(), eval_id)
    return await context.page("eval.html", eval=found, chart=lay_out(found.scores), skip_causes=SKIP_CAUSES)


PAGES = (PageRoute("/evals/{eval_id}", "read", evaluation),)
