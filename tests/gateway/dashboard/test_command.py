from playwright.sync_api import expect

from tests.gateway.dashboard.browsing import HOSTILE
from tests.gateway.story import TOKEN, created, gate, replied, started
from wakeline.contracts.session import SessionSuspended


def test_a_refresh_keeps_what_is_being_typed_and_the_answer_is_recorded(served, page):
    assert TOKEN not in page.url and "key" not in page.url
    expect(page.get_by_text("No sessions yet")).to_be_visible()
    served.append(started(HOSTILE), created("T1"), gate("q", "question", text=HOSTILE))
    box = page.get_by_label("Your answer")
    box.fill("Use the blue one")

    served.append(started("A later goal"), gate("p"), session_id="s2")

    expect(page.locator(".gate")).to_have_count(2)
    expect(box).to_be_focused()
    expect(box).to_have_value("Use the blue one")
    expect(page.locator("#session-s1 a")).to_have_text(HOSTILE)
    expect(page.locator("main img, main script, main a[href^=javascript]")).to_have_count(0)
    page.get_by_role("button", name="Answer").click()
    expect(page.locator(".gate")).to_have_count(1)
    assert served.call(served.log.history, "s1")[-1].data["comment"] == "Use the blue one"


def test_a_link_that_is_clicked_on_another_site_signs_in_and_can_act(served, tab):
    page = tab.page
    served.append(started(), gate("p"))
    page.goto(f"{served.url}/?token=stale")
    tab.expect_error("401")
    expect(page.get_by_role("alert")).to_contain_text("That token is wrong")

    page.evaluate("link => location.assign(link)", served.link)

    page.get_by_role("button", name="Approve").click()
    expect(page.locator(".gate")).to_have_count(0)
    assert TOKEN not in page.url


def test_resuming_asks_for_a_new_budget_only_when_the_sessions_money_is_spent(served, page):
    served.append(started(), replied(None), SessionSuspended(cause="budget", reason="T1 has used 200 steps."))
    page.goto(page.url + "sessions/s1")
    expect(page.locator("#resume button")).to_be_visible()
    expect(page.get_by_label("New budget in USD")).to_have_count(0)

    served.append(replied(100, role="reviewer"))

    expect(page.get_by_label("New budget in USD")).to_be_visible()
    expect(page.locator("#spend .cost")).to_have_text(["unknown", "$100.00", "unknown (at least $100.00)"])
