"""A click or a line of text acts once, on what the person saw."""

import re
from urllib.parse import parse_qs, urljoin, urlsplit

from playwright.sync_api import expect

from tests.gateway.dashboard.browsing import centre, visit
from tests.gateway.story import ENDED, created, gate, started
from tests.support.crew import Crew, finish, write
from wakeline.contracts import memory
from wakeline.contracts.conductor import GateWithdrawn, TaskAssigned, TaskMoved
from wakeline.contracts.integrity import SYSTEM_SESSION
from wakeline.contracts.memory_requests import HOST_WORKERS
from wakeline.gateway.dashboard.site import NAVIGATION
from wakeline.services.memory.api import serve_api
from wakeline.services.memory.knowledge.store import MemoryStore

TARGETS = """async (url) => {
  const page = new DOMParser().parseFromString(await (await fetch(url)).text(), "text/html");
  const all = (selector, name) => [...page.querySelectorAll(selector)].map((each) => each.getAttribute(name));
  return [all("main a[href], .rail a[href^='/board']", "href"), all("form[data-post]", "data-post")];
}"""
LOSE_A_REPLY = """() => {
  const real = fetch;
  window.fetch = async (url, options) => {
    const reply = await real(url, options);
    if (options.method !== "POST") return reply;
    window.fetch = real;
    throw new TypeError("The connection was cut");
  };
}"""
OF_ONE_SESSION = re.compile(r"/board|/(sessions|sandbox|replay)/")


def assigned(task_id):
    where = {"model": "m", "workspace_id": "w", "tree": "0" * 40}
    return TaskAssigned(task_id=task_id, agent_id="c", attempt=1, spec=created(task_id).spec, **where)


def recorded(served, *names, session_id="s1"):
    history = served.call(served.log.history, session_id)
    return [(each.type, *map(each.data.get, names)) for each in history if each.source != "test"]


def with_lessons(served, folder, *contents):
    served.enter(serve_api(served.enter(MemoryStore(served.log, folder, "none")), HOST_WORKERS["none"]))
    common = {"project": "x", "memory_type": "warning", "by": "me"}
    lessons = (memory.MemorySaved(memory_id=f"m{n}", content=text, **common) for n, text in enumerate(contents))
    served.append(*lessons, session_id=SYSTEM_SESSION)


def test_the_board_stays_on_its_session_and_a_dialog_on_its_gate(served, tab, page):
    served.append(started(), created("T1"), created("T2"), TaskMoved(task_id="T2", phase="awaiting_approval"))
    served.append(gate("T2.commit1", "task", task_id="T2"))
    visit(page, "/board")
    page.locator("#task-T1").click()
    page.get_by_role("link", name="Cancel the task").click()
    expect(page.locator("#move")).to_contain_text("In session s1")

    served.append(started("Newer"), created("T1"), session_id="s2")
    served.append(created("T3"))
    expect(page.locator("#task-T3")).to_be_attached()
    page.get_by_role("button", name="Cancel the task").click()
    expect(page.locator("#task-T1")).to_contain_text("Cancelling")

    visit(page, "/board?session_id=s1&move=T2&to=coding")
    page.get_by_label("What should its coder change").fill("Less")
    served.append(GateWithdrawn(gate_id="T2.commit1"), gate("T2.commit2", "task", task_id="T2"), created("T4"))
    expect(page.locator("#task-T4")).to_be_attached()
    page.get_by_role("button", name="Send back").click()
    tab.expect_error("409")
    expect(page.get_by_role("alert")).to_contain_text("no longer waits for an answer")
    assert recorded(served, "task_id") == [("CANCEL_REQUESTED", "T1")]
    assert recorded(served, session_id="s2") == []


def test_every_link_and_form_about_a_session_names_it(served, page):
    for name in ("s1", "s2"):
        asking = gate("T1.ask1", "question", task_id="T1")
        served.append(started(), created("T1"), assigned("T1"), asking, gate("plan2"), session_id=name)
    waiting, walked, forms = [path for _, path in NAVIGATION], set(), set()

    while waiting:
        url = urlsplit(urljoin(page.url, waiting.pop()))
        query = parse_qs(url.query)
        # One of each kind of page: the same view of another session, or with other filters behind it, adds nothing.
        kind = (re.sub(r"s\d", "", url.path), *(str(query.get(name)) for name in ("tab", "to")), "task" in query)
        kind += ("session_id" in query, "task" in query or str(query.get("view")))
        if kind in walked:
            continue
        walked.add(kind)
        links, posts = page.evaluate(TARGETS, url.geturl())
        own = re.findall(r"\bs\d\b", f"{url.path} {url.query}") or ["s2"] if OF_ONE_SESSION.match(url.path) else None
        for target in [*filter(OF_ONE_SESSION.match, links), *posts]:
            named = re.findall(r"\bs\d\b", target)
            if own or not (target == "/board" or "/batches/" in target):
                assert named and named == (own or named), f"{target} on {url.geturl()}"
        waiting += [link for link in links if not link.startswith("/audit?")]
        forms |= {post.rpartition("/")[2] for post in posts}

    assert forms >= {"answer", "cancel", "move", "edit", "comments", "messages", "fail", "interventions", "fork"}
    assert page.evaluate(TARGETS, "/board?move=T1&to=cancelled")[1] == []


