from contextlib import ExitStack
from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.gateway.dashboard.browsing import HOSTILE, visit
from tests.gateway.dashboard.transcripts import completed, edited, said, used
from tests.gateway.story import AGENT, TOKEN, created, started
from wakeline.contracts.agent import Thinking
from wakeline.contracts.coordination import DiscoveryMade
from wakeline.contracts.network import HostCount, HostsContacted
from wakeline.gateway.dashboard.access import BrowserAccess
from wakeline.gateway.rest.endpoint import Gateway
from wakeline.gateway.server import serve_gateway


def test_a_gateway_that_comes_back_leaves_no_gap_and_no_repeat(served, tab):
    served.append(started(), created("T1"), said("before"), used("1", command="make"))
    with ExitStack() as first:
        url = first.enter_context(served.within(serve_gateway(Gateway(served.log), TOKEN)))
        page = tab.sign_in(BrowserAccess(TOKEN).link(url, "/sandbox/s1.T1"))
        page.get_by_label("Send a message").fill("half a thought")
    expect(page.locator("#connection")).to_have_text("Disconnected")

    served.append(completed("1", output="built", exit_code=0), said("during"))
    served.enter(serve_gateway(Gateway(served.log), TOKEN, urlsplit(url).port))
    expect(page.locator("#connection")).to_have_text("Live")
    served.append(said("after"))

    expect(page.locator("[data-kind=message] .prose")).to_have_text(["before", "during", "after"])
    expect(page.locator(".console")).to_have_text(["make built"])
    expect(page.get_by_label("Send a message")).to_have_value("half a thought")
    served.append(used("2", "Read", file_path="gone.txt"))
    expect(page.get_by_text("No result yet")).to_be_visible()
    served.append(completed("2", "Read", "It is not there.", is_error=True))
    expect(page.get_by_text("It is not there.")).to_be_visible()
    # Chromium logs each attempt to reach a gateway that is down.
    tab.errors[:] = [error for error in tab.errors if "net::ERR_" not in error]


def test_a_page_of_a_log_that_was_restored_loads_itself_again(served, tab):
    served.append(started(), created("T1"), said("before"))
    with ExitStack() as first:
        url = first.enter_context(served.within(serve_gateway(Gateway(served.log), TOKEN)))
        page = tab.sign_in(BrowserAccess(TOKEN).link(url, "/sandbox/s1.T1"))
        page.evaluate("document.body.dataset.log = 'lost'")

    served.enter(serve_gateway(Gateway(served.log), TOKEN, urlsplit(url).port))

    expect(page.locator("body")).not_to_have_attribute("data-log", "lost")
    expect(page.locator("#connection")).to_have_text("Live")
    tab.errors[:] = [error for error in tab.errors if "net::ERR_" not in error and "409" not in error]


def test_scrolling_back_loads_the_rest_and_new_events_do_not_move_the_reader(served, page):
    served.append(started(), created("T1"), used("slow", command="sleep 1"))
    for start in range(0, 250, 10):
        served.append(*(said(f"line {number}") for number in range(start, start + 10)))
    served.append(completed("slow", output="woke", exit_code=0))
    visit(page, "/sandbox/s1.T1")
    expect(page.get_by_text("line 249")).to_be_in_viewport()
    expect(page.locator(".console")).to_have_text(["sleep 1 woke"])
    expect(page.get_by_text("line 0", exact=True)).to_have_count(0)
    oldest = page.locator("#" + page.locator("[data-kind=message]").first.get_attribute("id"))

    oldest.scroll_into_view_if_needed()
    expect(page.locator("[data-kind=message]")).to_have_count(250)
    served.append(said("news"))

    expect(page.locator("[data-kind=message] .prose")).to_have_text([*(f"line {n}" for n in range(250)), "news"])
    expect(oldest).to_be_in_viewport()
    expect(page.locator(".console")).to_have_text(["sleep 1 woke"])
    page.get_by_role("button", name="Jump to the latest").click()
    expect(page.get_by_text("news")).to_be_in_viewport()


def test_hostile_text_stays_text_in_every_card_and_on_every_page(served, page):
    calls = {
        "Bash": {"command": HOSTILE},
        "Edit": {"file_path": HOSTILE},
        "Glob": {"pattern": HOSTILE},
        "Grep": {"pattern": HOSTILE},
        "TodoWrite": {"todos": [{"content": HOSTILE}]},
        "Subagent": {"prompt": HOSTILE},
        "Read": {"file_path": HOSTILE},
    }
    table = f"| a |\n|--:|\n| b |\n\n```html\n{HOSTILE}\n```"
    found = {"type": "bug", "title": HOSTILE, "description": HOSTILE, "disposition": "proposed"}
    host = HostCount(host=HOSTILE, port=443, result="refused", connections=13)
    served.append(
        *(started(HOSTILE), created("T1", HOSTILE), said(table), Thinking(**AGENT, step=1, text=HOSTILE)),
        *(used(tool, tool, **arguments) for tool, arguments in calls.items()),
        *(completed(tool, tool, f"a.py:1:{HOSTILE}") for tool in calls),
        edited("Edit", f"{HOSTILE}.html", f"@@ -0,0 +1 @@\n+{HOSTILE}\n"),
        DiscoveryMade(**AGENT, **found, discovery_id="D1", call_id="9"),
        *(HostsContacted(sandbox="w", use="coder", task_id=task_id, hosts=[host]) for task_id in ("T1", "T1", "T2")),
    )

    visit(page, "/sandbox/s1.T1?tab=details")
    expect(page.locator("#network td")).to_have_text([f"[{HOSTILE}]:443 Its coder", "26 Refused"])
    visit(page, "/sandbox/s1.T1")
    for kind in ("message", "thinking", "terminal", "edit", "glob", "grep", "todos", "subagent", "tool"):
        expect(page.locator(f"[data-kind={kind}]")).to_contain_text("<script>alert(2)<")
    for path in ("/sandbox/s1.T1?tab=details", "/sandboxes", "/timeline?search=alert", "/agents", "/sessions/s1"):
        visit(page, path)
        expect(page.locator("main")).to_contain_text("<img src=x")
        expect(page.locator("img[src=x], img[src*=png], main script, a[href^=javascript]")).to_have_count(0)
    page.get_by_role("button", name="Accept").click()
    expect(page.locator("#discovery-D1 .badge")).to_have_text("Accepted")


def test_sandboxes_are_searched_filtered_and_failed_and_the_theme_is_kept(served, page):
    served.append(started(), created("T1", "Add payments"), created("T2", "Fix the login"))
    visit(page, "/sandboxes")
    page.get_by_label("Search sandboxes").fill("login")
    expect(page.locator("#sandboxes .cover")).to_have_text(["Fix the login"])

    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Mark as failed").click()
    page.get_by_role("link", name="Failed or cancelled 1").click()
    page.get_by_label("Switch between light and dark").click()
    page.reload()

    assert page.url.endswith("/sandboxes?search=login&status=failed&stopped=false")
    expect(page.locator("#sandboxes .cover")).to_have_text(["Fix the login"])
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
