"""Reads evals. Only `wakeline eval` starts one, since it needs the repository's history."""

from wakeline.contracts import gateway as api
from wakeline.contracts.evaluation import EvalOpened, EvalPage, EvalSummary, EvalView
from wakeline.contracts.model import evaluation
from wakeline.contracts.store import ReadEvents
from wakeline.gateway.rest.endpoint import Endpoint, Gateway
from wakeline.gateway.views.evals import eval_view

MAX_LISTED = 50


async def list_evals(gateway: Gateway, _: api.NoInput) -> EvalPage:
    """The 50 newest evals."""
    found = []
    async for envelope in gateway.log.scan(ReadEvents(types=(EvalOpened.WIRE,), newest_first=True, limit=MAX_LISTED)):
        if isinstance(opened := envelope.event, EvalOpened):
            repo, setups = opened.request.repo, tuple(setup.name for setup in opened.request.setups)
            found.append(EvalSummary(eval_id=envelope.session_id, repo=repo, started=envelope.time, setups=setups))
        if len(found) == MAX_LISTED:
            break
    return EvalPage(evals=tuple(found))


async def get_eval(gateway: Gateway, _: api.NoInput, eval_id: str) -> EvalView:
    """An eval's tasks, attempts and scores."""
    history = [envelope async for envelope in gateway.log.read(session_id=eval_id)]
    return eval_view(evaluation.fold(history, eval_id), await gateway.batches.view(eval_id))


ENDPOINTS = (
    Endpoint("GET", "/evals", "read", api.NoInput, EvalPage, list_evals),
    Endpoint("GET", "/evals/{eval_id}", "read", api.NoInput, EvalView, get_eval),
)
