"""Nothing that is typed is lost, and what a page shows belongs to its controls."""

import httpx
from playwright.sync_api import expect

from tests.gateway.dashboard.browsing import HOSTILE, visit
from tests.gateway.dashboard.test_wrong_actions import with_lessons
from tests.gateway.story import TOKEN, created, gate, started
from wakeline.contracts.conductor import GateWithdrawn
from wakeline.gateway.audit.service import serve_audit
from wakeline.gateway.dashboard.site import NAVIGATION

# Each POST waits until the test calls `held[N]()`, which settles once the page has read the reply.
HOLD_POSTS = """() => {
  const real = fetch;
  window.held = [];
  window.fetch = (url, options) => options?.method !== "POST" ? real(url, options) : new Promise((give) => {
    held.push(async () => {
      const reply = await real(url, options);
      const text = await reply.text();
      const [json, blob] = [async () => JSON.parse(text), async () => new Blob([text])];
      give(Object.assign(reply, { text: async () => text, json, blob }));
      await new Promise((done) => setTimeout(done));
    });
  });
}"""
CONTROLS = "a, button, input, select, textarea, summary"
TOAST_FAULTS = """(controls) => {
  const toast = document.querySelector("#toasts .notice");
  const box = toast.getBoundingClientRect();
  const [x, y] = [box.x + box.width / 2, box.y + box.height / 2];
  if (!toast.contains(document.elementFromPoint(x, y))) return ["it is hidden"];
  const within = document.querySelector("dialog[open]") ?? document;
  return [...within.querySelectorAll(controls)].filter((control) => {
    const { left, right, top, bottom } = control.getBoundingClientRect();
    const overlaps = left < box.right && box.left < right && top < box.bottom && box.top < bottom;
    return overlaps && control.checkVisibility() && !toast.contains(control);
  }).map((control) => control.outerHTML);
}"""
TOAST = "async (words) => (await import('/static/notices.js')).toast(words)"
RAW_BACKTICKS = """async (url) => {
  const page = new DOMParser().parseFromString(await (await fetch(url)).text(), "text/html");
  for (const verbatim of page.querySelectorAll("option, textarea, pre, code, svg")) verbatim.remove();
  return page.body.textContent.match(/.*`.*/g);
}"""
PHONE = {"width": 390, "height": 760}


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_a_drawers_drafts_outlive_esc_its_tabs_an_update_and_a_lost_connection(served, tab, page):
    served.append(started(), created("T1", "`First`"))
    visit(page, "/board?task=T1")
    expect(page.locator("#drawer h2 code")).to_have_text("First")
    title, comment = page.get_by_label("Title"), page.get_by_label("Write a comment")
    page.get_by_text("Edit this task").click()
    title.fill("Better")
    page.get_by_label("Acceptance criteria").fill("One\nTwo")
    page.get_by_label("Priority").select_option("low")
    link(page, "Comments").click()
    comment.fill("Half a thought")
    page.keyboard.press("Escape")
    expect(page.locator("#drawer")).to_have_count(0)
    page.locator("#task-T1").click()
    served.append(created("T2"))
    expect(page.locator("#task-T2")).to_be_attached()
    expect(comment).to_have_value("Half a thought")

    page.context.set_offline(True)
    page.keyboard.press("Tab")
    button(page, "Comment").click()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    expect(page.get_by_role("alert").locator("code")).to_have_text("wakeline up")
    link(page, "its sandbox").click()
    expect(page.locator("#toasts")).to_contain_text("still on this page")
    link(page, "Details").click()
    expect(page.locator("#toasts")).to_contain_text("catches up")
    expect(comment).to_have_value("Half a thought")
    assert page.evaluate(TOAST_FAULTS, CONTROLS) == []
    page.context.set_offline(False)
    page.reload()
    tab.errors[:] = [error for error in tab.errors if "ERR_INTERNET_DISCONNECTED" not in error]

    expect(title).to_be_visible()
    expect(title).to_have_value("Better")
    expect(page.get_by_label("Acceptance criteria")).to_have_value("One\nTwo")
    expect(page.get_by_label("Priority")).to_have_value("low")
    button(page, "Cancel").click()
    link(page, "Comments").click()
    page.evaluate(HOLD_POSTS)
    comment.press("Enter")
    comment.fill("Half a thought, and more")
    page.evaluate("held[0]()")
    expect(page.locator("#drawer article .prose")).to_have_text("Half a thought")
    expect(comment).to_have_value(", and more")
    link(page, "Details").click()
    expect(title).to_have_value("`First`")


