from playwright.sync_api import expect

from tests.gateway.dashboard.browsing import visit
from tests.gateway.story import created, gate, started
from wakeline.contracts.gateway import NewToken
from wakeline.gateway.dashboard.site import NAVIGATION
from wakeline.gateway.tokens import TokenRegistry

ACTING = """:is(form[data-post] :is(button, textarea), [data-opens], [data-acts], [draggable=true],
    a.button[href='/']):visible"""
PAGES = (*(path for _, path in NAVIGATION), "/sessions/s1", "/sandbox/s1.T1", "/replay/s1", "/board?task=T1")


def test_a_named_token_signs_in_sees_only_what_it_may_do_and_is_signed_out(tab, served):
    served.append(started().model_copy(update={"by": "cy"}), created("T1"), gate("plan-1"))
    registry, page = TokenRegistry(served.log), tab.page

    def sign_in(name, scope):
        page.get_by_label("Or paste your token").fill(served.call(registry.create, NewToken(name=name, scope=scope)))
        page.get_by_role("button", name="Sign in").click()
        expect(page.locator("#who")).to_have_text(f"{name} {scope}")

    page.goto(f"{served.url}/sessions/s1")
    tab.expect_error("401")
    sign_in("bo", "read")
    expect(page.locator("#standing")).to_contain_text("by cy")
    for path in PAGES:
        visit(page, path)
        assert page.locator(ACTING).count() == 0, path

    visit(page, "/sessions/s1")
    page.get_by_role("button", name="Sign out").click()
    tab.expect_error("401")
    assert (page.context.cookies(), page.evaluate("localStorage.getItem('key')")) == ([], None)

    sign_in("ana", "steer")
    page.locator("[data-gate] button.primary").click()
    expect(page.locator("[data-gate]")).to_have_count(0)
    assert served.call(served.log.history, "s1")[-1].data["by"] == "ana"

    served.call(registry.revoke, "ana", "root")
    expect(page.locator("#connection")).to_have_text("Signed out")
    tab.errors[:] = [error for error in tab.errors if "401" not in error and "Authentication failed" not in error]
