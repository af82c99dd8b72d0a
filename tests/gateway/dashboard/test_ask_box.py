from playwright.sync_api import expect

from tests.gateway.dashboard.browsing import HOSTILE
from wakeline.launcher.demo.scripted_model import call


def test_the_command_box_gives_the_status_and_opens_an_answer(world, live):
    answer = call("submit_answer", answer=HOSTILE, references=[{"path": "calc.py", "line": 1}])
    world.script(lambda asked: call("submit_route", intent="research") if "submit_route" in asked.tools else answer)

    def ask(text):
        live.get_by_label("Goal").fill(text)
        live.get_by_label("Repository").fill(str(world.repo))
        live.get_by_role("button", name="Ask").click()

    ask("status")
    expect(live.locator("#reply")).to_have_text("There are no sessions yet.")
    ask("Where is add?")

    expect(live.locator("#answer")).to_contain_text(HOSTILE)
    expect(live.locator("#answer")).to_contain_text("calc.py:1: def add(a, b):")
    expect(live.locator("#standing")).to_contain_text("Answered")
