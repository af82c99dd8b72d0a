from tests.support.crew import Crew, finish, write
from tests.support.scripted_model import call
from tests.support.waiting import until
from tests.support.webhooks import PATH, SECRET, receiving

QUESTION = "<!channel> Tabs?"


def test_a_receiver_that_is_down_for_a_while_gets_each_message_once_and_in_order_after_a_restart(world):
    with receiving() as steady, receiving(503) as down:
        world.configure(down.table + steady.table)
        crew = Crew({"T1": [call("ask_user", question=QUESTION), write("NOTES.md", "x\n"), finish()]})
        asked = world.run(crew, goal=f"Document {steady.url}{PATH} and {SECRET}")
        assert asked.ending == (3, "waiting")
        assert steady.said("cause", "reason") == [("session.waiting", "question", QUESTION)]
        assert set(down.ids) == set(steady.ids)

        world.cli("message", asked.session, f"Spaces. See {steady.url}{PATH} and {SECRET}")
        ended = world.cli("resume", "--yes", "--json")
        assert steady.said("outcome", "branch", "cost_usd")[1:] == [
            ("session.ended", "verified", ended.final["branch"], ended.final["cost_usd"])
        ]
        assert set(down.ids) == {steady.ids[0]}
        assert "(127.0.0.1, signed): a message waits after" in world.cli("doctor").stdout

        down.answers = [200]
        up = world.spawn("up", "--port", "0")
        up.stdout.readline()
        until(lambda: len(down.taken) == 2)
        up.terminate()
        up.wait()

        assert world.cli("doctor").stdout.count("signed): last delivered") == 2
        assert down.taken == steady.taken and down.ids[-2:] == steady.ids
        assert [each["session_id"] for each in world.cli("sessions", "--json").lines] == [asked.session]
        assert world.cli("query", "SELECT session_id FROM sessions", "--json").lines == [{"session_id": asked.session}]
        assert world.cli("verify").code == 0
        logs = [file.read_text() for file in (world.home / "cache/logs").iterdir()]
        seen = str([world.cli("events").stdout, logs, world.model.requests, steady.taken])
        assert "HTTP 503" in seen and PATH not in seen and SECRET.removeprefix("whsec_") not in seen
