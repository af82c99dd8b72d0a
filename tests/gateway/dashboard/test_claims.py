from playwright.sync_api import expect

from tests.support.world import BROKEN_CALC, TESTS


def test_a_checked_branch_shows_its_claims_and_each_changed_expectation(world, live):
    world.project({"calc.py": BROKEN_CALC})
    world.branch({"test_calc.py": TESTS.replace("== 5", "== 6  # <b>bent</b>")}, "fix: add")
    session = world.call("check", "--repo", world.repo, "--json").session

    live.goto(f"{live.url.rstrip('/')}/sessions/{session}")

    expect(live.locator(".claim .badge")).to_have_text(["holds", "missing", "missing", "not claimed"])
    expect(live.locator(".expectation .added")).to_have_text("+    assert add(2, 3) == 6  # <b>bent</b>")
