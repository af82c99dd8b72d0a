from playwright.sync_api import expect

from tests.gateway.dashboard.browsing import HOSTILE, visit
from tests.gateway.story import created, gate, started
from wakeline.contracts.concerns import Concern
from wakeline.contracts.conductor import GateWithdrawn
from wakeline.contracts.reviewer import ReviewSubmitted


def test_a_concern_is_shown_once_and_as_text_at_its_gate_and_after_it(served, page):
    review = ReviewSubmitted(
        task_id="T1", review_id="r", stage="peer", model="b", verdict="approve", comments="", concerns=[HOSTILE]
    )
    concern = Concern(id="C1", task_id="T1", raised_by="reviewer", kind="doubt", text=HOSTILE)
    shown = [f"T1, the reviewer's doubt: {HOSTILE}"]
    served.append(started(), created("T1"), review, gate("final1", "final", concerns=[concern]))

    visit(page, "/sessions/s1")
    expect(page.locator("#waiting .concern")).to_have_text(shown)
    expect(page.locator(".concern")).to_have_count(1)

    served.append(GateWithdrawn(gate_id="final1"))
    expect(page.locator("#concerns .concern")).to_have_text(shown)

    visit(page, "/board?session_id=s1&task=T1")
    expect(page.locator("#drawer .concern")).to_have_text(shown)


def test_a_counterexample_is_shown_as_text_and_can_be_waived(served, page):
    waiver = gate("waiver1", "counterexample", task_id="T1", counterexamples=[HOSTILE])
    served.append(started(), created("T1"), waiver.model_copy(update={"text": f"$ {HOSTILE}"}))

    visit(page, "/sessions/s1")
    expect(page.locator(".gate pre")).to_have_text(f"$ {HOSTILE}")
    page.get_by_role("button", name="Waive").click()

    expect(page.locator(".gate")).to_have_count(0)