def test_other_pages_keep_drafts_too_and_refuse_in_their_own_words(served, tab, page, tmp_path):
    with_lessons(served, tmp_path, "A lesson")
    served.append(started(), created("T1"), gate("p", flags=(f"Mind `{HOSTILE}`",)))
    page.get_by_label("What should change").fill(HOSTILE)
    expect(page.locator(".gate .notice code")).to_have_text(HOSTILE)

    visit(page, "/memory")
    lesson = page.get_by_label("What was learnt")
    button(page, "Edit").click()
    lesson.fill("Reworded")
    page.reload()
    button(page, "Edit").click()
    expect(lesson).to_have_value("Reworded")
    button(page, "Cancel").click()
    page.reload()
    expect(lesson).to_have_value("A lesson")

    visit(page, "/queue")
    button(page, "Add a goal").click()
    page.get_by_role("textbox", name="Goal").fill(" ")
    page.get_by_label("Repository").fill("/project")
    page.reload()
    button(page, "Add a goal").click()
    button(page, "Add").click()
    expect(page.get_by_role("alert")).to_have_text("Goal: it is empty; say what should change.")
    tab.expect_error("422")

    visit(page, "/sandbox/s1.T1?steer=1")
    page.locator("#steer [name=kind]").select_option("inject_tool_call")
    page.get_by_label("What to tell it").fill(" ")
    page.get_by_label("Its input").fill("{")
    page.reload()
    button(page, "Send intervention").click()
    expect(page.get_by_role("alert")).to_have_text("Its input: it is not valid JSON.")
    page.get_by_label("Its input").fill("{}")
    button(page, "Send intervention").click()
    expect(page.get_by_role("alert")).to_have_text("What to tell it: it is empty.")
    expect(page.get_by_label("What to tell it")).to_be_focused()
    tab.expect_error("422")
    of_the_api = httpx.get(f"{served.url}/api/v1/sessions/s9", headers={"Authorization": f"Bearer {TOKEN}"})
    assert "`wakeline sessions`" in of_the_api.json()["detail"]

    visit(page, "/sessions/s1")
    expect(page.get_by_label("What should change")).to_have_value(HOSTILE)
    served.append(GateWithdrawn(gate_id="p"))
    expect(page.get_by_label("What you had written")).to_have_value(HOSTILE)
    assert page.evaluate(TOAST_FAULTS, CONTROLS) == []
    button(page, "Dismiss").click()
    page.set_viewport_size(PHONE)
    page.evaluate(TOAST, f"`{HOSTILE}`")
    expect(page.locator("main > #toasts code")).to_have_text(HOSTILE)
    assert page.evaluate(TOAST_FAULTS, CONTROLS) == []
    visit(page, "/sandbox/s1.T1")
    page.evaluate(TOAST, "It is sent.")
    expect(button(page, "Send")).to_be_in_viewport(ratio=1)


def test_no_page_shows_a_titles_backticks(served, page):
    for name in ("s1", "s2"):
        served.append(started("Fix `it`"), created("T1", "A `task`"), gate("p", title="A `gate`"), session_id=name)
    of_one = ("/sessions/s1", "/sandbox/s1.T1", "/replay/s1", "/board?task=T1", "/board?view=list")
    for path in (*(path for _, path in NAVIGATION), *of_one):
        assert page.evaluate(RAW_BACKTICKS, path) is None, path


def test_back_brings_the_filters_back_with_the_list(served, page):
    served.append(started(), created("T1", "First"), created("T2", "Second"))
    for path, step, label, row in (
        ("/board", "List", "Search tasks", "#tasks .tag"),
        ("/sandboxes", "All 2", "Search sandboxes", "main a[href^='/sandbox/']"),
        ("/timeline", "Tasks", "Search the timeline", "main .wake a.tag"),
    ):
        visit(page, path)
        rows = page.locator(row).count()
        page.locator("main").get_by_role("link", name=step).click()
        page.get_by_label(label).fill("Second")
        expect(page.locator(row)).to_have_count(rows // 2)
        page.go_back()
        expect(page.locator(row)).to_have_count(rows)
        expect(page.get_by_label(label)).to_have_value("")
        page.go_forward()
        expect(page.get_by_label(label)).to_have_value("Second")


def test_audit_shows_nothing_of_other_sql(served, tab, page, tmp_path):
    served.enter(serve_audit(served.log, tmp_path / "views"))
    visit(page, "/audit")
    sql, cell, downloads = page.get_by_label("SQL"), page.locator("#result td"), []
    page.on("download", lambda download: downloads.append(download))
    page.evaluate(HOLD_POSTS)
    for text, pressed in (("SELECT 1", "Run"), ("SELEC", "Run"), ("SELECT 2", "Download CSV"), ("SELECT 3", "Run")):
        sql.fill(text)
        button(page, pressed).click()
    for place in (3, 2, 1, 0):
        page.evaluate("place => held[place]()", place)
    tab.expect_error("422")
    expect(cell).to_have_text("3")
    expect(page.get_by_role("alert")).to_have_count(0)
    assert downloads == []

    sql.fill("SELECT 4")
    expect(cell).to_have_count(0)
    page.reload()
    expect(sql).to_have_value("SELECT 4")
