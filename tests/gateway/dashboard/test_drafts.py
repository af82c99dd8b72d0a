"""A draft comes back only to its own writer and form, and says when it may be out of date."""

from playwright.sync_api import expect

from tests.gateway.dashboard.browsing import visit
from tests.gateway.dashboard.test_forms import HOLD_POSTS, button, link
from tests.gateway.dashboard.test_wrong_actions import assigned
from tests.gateway.story import created, gate, started
from wakeline.contracts.conductor import GateWithdrawn, TaskMoved
from wakeline.contracts.coordination import TaskAmended
from wakeline.contracts.gateway import NewToken
from wakeline.gateway.tokens import TokenRegistry


def test_a_draft_stays_with_its_task_its_gate_and_its_writer(served, page):
    served.append(started(), created("T1"), created("T2"), assigned("T1"), assigned("T2"))
    advice, reason = page.get_by_label("What to tell it"), page.get_by_label("What should its coder change")
    visit(page, "/sandbox/s1.T1?steer=1")
    advice.fill("For T1")
    visit(page, "/sandbox/s1.T2?steer=1")
    expect(advice).to_have_value("")

    page.keyboard.press("Escape")
    page.get_by_label("Send a message").fill("A message")
    served.append(TaskMoved(task_id="T2", phase="peer_review"))
    visit(page, "/board?session_id=s1&move=T2&to=coding")
    expect(reason).to_have_value("")

    served.append(TaskMoved(task_id="T2", phase="awaiting_approval"), gate("T2.commit1", "task", task_id="T2"))
    visit(page, "/board?session_id=s1&move=T2&to=coding")
    reason.fill("Of the first change")
    served.append(GateWithdrawn(gate_id="T2.commit1"), gate("T2.commit2", "task", task_id="T2"))
    page.reload()
    expect(reason).to_have_value("")

    visit(page, "/sandbox/s1.T1?steer=1")
    expect(advice).to_have_value("For T1")
    token = served.call(TokenRegistry(served.log).create, NewToken(name="ana", scope="steer"))
    with page.context.new_page() as other:
        other.goto(f"{served.link.partition('?')[0]}?token={token}")
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.locator("#who")).to_have_text("ana steer")
    expect(page.locator("#connection")).to_have_text("Live")
    expect(advice).to_have_value("")


def test_a_draft_says_when_it_would_undo_an_edit_or_was_sent_already(served, page):
    served.append(started(), created("T1", "First"))
    visit(page, "/board?task=T1")
    title, description, comment = map(page.get_by_label, ("Title", "Description", "Write a comment"))
    page.get_by_text("Edit this task").click()
    description.fill("A slip")
    description.fill("")
    title.fill("Mine")
    newer = created("T1", "Theirs").spec.model_copy(update={"description": "Their words"})
    served.append(TaskAmended(task_id="T1", spec=newer, reason=""))
    expect(description).to_have_value("Their words")
    expect(title).to_have_value("Mine")
    expect(page.get_by_role("alert")).to_contain_text("has changed since you began")
    button(page, "Cancel").click()
    expect(title).to_have_value("Theirs")
    expect(page.get_by_role("alert")).to_have_count(0)

    link(page, "Comments").click()
    page.evaluate(HOLD_POSTS)
    comment.fill("Once")
    comment.press("Enter")
    link(page, "Details").click()
    expect(comment).to_have_count(0)
    link(page, "Comments").click()
    expect(comment).to_have_value("Once")
    page.evaluate("held[0]()")
    expect(comment).to_have_value("")
    expect(page.get_by_role("alert")).to_have_count(0)

    comment.fill("Twice?")
    comment.press("Enter")
    page.reload()
    expect(comment).to_have_value("Twice?")
    expect(page.get_by_role("alert")).to_contain_text("may have arrived")
