"""One real session, worked from the board, then replayed and forked, with what memory made of it."""

import re

import pytest
from playwright.sync_api import expect

from tests.gateway.dashboard.browsing import HOSTILE, visit
from tests.support.crew import Crew, finish, plan, reflection, task, write
from tests.support.scripted_model import call

START = "async (order) => (await import('/static/actions.js')).post('/api/v1/sessions', order)"
LESSON = "A greeting goes in hello.txt."


@pytest.fixture
def world(world):
    world.configure(reflect=True)
    return world


def drag(page, task_id, column):
    page.locator(f"#task-{task_id}").drag_to(page.locator(f"#column-{column}"))


def test_a_session_is_worked_from_the_board_then_scrubbed_forked_and_remembered(world, live):
    page = live
    tasks = plan(task("T1", "Write a greeting"), task("T2", "Sign off", depends_on=["T1"]))
    noted = call("save_memory", content=f"Greetings are plain text. {HOSTILE}", memory_type="learning")
    first = [write("hello.txt", "Hello\n"), noted, finish(), write("hello.txt", "Hello there\n"), finish()]
    world.script(Crew({"T1": first}, plans=[tasks], reflections=[reflection(LESSON)]))
    order = {"goal": "Greet people", "repo": str(world.repo), "gates": ["task"]}
    session_id = page.evaluate(START, order)["session_id"]
    visit(page, f"/board?session_id={session_id}")

    expect(page.locator("#column-awaiting_approval #task-T1")).to_contain_text("+1")
    drag(page, "T1", "done")
    expect(page.get_by_role("alert")).to_contain_text("never skips a stage")
    page.keyboard.press("Escape")
    drag(page, "T2", "cancelled")
    page.get_by_role("button", name="Cancel the task").click()
    expect(page.locator("#column-cancelled #task-T2")).to_be_visible()
    page.locator("#task-T1").click()
    page.get_by_text("Edit this task").click()
    page.get_by_label("Acceptance criteria").fill("It works.\nIt is warm.")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#column-awaiting_approval #task-T1")).to_contain_text("Sent back 1")
    assert all("2. It is warm." in world.asked(part)[-1].text for part in ("T1", "review", "gate"))
    page.keyboard.press("Escape")
    drag(page, "T1", "queued")
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("#column-done #task-T1")).to_be_visible()

    visit(page, "/memory")
    expect(page.locator("#learnt")).to_contain_text(LESSON)
    page.get_by_label("Search memory").fill("plain text")
    expect(page.locator("#results article").first).to_contain_text("% match")
    expect(page.locator("#results")).to_contain_text(HOSTILE)
    page.get_by_role("link", name="Patterns").click()
    page.get_by_role("link", name="Extract a pattern").click()
    page.get_by_label("Fewest samples").fill("1")
    page.get_by_label("Tasks to match").fill("greeting")
    expect(page.locator("#preview")).to_contain_text("1 task found")
    page.get_by_role("button", name="Extract", exact=True).click()
    before = page.locator("#results article .badge").inner_text()
    page.get_by_role("button", name="Not helpful").click()
    expect(page.locator("#results article .badge")).not_to_have_text(before)
    page.get_by_role("button", name="Retire").click()
    expect(page.get_by_text("No patterns yet")).to_be_visible()
    page.locator("select[name=retired]").select_option(label="Retired")
    page.get_by_role("button", name="Restore").click()
    expect(page.get_by_text("No pattern is retired")).to_be_visible()
    page.get_by_role("link", name="Playbook", exact=True).click()
    page.get_by_role("button", name="Edit").click()
    page.get_by_label("Text").fill("Greet warmly.")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#results .text")).to_contain_text("Greet warmly.")
    page.get_by_role("button", name="Retire").click()
    expect(page.get_by_text("The playbook is empty")).to_be_visible()

    calls = len(world.model.requests)
    visit(page, f"/replay/{session_id}")
    expect(page.locator("#board #task-T1")).to_have_attribute("data-phase", "done")
    page.get_by_role("slider").fill("0")
    expect(page.locator("#board")).to_contain_text("No task is planned yet")
    page.keyboard.press("j")
    expect(page.locator("#now")).to_contain_text("Added hello.txt")
    expect(page.locator("#changes .added")).to_have_text("Hello")
    expect(page.locator("#board #task-T1")).to_have_attribute("data-phase", "coding")
    expect(page).to_have_url(re.compile(r"\?at=\d+$"))
    assert len(world.model.requests) == calls

    world.script(Crew({"T1": [write("hello.txt", "Ahoy\n"), finish()]}))
    page.get_by_role("button", name="Fork from here").click()
    page.get_by_label("A message for its agents").fill("Greet like a sailor")
    page.get_by_role("button", name="Start the fork").click()
    expect(page.locator("#parting")).to_contain_text("Ahoy")
    expect(page.locator("#files")).to_contain_text("Different edits")
    assert "Greet like a sailor" in world.asked("T1")[-1].text
    assert world.call("replay", session_id, "--check").code == 0
