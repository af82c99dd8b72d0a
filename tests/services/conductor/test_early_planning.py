"""On a large tree planning begins before the test command is known to start. The session waits if it cannot."""

import pytest

from tests.support.crew import finish
from tests.support.stage import Stage, spec
from wakeline.contracts.check_results import CommandResult
from wakeline.contracts.session import SessionSuspended
from wakeline.contracts.workspace import ChecksCompleted, ChecksUnderway
from wakeline.services.conductor.decisions import decide
from wakeline.services.conductor.outcome import refusal


@pytest.mark.parametrize(
    ("announced", "cannot_run", "waits"),
    [([True], "not found", True), ([True], None, False), ([True, False], "not found", False)],
)
def test_a_command_that_never_started_stops_the_session_and_keeps_its_work(announced, cannot_run, waits):
    stage = Stage([spec("T1")], lambda agent: None if agent.steps else finish())
    check = stage.session.base_check
    stage.add(check, *(ChecksUnderway(**check.subject, is_preparing=each) for each in announced))
    stage.play()
    assert stage.board.has_spent and not refusal(stage.board)

    test = CommandResult(command="pytest", exit_code=127, timed_out=False, seconds=0, output="", cannot_run=cannot_run)
    stage.add(ChecksCompleted(**check.subject, test=test, lint=None))

    stops = [event.cause for event in decide(stage.board) if isinstance(event, SessionSuspended)]
    assert not refusal(stage.board) and stops == ["checks"] * waits
