from datetime import UTC, datetime

import pytest

from wakeline.contracts.base import Refused
from wakeline.contracts.envelope import Envelope
from wakeline.launcher.history.lineage import Lineage, files_at
from wakeline.services.kit.replay import difference

IMPORTED = Envelope(
    seq=1,
    id="first",
    type="RUN_IMPORTED",
    version=1,
    time=datetime(2026, 1, 1, tzinfo=UTC),
    session_id="other",
    stream="other/session",
    stream_version=1,
    source="import",
    causation_id=None,
    data={"goal": "Fix it", "agent": "another tool", "source_id": "1", "original": "0" * 64},
    append_end=1,
)


def test_another_tool_s_run_has_no_files_to_go_back_to():
    with pytest.raises(Refused, match=r"imported from another tool.*cannot be checked out"):
        files_at([IMPORTED], 1)
    with pytest.raises(Refused, match="cannot be bisected"):
        Lineage([IMPORTED], "bisected")


def test_a_secret_that_the_log_masked_is_no_divergence_but_the_words_around_it_count():
    recorded = {"input": {"command": "login [secret] now [secret]"}}

    assert difference("use", recorded, {"input": {"command": "login sk-1 now sk-2"}}) is None
    assert "use.input.command" in difference("use", recorded, {"input": {"command": "login sk-1 later sk-2"}})[0]
