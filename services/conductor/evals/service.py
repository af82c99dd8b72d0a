"""Opens an eval, and keeps its batch supplied with items while a runner works through them."""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from wakeline.contracts.base import Event
from wakeline.contracts.batches import BatchEvent, BatchOpened, RunBatch, Terms
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.evaluation import CHECKS_PER_TASK, EvalEvent, EvalOpened, NewEval, ReadHistory
from wakeline.contracts.model import batch, evaluation
from wakeline.contracts.model.evaluation import Evaluation
from wakeline.contracts.session import CancelRequested
from wakeline.event_store.client import Log
from wakeline.services.conductor.evals import decisions
from wakeline.services.conductor.evals.readings import Readings, ReadIssue
from wakeline.services.conductor.opening.preparation import Preparation
from wakeline.services.conductor.service import CONDUCTOR

POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Evaluator:
    log: Log
    prepare: Preparation

    async def draft(self, request: NewEval) -> EvalOpened:
        """Refuses a set-up that cannot work, and reads the history. Nothing is recorded yet."""
        for setup in request.setups:
            started = await self.prepare.start(decisions.start_of(request, setup, "An eval", None))
        history = await self.prepare.ask(
            ReadHistory(
                worker=self.prepare.worker,
                repository=started.repository,
                test_paths=started.commands.test_paths,
                candidates=CHECKS_PER_TASK * max(request.last, 2),
            )
        )
        return EvalOpened(request=request, commits=history.commits)

    async def open(self, draft: EvalOpened, terms: Terms, by: str) -> str:
        eval_id = f"eval-{secrets.token_hex(4)}"
        first = [BatchOpened(kind="eval", by=by), batch.set_terms(batch.UNOPENED, terms, by, datetime.now(UTC)), draft]
        await self.log.append(eval_id, CONDUCTOR.name, first, expected=batch.Batch(id=eval_id).as_it_is)
        return eval_id

    async def reopen(self, eval_id: str, terms: Terms, by: str) -> None:
        state = await self._read(eval_id)
        events = [batch.set_terms(state.batch, terms, by, datetime.now(UTC)), *decisions.retry(state)]
        await self.log.append(state.batch.id, CONDUCTOR.name, events, expected=_versions(state, events))

    async def run(self, eval_id: str, read_issue: ReadIssue, tell: Callable[[Envelope], None]) -> None:
        """Until the eval is finished, or its batch can start nothing more."""
        readings, state, asked_at = Readings(self.log, self.prepare, read_issue), await self._read(eval_id), 0
        cancelled: set[str] = set()
        while True:
            state = await self._advance(state, readings, tell)
            for session_id in set(decisions.abandoned(state)) - cancelled:
                await self.log.append(session_id, "worker", [CancelRequested(by=decisions.BY)])
                cancelled.add(session_id)
            if decisions.is_at_rest(state):
                return
            if state.seq > asked_at:  # A runner leaves a batch that has no item left, so it is asked again.
                await self.log.bus.ask(RunBatch(worker=self.prepare.worker, batch_id=eval_id))
                asked_at = state.seq
            await asyncio.sleep(POLL_SECONDS)

    async def _advance(self, state: Evaluation, readings: Readings, tell: Callable[[Envelope], None]) -> Evaluation:
        """Records all that the log now allows."""
        while True:
            async for envelope in self.log.read(session_id=state.batch.id, after=state.seq):
                state = evaluation.evolve(state, envelope)
                tell(envelope)
            match decisions.due(state):
                case [decisions.ReadCheck() as check, *_]:
                    events = await readings.of_check(check)
                case [decisions.ReadAttempt() as attempt, *_]:
                    events = await readings.of_attempt(state, attempt)
                case _:
                    events = decisions.decide(state)
            if not events:
                return state
            await self.log.try_append(state.batch.id, CONDUCTOR.name, events, expected=_versions(state, events))

    async def _read(self, eval_id: str) -> Evaluation:
        return evaluation.fold(await self.log.history(eval_id), eval_id)


def _versions(state: Evaluation, events: Sequence[Event]) -> dict[str, int]:
    """Of the streams that the events go to, as `state` has them."""
    versions = {EvalEvent.STREAM: state.version, BatchEvent.STREAM: state.batch.version}
    return {f"{state.batch.id}/{event.stream}": versions[event.stream] for event in events}
