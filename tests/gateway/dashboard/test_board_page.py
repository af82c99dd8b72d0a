from playwright.sync_api import expect

from tests.gateway.dashboard.browsing import HOSTILE, visit
from tests.gateway.dashboard.transcripts import PREFIX, said
from tests.gateway.story import AGENT, created, imported, started
from wakeline.contracts.agent import AgentStarted
from wakeline.contracts.conductor import TaskMoved


def test_the_board_is_worked_by_keyboard_and_its_views_follow_its_links(served, page):
    visit(page, "/board")
    expect(page.get_by_text("No tasks yet")).to_be_visible()
    tasks = created("T1", HOSTILE), created("T2", "Second"), created("T3", "Third")
    served.append(started(), *tasks, TaskMoved(task_id="T3", phase="peer_review"))
    visit(page, "/board")

    for key in ("j", "j", "l", "Space", "l", "l", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("alert")).to_contain_text("never skips a stage: T3 leaves Review")
    page.keyboard.press("Escape")
    expect(page.locator("#move")).to_have_count(0)
    for key in ("h", "j", "Enter"):
        page.keyboard.press(key)
    page.get_by_role("link", name="Tasks", exact=True).click()
    page.get_by_role("button", name="Link", exact=True).click()
    expect(page.locator("#task-T2")).to_contain_text("After T1")
    page.get_by_role("link", name="Comments").click()
    page.get_by_label("Write a comment").fill(HOSTILE)
    page.keyboard.press("Enter")
    expect(page.locator("#drawer article")).to_contain_text("<script>")
    page.get_by_role("link", name="Context").click()
    expect(page.locator("#drawer")).to_contain_text("Memory does not answer")
    expect(page.locator("main img, main script")).to_have_count(0)
    page.keyboard.press("Escape")
    expect(page.locator("#drawer")).to_have_count(0)  # Until then, the page's links still name the task.

    page.get_by_role("link", name="Graph", exact=True).click()
    expect(page.locator("#graph .edge.blocking")).to_have_count(1)
    width = page.locator("#graph-T1").bounding_box()["width"]
    page.get_by_label("Zoom in").click()
    assert page.locator("#graph-T1").bounding_box()["width"] > width
    page.get_by_role("link", name="List").click()
    page.get_by_label("Status").select_option("blocked")
    expect(page.locator("#list td .tag")).to_have_text(["T2"])


def test_an_imported_run_is_played_to_its_end_and_cannot_be_forked(served, page):
    start = AgentStarted(**AGENT, role="coder", model="m", workspace_id="", **PREFIX)
    served.append(imported(), start, said("First"), said(HOSTILE), said("Last"))

    visit(page, "/replay/s1?at=3")

    expect(page.locator("#conversation [data-kind=message]")).to_have_count(1)
    page.keyboard.press("Space")
    expect(page.locator("#conversation [data-kind=message]")).to_have_count(3)
    expect(page.locator("#play")).to_have_text("Play")
    expect(page.locator("[data-fork], #conversation img")).to_have_count(0)
