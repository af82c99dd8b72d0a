import re

from playwright.sync_api import expect

from tests.gateway.batch_story import added, begun, doubted, ended, stopped
from tests.gateway.dashboard.browsing import HOSTILE, visit
from tests.gateway.story import created, gate, started
from wakeline.contracts.batches import BatchOpened
from wakeline.contracts.session import SessionSuspended


def test_the_queue_page_follows_the_log_and_lets_a_person_answer_and_reorder(served, page):
    visit(page, "/queue")
    expect(page.get_by_text("Nothing is queued")).to_be_visible()

    served.append(started(), created("T1"), doubted(HOSTILE), ended(), session_id="s1")
    question = gate("q1", "question", text="Which one?"), SessionSuspended(cause="question", reason="It asks.")
    served.append(started(), *question, session_id="s2")
    served.append(
        *(BatchOpened(kind="queue", by="test"), added("Q1", HOSTILE), added("Q2"), added("Q3"), added("Q4")),
        *(begun("Q1", "s1"), stopped("Q1", outcome="verified"), begun("Q2", "s2"), stopped("Q2", cause="question")),
        session_id="queue-1",
    )
    expect(page.locator("#look .title")).to_have_text(HOSTILE)
    expect(page.locator("#look .concern")).to_have_text(f"T1, the reviewer's doubt: {HOSTILE}")
    expect(page.locator("#standing")).to_contain_text("wakeline queue run")

    page.locator("#waiting textarea").fill("The first")
    page.locator("#waiting").get_by_role("button", name="Answer").click()
    expect(page.locator("#queued .tag")).to_have_text(["Q2", "Q3", "Q4"])

    page.locator("#item-Q4").get_by_role("button", name="Raise").click()
    expect(page.locator("#queued .tag")).to_have_text(["Q4", "Q2", "Q3"])

    page.once("dialog", lambda dialog: dialog.accept())
    page.locator("#item-Q3").get_by_role("button", name="Remove").click()
    expect(page.locator("#not_run .tag")).to_have_text(["Q3"])

    page.get_by_role("button", name="Add a goal").click()
    page.locator("#add textarea").fill("One more")
    page.locator("#add").get_by_label("Repository").fill("/project")
    page.locator("#add").get_by_label("Priority").select_option("critical")
    page.locator("#add").get_by_role("button", name="Add").click()
    expect(page.locator("#queued .tag")).to_have_text(["Q5", "Q4", "Q2"])

    with page.expect_download() as saving:
        page.get_by_role("link", name="Markdown").click()
    assert re.findall(r"(?m)^## .*", saving.value.path().read_text()) == [
        "## Needs a look (1)",
        "## Still to run (3)",
        "## Not run (1)",
    ]
