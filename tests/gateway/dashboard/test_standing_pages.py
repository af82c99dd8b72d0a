"""Every page tells the same status, on recorded sessions."""

from playwright.sync_api import expect

from tests.gateway.dashboard.browsing import HOSTILE, visit
from tests.gateway.story import created, gate, hosted, started
from tests.gateway.views.test_standing import (
    CANCEL,
    CODING,
    ISSUE,
    QUESTION,
    TREE,
    answer,
    dropped,
    merged,
    stopped,
)
from wakeline.contracts.reviewer import ReviewSubmitted
from wakeline.contracts.session import PauseRequested, SessionEnded
from wakeline.gateway.github import issues

TASK_BADGES = {
    "/sessions/s1": "#task-T1",
    "/sandboxes": "[id='sandbox-s1.T1']",
    "/sandbox/s1.T1": "#title",
    "/board?session_id=s1": "#task-T1",
}


def test_a_session_that_waits_or_has_lost_its_worker_says_so_on_every_page(served, page):
    served.append(started(issues.goal("a/b", ISSUE, [], None)[0]), *CODING)
    for path, part in TASK_BADGES.items():
        visit(page, path)
        expect(page.locator(f"{part} .badge")).to_have_text("Interrupted")
    visit(page, "/")
    expect(page.locator("#stranded-s1").get_by_role("button", name="Resume")).to_be_visible()

    served.enter(hosted(served.log))
    served.append(QUESTION)
    others = {"/": "#session-s1", "/agents": "#crew-s1", "/replay": "#session-s1", "/health": "[id^=trajectory]"}
    for path, part in (TASK_BADGES | others).items():
        visit(page, path)
        expect(page.locator(f"{part} .badge")).to_have_text("Waiting for answer")
        expect(page.locator("#overall")).to_have_text("1 waiting")

    for status, cards in {"waiting_for_you": 1, "active": 0}.items():
        visit(page, f"/board?session_id=s1&status={status}")
        expect(page.locator("#task-T1")).to_have_count(cards)
    visit(page, "/sandboxes")
    expect(page.locator("#statuses a")).to_contain_text(["Waiting for you 1", "Running 0"])
    visit(page, "/sessions/s1")
    expect(page.locator("h1")).to_have_text("Issue #7: Totals: off by one")

    served.append(answer(comment="Yes"), PauseRequested(cause="budget", reason="It has spent $1."), stopped("budget"))
    visit(page, "/")
    expect(page.locator("#stranded-s1")).to_contain_text("It has spent $1.")
    expect(page.locator("#stranded-s1 .badge")).to_have_text("Waiting for budget")


def test_a_cancelled_session_leads_with_its_result_and_keeps_the_reasons(served, page):
    doubt = ReviewSubmitted(
        task_id="T1", review_id="r", stage="peer", model="b", verdict="approve", comments="", concerns=["Slow"]
    )
    ending = SessionEnded(outcome="failed", reasons=("ana cancelled it.",), branch="wakeline/fix", commit=TREE)
    served.append(started(), gate("g"), answer(comment=HOSTILE), *CODING, created("T3"), doubt, merged("T1"))
    served.append(CANCEL, dropped("T2"), dropped("T3"), ending)

    visit(page, "/")
    expect(page.locator("#session-s1")).to_contain_text("1 of 3 tasks done")
    expect(page.locator("#session-s1 .badge")).to_have_text("Cancelled")
    visit(page, "/timeline")
    expect(page.locator(".wake li").first).to_contain_text("Session ended as cancelled")

    visit(page, "/sessions/s1")
    expect(page.locator("#standing .badge")).to_have_text("Cancelled")
    expect(page.locator("#figures")).to_contain_text("33%")
    expect(page.locator("#ending code")).to_have_text("wakeline/fix")
    expect(page.locator("#result .concern")).to_contain_text("Slow")
    expect(page.locator("#decisions .badge")).to_have_text(["Approved", "Cancelled"])
    expect(page.locator("#decisions .verbatim")).to_have_text(HOSTILE)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy").click()
    expect(page.locator("#toasts")).to_contain_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == "git -C /project log -p wakeline/fix"
