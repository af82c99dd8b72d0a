"""What a person is shown with a plan: the commands and why they were chosen, and why the base may be red."""

from collections.abc import Iterator

from wakeline.contracts.conductor import GateOpened
from wakeline.contracts.planner import PlanSubmitted
from wakeline.services.conductor import corrections
from wakeline.services.conductor.state.board import Board, Round
from wakeline.services.kit.suite_output import advice_on, red_base, without_passes
from wakeline.services.kit.text import clip

MAX_FAILURES_SHOWN = 4
MAX_OUTPUT_CHARS = 4000
NOTHING_RUNS = "No test is known to run at the base commit. If its environment is the cause, mend that first."
CORRECTS = "Approving this plan also changes the commands that judge the work. They must check no less than before."


def gate(board: Board, current: Round, plan: PlanSubmitted) -> GateOpened:
    count, red = f"{len(plan.tasks)} task{'s' * (len(plan.tasks) > 1)}", red_base(board.session)
    flags = [NOTHING_RUNS] if red and not (red.counts or {}).get("passed") else []
    title = f"A new plan: {count}" if board.tasks else f"The plan: {count}"
    return GateOpened(
        gate_id=f"plan{plan.round}" + (f".{current.showings + 1}" if current.showings else ""),
        kind="plan",
        title=f"{title}, and a correction of the commands" if current.correction else title,
        text="\n\n".join(filter(None, _paragraphs(board, current, plan))),
        tasks=plan.tasks,
        flags=(*flags, *([CORRECTS] if current.correction else [])),
    )


def _paragraphs(board: Board, current: Round, plan: PlanSubmitted) -> Iterator[str]:
    session = board.session
    yield plan.summary
    if plan.test and session.commands.test is None:
        yield f"Test command: {plan.test}" + (f"\nSet-up command: {plan.setup}" if plan.setup else "")
    surroundings = session.base_result.surroundings if session.base_result else ()
    yield "\n".join([*(session.brief.reasons if session.brief else ()), *surroundings])
    failed = (
        [part for part in red.each_part if not (part.passed or part.no_tests)] if (red := red_base(session)) else []
    )
    for part in failed[:MAX_FAILURES_SHOWN]:
        yield f"{part.title} fails at the base, before any change.{part.never_ran} {advice_on(part)}"
        yield clip(without_passes(part.output).strip(), MAX_OUTPUT_CHARS // len(failed[:MAX_FAILURES_SHOWN]))
    if current.correction:
        yield "\n  ".join(["The planner proposes to correct the commands:", *corrections.in_words(current.correction)])
