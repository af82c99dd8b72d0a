import re

from playwright.sync_api import expect

from tests.gateway.batch_story import added, begun, doubted, ended, stopped
from tests.gateway.dashboard.browsing import HOSTILE, visit
from tests.gateway.story import created, gate, started
from wakeline.contracts.batches import BatchOpened
from wakeline.contracts.evaluation import (
    Attempt,
    EvalAttemptScored,
    EvalOpened,
    EvalTask,
    EvalTaskFound,
    NewEval,
    PastCommit,
    Setup,
)
from wakeline.contracts.session import SessionSuspended

COMMIT = PastCommit(commit="1" * 40, parent="2" * 40, subject=HOSTILE)


def test_the_queue_page_follows_the_log_and_leads_to_an_evals_scores(served, page):
    work_on_the_queue(served, page)
    read_an_eval(served, page)


def work_on_the_queue(served, page):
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


def read_an_eval(served, page):
    request = NewEval(repo="/project", last=1, setups=[Setup(model="a"), Setup(model="b")])
    task = EvalTask(**dict(COMMIT), goal="Fix it", tests=(), session_id="s0", answer_key="0" * 64)
    opening = BatchOpened(kind="eval", by="test"), EvalOpened(request=request, commits=[COMMIT])
    served.append(*opening, EvalTaskFound(task=task), session_id="eval-1")
    page.get_by_role("link", name="eval-1").click()
    expect(page.get_by_text("No scores yet")).to_be_visible()

    for setup, verdict, session_id in (("a", "solved", "s1"), ("b", "unsolved", "s2")):
        said = {"outcome": "verified", "cost_usd": 0.5, "session_id": session_id}
        attempt = Attempt(commit=COMMIT.commit, setup=setup, verdict=verdict, **said)
        served.append(EvalAttemptScored(attempt=attempt), session_id="eval-1")

    expect(page.locator("#scatter").get_by_role("img")).to_have_accessible_description(
        "a solved 1 of 1, or 100% (21% to 100%), at $0.50 a task. b solved 0 of 1, or 0% (0% to 79%), at $0.50 a task."
    )
    expect(page.locator("#trust li")).to_contain_text(["0 of 1", "1 of 1"])
    expect(page.locator("#attempts tbody th")).to_contain_text(HOSTILE)
    expect(page.get_by_role("link", name="Replay b on 11111111")).to_have_attribute("href", "/replay/s2")
