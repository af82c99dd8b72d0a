from io import StringIO

import pytest
from rich.console import Console

from tests.gateway.story import AGENT, live
from wakeline.cli.terminal.board import activity
from wakeline.cli.terminal.live import Replies
from wakeline.contracts.gateway import AgentView
from wakeline.contracts.live import EXPIRY_SECONDS

WAITING = AgentView(**AGENT, role="coder", model="m", activity="thinking")


@pytest.mark.parametrize(
    ("frames", "doing", "lines"),
    [
        ([], "thinking", []),
        ([live(thinking="Hmm")], "thinking", ["Hmm"]),
        ([live(thinking="Hmm"), live("So", thinking="Hmm")], "writing", ["So"]),
        ([live("1\n2\n\n3\r\n4\n")], "writing", ["2", "3", "4"]),
        ([live("word " * 100 + "end")], "writing", ["word word word word", "word word word word", "end"]),
        ([live("\x1b[2J[red]a\r")], "writing", [r"\x1b[2J[red]a\r"]),
        ([live("Dropped"), live()], "thinking", []),
        ([live("Done"), live(ended=True)], "thinking", []),
        ([live("Theirs", agent_id="other")], "thinking", []),
    ],
)
def test_an_agent_is_shown_with_the_last_lines_of_its_latest_frame(frames, doing, lines):
    replies, page = Replies(), StringIO()
    for frame in frames:
        replies.add(frame)

    Console(file=page, width=24).print(activity(WAITING, replies.of(WAITING)))

    assert page.getvalue().splitlines() == [f"  coder T1: {doing}", *(f"    {line}" for line in lines)]


def test_a_reply_whose_last_frame_is_lost_goes_once_the_log_moves_on_or_it_expires():
    now = 0
    replies = Replies(lambda: now)
    replies.add(live("So"))

    assert replies.of(WAITING) and not replies.of(WAITING.model_copy(update={"activity": "Bash ls"}))
    now = EXPIRY_SECONDS
    assert not replies.of(WAITING)