def test_only_the_questions_own_box_answers_it(served, page, tmp_path):
    with_lessons(served, tmp_path, "A task needs care.")
    served.append(started(), created("T1"), assigned("T1"))
    visit(page, "/sandbox/s1.T1")
    page.get_by_label("Send a message").fill("Keep it short")
    served.append(gate("T1.ask1", "question", task_id="T1", text="Drop the table?"))
    expect(page.locator(".gate")).to_contain_text("Drop the table?")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Send a message")).to_have_value("")

    for path in ("/board?session_id=s1&task=T1&tab=context", "/memory?task=s1.T1"):
        visit(page, path)
        page.get_by_role("button", name="Apply to").dblclick()
        expect(page.locator("#toasts")).to_contain_text("sent to")
    visit(page, "/sandbox/s1.T1")
    page.get_by_label("Answer the agent's question").fill("No")
    page.keyboard.press("Enter")

    expect(page.locator(".gate")).to_have_count(0)
    assert recorded(served, "comment") == [
        ("MESSAGE_SENT", None),
        *[("NOTICE_ISSUED", None)] * 2,
        ("GATE_ANSWERED", "No"),
    ]


def test_a_rejection_needs_a_reason_and_giving_up_is_confirmed_and_says_where_the_work_is(served, page):
    served.append(started(), created("T1"), assigned("T1"), gate("final1", "final"))
    visit(page, "/sessions/s1")
    page.get_by_label("What should change").fill(" \n")
    page.get_by_role("button", name="Request changes").click()
    expect(page.get_by_role("alert")).to_have_text("Say what should change.")
    page.get_by_role("button", name="Give up").click()  # With no listener, the confirmation is declined.
    assert recorded(served) == []

    page.once("dialog", lambda confirmation: confirmation.accept("Wrong repository"))
    page.get_by_role("button", name="Give up").click()

    expect(page.locator(".gate")).to_have_count(0)
    assert recorded(served, "task_id") == [("CANCEL_REQUESTED", None)]
    served.append(ENDED)
    expect(page.locator("#decisions .verbatim")).to_have_text("Wrong repository")
    expect(page.locator("#next code")).to_have_text("wakeline branch s1")


def test_giving_up_ends_a_stopped_session_and_delivers_its_work(world, live):
    world.script(Crew({"T1": [write("NOTES.md", "x\n"), finish()]}))
    flags = ("--test", "true", "--gates", "final", "--profile", "coding", "--json")
    session = world.call("run", "Write notes", "--repo", world.repo, *flags).session
    spent = len(world.model.requests)
    visit(live, f"/sessions/{session}?review=final1")

    live.once("dialog", lambda confirmation: confirmation.accept())
    live.get_by_role("button", name="Give up").click()

    assert world.git("show", f"{live.locator('#ending code').inner_text()}:NOTES.md") == "x"
    assert len(world.model.requests) == spent
    expect(live.locator("#standing .badge")).to_have_text("Cancelled")
    visit(live, f"/sessions/{session}?review=final1")
    expect(live.locator("dialog .diff .added")).to_have_text("x")
    (judged,) = (each["data"] for each in world.call("events", session).lines if each["type"] == "FINAL_JUDGED")
    expect(live.locator("#verdict")).to_have_text(judged["judgement"]["summary"].partition("\n")[0])
    live.get_by_role("button", name="Close").click()
    live.get_by_role("link", name="Read the whole diff").click()
    expect(live.locator("#diff .added")).to_have_text("x")


def test_a_gate_that_has_just_opened_takes_keys_but_no_click(served, page):
    served.append(started())
    visit(page, "/sessions/s1")
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 60"))
    served.append(gate("plan1"))
    approve = page.get_by_role("button", name="Approve")
    while not approve.count():
        page.clock.run_for(10)

    page.mouse.click(*centre(approve))
    page.get_by_label("What should change").fill("Less")
    with page.expect_response("**/answer"):
        page.get_by_role("button", name="Request changes").press("Enter")

    assert recorded(served, "approved") == [("GATE_ANSWERED", False)]


def test_a_second_click_and_a_retry_record_nothing(served, page, tmp_path):
    with_lessons(served, tmp_path, "One", "Two", "Three")
    figures = {"matching_tasks": 3, "samples_used": 3, "confidence_score": 0.8}
    draft = memory.PatternDraft(pattern_type="t", common_steps=(), common_tools=(), success_indicators=(), **figures)
    pattern = memory.PatternExtracted(pattern_id="p", project="x", name="P", task_type_regex="a", draft=draft, by="me")
    served.append(pattern, session_id=SYSTEM_SESSION)
    visit(page, "/memory")
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 60"))

    # The next row's button slides under the pointer. It takes neither a second click nor, for a moment, a new one.
    place = centre(page.get_by_role("button", name="Retire").first)
    page.mouse.click(*place)
    while page.locator("#results article").count() == 3:
        page.clock.run_for(10)
    page.mouse.click(*place)
    page.clock.resume()
    page.get_by_role("button", name="Retire").first.click(trial=True)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)

    visit(page, "/memory?tab=patterns")
    page.evaluate(LOSE_A_REPLY)
    vote = page.get_by_role("button", name="Helpful", exact=True)
    vote.click()
    expect(page.locator("#toasts")).to_contain_text("does not answer")
    for _ in range(2):
        with page.expect_response("**/feedback"):
            vote.click()

    assert recorded(served, session_id=SYSTEM_SESSION) == [("MEMORY_REVISED",), ("PATTERN_RATED",)]
