from playwright.sync_api import expect

from tests.gateway.dashboard.browsing import HOSTILE, up, visit
from tests.gateway.dashboard.test_forms import HOLD_POSTS
from tests.support.crew import Crew
from tests.support.pictures import halves, phone_photo, saved
from tests.support.scripted_model import call


def test_the_command_box_gives_the_status_and_opens_an_answer(world, live):
    answer = call("submit_answer", answer=HOSTILE, references=[{"path": "calc.py", "line": 1}])
    world.script(lambda asked: call("submit_route", intent="research") if "submit_route" in asked.tools else answer)

    def ask(text):
        live.get_by_label("Goal").fill(text)
        live.get_by_label("Repository").fill(str(world.repo))
        live.get_by_role("button", name="Ask").click()

    ask("status")
    expect(live.locator("#reply")).to_have_text("There are no sessions yet.")
    expect(live.get_by_label("Repository")).to_have_value(str(world.repo))
    expect(live.get_by_label("Goal")).to_have_value("")
    live.evaluate(HOLD_POSTS)
    ask("status")
    live.get_by_label("Goal").fill("Typed meanwhile")
    live.evaluate("held[0]()")
    expect(live.get_by_label("Goal")).to_have_value("Typed meanwhile")
    live.reload()
    ask("Where is add?")

    expect(live.locator("#answer")).to_contain_text(HOSTILE)
    expect(live.locator("#answer")).to_contain_text("calc.py:1: def add(a, b):")
    expect(live.locator("#standing")).to_contain_text("Answered")


PASTE = """async ([content, name]) => {
  const clipboardData = new DataTransfer();
  clipboardData.items.add(new File([new Uint8Array(content)], name));
  document.querySelector("textarea").dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
}"""


def test_images_are_attached_to_a_goal_and_shown_with_those_that_were_read(world, tab):
    world.project({"chart.gif": saved(halves((30, 20)), "GIF")})
    world.script(Crew({"T1": [call("Read", file_path="chart.gif"), call("ask_user", question="Like that?")]}))

    def choose(*files):
        with page.expect_file_chooser() as chooser:
            page.get_by_role("button", name="Add images").click()
        chooser.value.set_files([{"name": name, "mimeType": "image/png", "buffer": each} for name, each in files])

    with up(world) as link:
        page = tab.sign_in(link)
        choose(*[("one.jpg", phone_photo())] * 11)
        expect(page.get_by_role("alert")).to_have_text("one.jpg was not attached: a goal takes at most 10 images.")
        visit(page, "/")
        page.get_by_label("Goal").fill("Draw this")
        page.get_by_label("Repository").fill(str(world.repo))
        page.get_by_text("Options").click()
        page.get_by_label("Pass the human gates").check()
        choose(("photo.jpg", phone_photo()), ("notes.png", b"Not a picture."))
        page.evaluate(PASTE, [list(saved(halves((60, 50)))), HOSTILE])
        page.get_by_role("button", name="Start session").click()
        expect(page.get_by_role("alert")).to_contain_text("notes.png: it is not a PNG")
        tab.expect_error("422")
        page.get_by_role("button", name="Remove notes.png").click()
        page.get_by_role("button", name="Start session").click()

        expect(page.get_by_alt_text("photo.jpg")).to_have_js_property("naturalWidth", 80)
        expect(page.get_by_alt_text(HOSTILE)).to_have_js_property("naturalWidth", 60)
        # The link reads "Live logs" only until the agent asks its question.
        page.get_by_role("link", name="Transcript").click()
        expect(page.get_by_alt_text("chart.gif")).to_have_js_property("naturalWidth", 30)
        page.close()
