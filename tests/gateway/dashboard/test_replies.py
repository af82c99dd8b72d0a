import pytest
from playwright.sync_api import expect

from tests.gateway.dashboard.browsing import HOSTILE, visit
from tests.gateway.dashboard.transcripts import said
from tests.gateway.story import created, live, replied, started
from tests.support.waiting import until
from wakeline.contracts.live import live_subject


def announce(served, frame):
    served.call(served.log.bus.publish, live_subject(frame.session_id), frame)


def until_shown(served, page, frame):
    """The page may not have subscribed yet."""
    until(lambda: announce(served, frame) or page.locator("#replies li").count())


@pytest.fixture
def timeless(served, page):
    """No reply expires on this page, until the test calls one of `expiries`."""
    served.append(started(), created("T1"), *(said(f"line {number}") for number in range(30)))
    page.add_init_script("""{
        const later = setTimeout;
        window.expiries = [];
        window.setTimeout = (work, ms, agent) => agent ? -expiries.push(() => work(agent)) : later(work, ms);
    }""")
    return page


def test_a_transcript_shows_its_tasks_reply_as_text_until_the_stored_one_replaces_it(served, timeless):
    page, cards = timeless, timeless.locator("#replies li")
    visit(page, "/sandbox/s1.T1")
    until_shown(served, page, live(thinking="Hmm"))
    expect(cards).to_have_text(["Thinkingcoder-1 Hmm"])

    announce(served, live("Another task's", agent_id="coder-2", task_id="T2"))
    announce(served, live(f"{HOSTILE}\x1b[2J" + "\n." * 40, thinking="so", thinking_offset=9))
    expect(cards.locator("p")).to_have_text(["…so", f"{HOSTILE}<U+001B>[2J" + " ." * 40])
    until(lambda: page.locator("#transcript").evaluate("e => e.scrollHeight - e.scrollTop - e.clientHeight < 2"))

    served.append(replied(None), said("Stored"))
    expect(page.locator("[data-kind=message] .prose").last).to_have_text("Stored")
    expect(cards).to_have_count(0)

    announce(served, live("Late"))
    announce(served, live("Review", agent_id="reviewer-1"))
    expect(cards).to_have_text(["Writingreviewer-1 Review"])


def test_a_transcript_keeps_following_when_it_grows_before_its_own_scroll_is_reported(served, timeless):
    visit(timeless, "/sandbox/s1.T1")
    until_shown(served, timeless, live("Code"))
    transcript = timeless.locator("#transcript")

    transcript.evaluate("e => { replies.style.height = '3000px'; e.dispatchEvent(new Event('scroll')); }")

    until(lambda: transcript.evaluate("e => e.scrollHeight - e.scrollTop - e.clientHeight < 2"), 10)


def test_a_sessions_page_shows_every_agent_and_drops_what_is_retried_stored_or_expired(served, timeless):
    page, texts = timeless, timeless.locator("#replies li [data-part=text]")
    visit(page, "/sessions/s1")
    until_shown(served, page, live("Code"))
    announce(served, live("Review", agent_id="reviewer-1"))
    announce(served, live("Plan", agent_id="planner", task_id=None))
    expect(texts).to_have_text(["Code", "Review", "Plan"])

    announce(served, live(agent_id="reviewer-1"))
    served.append(replied(None))
    expect(texts).to_have_text(["Plan"])

    page.evaluate("expiries.at(-1)()")
    expect(texts).to_have_count(0)
