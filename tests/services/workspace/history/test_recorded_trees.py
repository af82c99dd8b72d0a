import pytest

from wakeline.contracts.base import Refused
from wakeline.contracts.history import FindLineOrigin, ReadFilesAtEvent
from wakeline.contracts.session import RunImported
from wakeline.services.kit.replay import difference
from wakeline.services.workspace.history.recorded_trees import RecordedTrees
from wakeline.services.workspace.history.service import answer

IMPORTED = RunImported(goal="Fix it", agent="another tool", source_id="1", original="0" * 64)


async def test_another_tool_s_run_has_no_files_to_go_back_to(log, tmp_path):
    await log.append("other", "import", [IMPORTED])

    with pytest.raises(Refused, match=r"imported from another tool.*cannot be checked out"):
        await answer(log, tmp_path, ReadFilesAtEvent(session_id="other"))
    with pytest.raises(Refused, match="cannot be bisected"):
        await RecordedTrees.read(log, tmp_path, "other", "bisected", None)
    query = FindLineOrigin(session_id="other", path="a", lines=(1,), number=1)
    assert (await answer(log, tmp_path, query)).origin == "not_stored"


def test_a_secret_that_the_log_masked_is_no_divergence_but_the_words_around_it_count():
    recorded = {"input": {"command": "login [secret] now [secret]"}}

    assert difference("use", recorded, {"input": {"command": "login sk-1 now sk-2"}}) is None
    assert "use.input.command" in difference("use", recorded, {"input": {"command": "login sk-1 later sk-2"}})[0]
