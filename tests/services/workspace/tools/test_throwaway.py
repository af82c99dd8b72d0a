from tests.services.workspace.network.browsing import fetch
from tests.support.folding import DIGEST
from tests.support.waiting import eventually
from tests.support.web import serving
from wakeline.contracts.agent import AgentStarted, ToolCompleted
from wakeline.contracts.network import HostsContacted
from wakeline.contracts.reviewer import ReviewSubmitted


async def test_a_reviewers_sandbox_starts_with_its_first_command_and_is_lost_whole(bench, tmp_path):
    await bench.start({"a.txt": "old\n"})
    prefix = {"system": DIGEST, "tools": DIGEST, "tool_names": (), "context_window": 1, "prefix_tokens": 1}
    await bench.say(AgentStarted(agent_id="r", task_id="T1", role="reviewer", model="m", workspace_id="w", **prefix))

    async def review(tool, **arguments):
        return await bench.request(bench.use(tool, **arguments).model_copy(update={"agent_id": "r"}), ToolCompleted)

    def folders():
        return list(bench.cache.glob("sessions/*/throwaway*"))

    await bench.bash("sleep 60", run_in_background=True)
    assert "old" in (await review("Read", file_path="a.txt")).output and not folders()

    await review("Bash", command="echo new > a.txt; mkdir own; echo written", run_in_background=True)
    assert "written" in (await review("Monitor", id="1", wait_seconds=60)).output
    moved = await review("Bash", command="cd own")
    assert (moved.tree, moved.snapshot) == (None, None)
    assert "new" in (await review("Read", file_path="a.txt")).output
    assert "old" in (await bench.call("Read", file_path="a.txt")).output

    with serving(tmp_path) as site:
        await review("Bash", command=fetch(site.host))
    (seen,) = await bench.events(HostsContacted)
    assert (seen.use, seen.task_id, seen.hosts[0].result) == ("throwaway", "T1", "refused")

    await bench.resume()
    again = await review("Bash", command="cat a.txt")
    assert "old" in again.output and "Your sandbox was lost" in again.output

    await bench.say(
        ReviewSubmitted(task_id="T1", review_id="r", stage="peer", model="m", verdict="approve", comments="")
    )
    await eventually(lambda: not folders())
