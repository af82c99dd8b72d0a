"""One real session, driven from the browser from its goal to its branch."""

import threading
from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.gateway.dashboard.browsing import HOSTILE, visit
from tests.support.crew import Crew, bash, finish, plan, task, write
from tests.support.scripted_model import call

PAGE = "<h1>Served from inside</h1><p id=c></p><script>c.textContent = `cookies: [${document.cookie}]`</script>"


def test_a_session_is_started_steered_paused_previewed_reviewed_and_audited(world, live):
    page, go_on, hand_in = live, threading.Event(), threading.Event()

    def after(event, answer):
        return lambda _: event.wait(120) and answer

    found = call("report_discovery", type="technical_debt", title="Tidy the calculator", description=HOSTILE)
    server = bash("python3 -u -m http.server 8123", run_in_background=True)
    steps = [
        write("index.html", PAGE),
        found,
        after(go_on, server),
        call("Monitor", id=1, wait_seconds=30, pattern="Serving"),
    ]
    coders = {"T1": [*steps, after(hand_in, finish())], "T2": [write("index.html", HOSTILE), finish()]}
    world.script(Crew(coders, plans=[plan(task("T1")), plan(task("T2"))]))

    page.get_by_label("Goal").fill("Serve a page")
    page.get_by_label("Repository").fill(str(world.repo))
    page.get_by_role("button", name="Start session").click()
    page.get_by_role("button", name="Approve").click()
    session = page.url
    expect(page.locator("#discoveries")).to_contain_text(HOSTILE)
    expect(page.locator("#task-T1")).to_contain_text("thinking")

    page.get_by_role("button", name="Pause", exact=True).click()
    expect(page.locator("#standing")).to_contain_text("Paused")
    page.get_by_role("button", name="Resume", exact=True).click()
    expect(page.locator("#standing")).to_contain_text("Running")

    page.get_by_role("link", name="Live logs").click()
    page.get_by_label("Send a message").fill("Keep it short")
    page.wait_for_load_state()  # A script handles Enter.
    page.keyboard.press("Enter")
    expect(page.locator("[data-kind=message]")).to_contain_text("Keep it short")
    page.get_by_role("link", name="Steer").click()
    page.get_by_label("Intervention").select_option("inject_tool_call")
    page.get_by_label("What to tell it").fill("Look at this first")
    page.get_by_label("Its input").fill('{"command": "echo injected-$((6 * 7))"}')
    page.get_by_role("button", name="Send intervention").click()
    expect(page.locator("#transcript")).to_contain_text(") by dashboard")
    go_on.set()

    # The tab switches by itself once the server listens.
    frame = page.frame_locator("#preview iframe")
    expect(frame.locator("h1")).to_have_text("Served from inside")
    expect(frame.locator("#c")).to_have_text("cookies: []")
    assert urlsplit(page.locator("iframe").get_attribute("src")).hostname != urlsplit(session).hostname
    expect(page.locator("#transcript")).to_contain_text("injected-42")
    assert "Keep it short" in world.asked("T1")[-1].text and "Look at this first" in world.asked("T1")[-1].text
    visit(page, "/health")
    expect(page.locator("#interventions")).to_contain_text("Look at this first")
    visit(page, "/agents")
    expect(page.locator("#crews article").first).to_contain_text("Active")
    hand_in.set()

    visit(page, session)
    page.get_by_role("link", name="Review", exact=True).click()
    expect(page.locator("dialog .diff .added")).to_have_text(PAGE)
    page.get_by_label("What should change").fill("Add a note")
    page.get_by_role("button", name="Request changes").click()
    page.locator(".gate", has_text="Do T2").get_by_role("button", name="Approve").click()
    page.get_by_role("link", name="Review", exact=True).click()
    expect(page.locator("dialog .diff .added").last).to_have_text(HOSTILE)
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("#standing")).to_contain_text("Verified")
    expect(page.locator("#figures")).to_contain_text("2/2")
    page.locator("#change-T2 a").click()
    expect(page.locator("dialog .split .code").filter(has_text="<")).to_have_text([PAGE, HOSTILE])
    expect(page.locator("dialog")).to_contain_text("Looks right.")
    expect(page.locator("dialog form")).to_have_count(0)

    visit(page, "/audit")
    page.get_by_role("link", name="Who approved what?").click()
    expect(page.locator("#result")).to_contain_text("Add a note")
    page.get_by_label("SQL").fill("SELECT '=1+1' AS formula, count(*) AS sessions FROM sessions")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    assert download.value.path().read_text() == '"formula","sessions"\n"\'=1+1",1\n'
