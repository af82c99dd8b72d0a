"""Lists, marks and diffs show what a person looks for, on a phone too."""

import re

import pytest
from playwright.sync_api import expect

from tests.gateway.dashboard.browsing import HOSTILE, centre, visit
from tests.gateway.dashboard.transcripts import DIFF, OPENING, completed, edited, said, used
from tests.gateway.story import gate
from wakeline.contracts import memory
from wakeline.contracts.check_results import CommandResult
from wakeline.contracts.integrity import SYSTEM_SESSION
from wakeline.contracts.memory_requests import HOST_WORKERS
from wakeline.contracts.reviewer import ReviewSubmitted
from wakeline.contracts.workspace import ChecksCompleted, Diff
from wakeline.gateway.dashboard import text_search
from wakeline.services.memory.api import serve_api
from wakeline.services.memory.knowledge.store import MemoryStore

PHONE = {"width": 360, "height": 740}
BROKEN_WORDS = """() => [...document.querySelectorAll("h1, h2, h3, th")].flatMap((heading) => {
  const texts = document.createTreeWalker(heading, NodeFilter.SHOW_TEXT);
  const broken = [];
  while (texts.nextNode()) {
    for (const { 0: word, index } of texts.currentNode.data.matchAll(/\\w+/g)) {
      const range = new Range();
      range.setStart(texts.currentNode, index);
      range.setEnd(texts.currentNode, index + word.length);
      if (new Set([...range.getClientRects()].map((box) => box.top)).size > 1) broken.push(word);
    }
  }
  return broken;
})"""


def lesson(number, project, content):
    return memory.MemorySaved(memory_id=f"m{number}", project=project, content=content, memory_type="warning", by="me")


def review(verdict):
    return ReviewSubmitted(task_id="T1", review_id="r", stage="peer", model="b", verdict=verdict, comments="")


def failed_check(served, whole_output):
    blob = served.call(served.log.put_text, whole_output)
    ran = CommandResult(command="make test", exit_code=2, seconds=1, output="Its two ends", whole_output=blob)
    return ChecksCompleted(check_id=blob[:8], tree="0" * 40, test=ran, lint=None)


def test_the_memory_page_shows_what_its_controls_say(served, page, tmp_path):
    served.enter(serve_api(served.enter(MemoryStore(served.log, tmp_path, "none")), HOST_WORKERS["none"]))
    figures = {"matching_tasks": 3, "samples_used": 3, "confidence_score": 0.8}
    draft = memory.PatternDraft(pattern_type="t", common_steps=(), common_tools=(), success_indicators=(), **figures)
    served.append(
        *(lesson(number, "big", f"Lesson {number}") for number in range(31)),
        lesson(31, "small", "Whenever workers restart under heavy load, the pool leaks sockets"),
        lesson(32, "small", "Leaks pool"),
        memory.MemoriesChecked(tree="0" * 40, stale=["m32"], fresh=[]),
        memory.PatternExtracted(pattern_id="p", project="small", name="P", task_type_regex="a", draft=draft, by="me"),
        session_id=SYSTEM_SESSION,
    )
    results = page.locator("#results article")

    visit(page, "/memory?project=big")
    page.get_by_role("link", name="More").click()
    expect(results).to_have_count(1)
    expect(page.get_by_role("link", name="First page")).to_be_visible()
    page.get_by_label("Project", exact=True).select_option("small")
    expect(results).to_have_count(2)

    page.get_by_role("button", name="Edit").first.click()
    with page.expect_response("**/edit") as saving:
        page.get_by_role("button", name="Save").click()
    assert saving.value.json()["stale"]

    page.get_by_label("Search memory").fill("pool leaks")
    expect(results).to_contain_text([re.compile("% match.*Whenever", re.S), "Its files have changed"])
    first, second = (int(text.partition("%")[0]) for text in results.get_by_text("% match").all_inner_texts())
    assert first >= second
    page.get_by_label("Kind").select_option("decision")
    page.get_by_label("Agent", exact=True).fill("me")
    expect(page).to_have_url(re.compile("agent_id=me"))
    expect(page.get_by_text("Nothing matches")).to_be_visible()

    visit(page, "/memory?tab=patterns&pattern_type=gone")
    expect(page.get_by_label("Pattern type")).to_have_value("gone")
    page.get_by_label("Pattern type").select_option("t")
    page.get_by_role("button", name="Helpful", exact=True).click()
    expect(results).to_contain_text("83% confidence")
    expect(results).to_contain_text("used 0 times")


def test_on_a_phone_marks_can_be_hit_and_diffs_and_headings_read(served, page):
    patch = served.call(served.log.put_text, f"diff --git a/calc.py b/calc.py\n--- a/calc.py\n+++ b/calc.py\n{DIFF}")
    change = Diff(files=(), file_count=1, patch=patch)
    talk = [said("Hm")] * 150
    served.append(*OPENING, used("1", "Edit"), completed("1", "Edit"), edited("1"), *talk)
    served.append(review("rework"), *talk, review("approve"), gate("g", "task", task_id="T1", diff=change))
    page.set_viewport_size(PHONE)

    for path in ("/sessions/s1?review=g", "/replay/s1?lane=coder-1&at=6"):
        visit(page, path)
        added = page.locator(".diff .added:visible")
        for box in (each.bounding_box() for each in added.all()):
            assert 0 < box["x"] < box["x"] + 150 < box["x"] + box["width"] <= PHONE["width"], path
        expect(page.locator(".diff").last.locator(".code:visible")).to_contain_text(["def add", "a * b", "a + b"])
        assert page.evaluate(BROKEN_WORDS) == [], path

    shapes = [each.get_attribute("d") for each in page.locator(".key path").all()]
    assert len(set(shapes)) == len(shapes)
    for mark, words in (("rework", "changes asked for"), ("approved", ": approved")):
        x, y = centre(page.locator(f".track .{mark} use"))
        page.mouse.click(x - 10, y + 12)
        expect(page.locator("#now")).to_contain_text(words)


def test_the_timeline_finds_a_line_of_output_and_goes_on_past_its_bound(served, page, monkeypatch):
    monkeypatch.setattr(text_search, "BLOB_BYTES", 1000)
    noise = "ok\n" * 500
    served.append(*OPENING, used("1", command="ls"), completed("1", output=f"{noise}needle {HOSTILE}\n", exit_code=1))
    served.append(failed_check(served, f"{noise}E  \x1b[31mNeedle\x1b[0m in a blob\n{noise}"))

    visit(page, "/timeline")
    page.get_by_label("Search the timeline").fill("NEEDLE")
    expect(page.locator(".excerpt")).to_have_text(["E  Needle in a blob"])
    expect(page.locator("#timeline")).to_contain_text("make test")
    page.get_by_role("link", name="Older events").click()
    expect(page.locator(".excerpt")).to_have_text([f"needle {HOSTILE}"])
    page.locator(".excerpt mark").click()
    expect(page.locator("#now")).to_contain_text("Bash done (exit 1)")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("one\r\n  two a.B three\r\nfour", ("two ", "a.B", " three")),
        (f"{'x' * 500}a.b{'y' * 500}", (f"…{'x' * 120}", "a.b", f"{'y' * 120}…")),
        ("axb", None),
    ],
    ids=["lines", "a long line", "no pattern"],
)
def test_an_excerpt_is_the_matching_line(text, expected):
    assert text_search.excerpt_of(text, "a.b") == expected
