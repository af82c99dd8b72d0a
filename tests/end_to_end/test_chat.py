import asyncio
import threading
from dataclasses import replace

from rich.text import Text
from textual.app import App
from textual.widgets import Input, Static

from tests.support.crew import Crew, finish, write
from tests.support.scripted_model import call
from tests.support.waiting import eventually
from wakeline.cli.chat.app import LINES_A_WIDGET, Transcript, opened
from wakeline.contracts.worker import RunOptions

MARKUP = "[red]Tabs[/] or [@click=app.quit]spaces[/]?"


async def test_two_sessions_take_gates_a_question_and_a_follow_up_and_stop_on_leaving(world):
    world.project()
    hold = threading.Event()
    question = replace(call("ask_user", question=MARKUP), thinking="[b]Wondering.", hold=hold)
    crew = Crew({"T2": [question, write("a.md", "a\n"), finish()]})
    world.script(lambda asked: call("submit_route", intent="code") if "submit_route" in asked.tools else crew(asked))
    choices = RunOptions(profile="coding", gates=("plan",))

    async with opened(str(world.repo), "true", choices) as app, app.run_test(size=(110, 40)) as pilot:

        async def say(line, *, until):
            app.query_one(Input).value = line
            await pilot.press("enter")
            await appears(until)

        async def appears(words):
            async with asyncio.timeout(90):
                while words not in "\n".join(str(line.content) for line in shown()):
                    await pilot.pause(0.2)

        def shown():
            return app.query_one("TabbedContent").active_pane.query(Static)

        await say("Add notes", until="/approve plan1")
        await pilot.press("ctrl+n")
        await say("Add [bold]more", until="/approve plan1")
        await pilot.press("tab")
        await say("/approve final1", until="Name an open gate: plan1")
        await say("/reject", until="needs a reason")
        await say("/reject Be brief", until="/approve plan2")
        await say("/approve", until="T2: started")
        await eventually(lambda: "[b]Wondering." in app.export_screenshot())
        await pilot.press("U")
        hold.set()
        await appears(MARKUP)
        await say("Use few words", until="That went as a message")
        await say("Spaces", until="is a follow-up")
        await say("Status?", until="1 of 1 task done")
        await say("/plan Add an index", until="/approve plan3")
        await pilot.press("ctrl+q")

    assert "Be brief" in world.asked("T2")[0].text
    answer, message = world.asked("T2")[1].messages[-2:]
    assert answer["content"] == "Spaces" and "Use few words" in str(message["content"])
    sessions = await asyncio.to_thread(world.call, "sessions", "--json")
    assert sorted(line["outcome"] for line in sessions.lines) == ["verified", "waiting", "waiting"]


async def test_a_long_transcript_keeps_every_line_in_few_widgets():
    lines = [f"Line {number}" for number in range(3 * LINES_A_WIDGET)]
    async with App().run_test() as pilot:
        await pilot.app.mount(transcript := Transcript(Text(lines[0])))
        for line in lines[1:]:
            transcript.add(Text(line))
        await pilot.pause()

        blocks = [str(each.content) for each in transcript.query(Static)]

    assert (len(blocks), "\n".join(blocks)) == (3, "\n".join(lines))
