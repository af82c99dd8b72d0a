import time
from datetime import timedelta

import pytest

from tests.support import github as stand_in
from tests.support.github import TOKEN, serving_github
from wakeline.contracts.base import Refused
from wakeline.contracts.github import GitHubAccess, PullRequestPublished
from wakeline.event_store.secrets import Secrets
from wakeline.gateway.github import api
from wakeline.gateway.github.repository import GitHubRepository

COMMIT = "c" * 40
PUBLISHED = PullRequestPublished(
    repository="acme/calc",
    by="x",
    action="opened",
    number=100,
    url="https://example.com/100",
    title="Notes",
    draft=True,
    branch="notes",
    base="main",
    commit=COMMIT,
)
LABEL, UNLABEL = ("label", "Agent", "maintainer"), ("unlabel", "Agent", "maintainer")


@pytest.fixture
def hub(tmp_path):
    with serving_github(tmp_path) as hub:
        hub.open_issue(7, "No notes", "We need notes.")
        hub.comment(7, "In Markdown.")
        yield hub


@pytest.fixture
async def repository(hub):
    async with GitHubRepository.connect(GitHubAccess(api_url=f"{hub.url}/api/v3", token=TOKEN), "acme/calc") as found:
        yield found


async def taken(hub, repository, actions):
    for name, *arguments in actions:
        getattr(hub, name)(7, *arguments)
    (issue,) = await repository.labelled("agent")
    return await repository.as_labelled(issue, "agent")


@pytest.mark.parametrize(
    "actions",
    [
        [LABEL, ("comment", "LATER"), ("edit_comment", 1, "LATER still")],
        [LABEL, ("rename", "LATER"), ("rename", "LATER still")],
        [LABEL, ("edit", "LATER"), ("edit", "LATER still"), ("edit_comment", 0, "LATER")],
        [("edit", "LATER"), ("edit", "We need notes."), LABEL, ("edit", "LATER"), ("delete_version", 1)],
        [("rename", "LATER"), ("rename", "No notes"), ("edit", "We need notes."), LABEL],
        [("label", "Agent", "triager"), ("edit", "We need notes."), UNLABEL, LABEL, ("label", "bug", "triager")],
    ],
)
async def test_an_issue_is_taken_as_it_stood_when_a_writer_labelled_it(hub, repository, actions):
    found = await taken(hub, repository, actions)

    assert all(words in found.goal for words in (": No notes", "> We need notes.", "> In Markdown."))
    assert "LATER" not in found.goal


@pytest.mark.parametrize(
    ("actions", "why"),
    [
        ([("label", "Agent", "reporter")], "set by reporter, who has no write access"),
        ([("label", "Agent", "triager"), ("label", "bug", "maintainer")], "set by triager"),
        ([LABEL, UNLABEL, ("label", "Agent", "triager")], "set by triager"),
        ([("label", "Agent", "some-app[bot]")], "set by some-app[bot]"),
        ([("label", "Agent", None)], "does not say who"),
        ([("edit", "Seen."), LABEL, ("edit", "LATER"), ("delete_version", 1)], "its text was edited"),
        ([("edit", "Seen."), LABEL, *[("edit", "LATER")] * 99], "its text was edited"),
        ([LABEL, ("edit", "LATER"), ("delete_version", 1)], "its text was edited"),
        ([LABEL, ("edit_comment", 0, "LATER"), ("delete_version", 0, 0)], "one of its comments was edited"),
    ],
)
async def test_an_issue_is_declined_with_the_reason(hub, repository, actions, why):
    found = await taken(hub, repository, actions)

    assert (why in found.declined, found.goal) == (True, "")


async def test_what_happens_in_the_labels_own_second_counts_as_later(hub, repository):
    hub.label(7, *LABEL[1:])
    hub.step = timedelta(0)

    found = await taken(hub, repository, [("comment", "LATER"), ("rename", "LATER"), ("edit", "LATER")])
    assert ("We need notes." in found.goal, "LATER" in found.goal) == (True, False)


async def test_an_issue_that_was_opened_with_its_label_is_taken_as_it_was_opened(hub, repository):
    hub.step = timedelta(0)
    hub.open_issue(8, "More", "As opened.")
    hub.label(8, *LABEL[1:])
    hub.edit(8, "LATER")

    assert "> As opened." in (await taken(hub, repository, [])).goal


@pytest.mark.parametrize(
    ("end", "reply", "why"),
    [
        ("/graphql", (404, b"<html>"), "HTTP 404 .* GraphQL API tells"),
        ("/graphql", (200, {"errors": [{"message": "Resource not accessible"}]}), "not accessible .*GraphQL"),
        ("/permission", (403, {"message": "Must have push access"}), "push access .* whether maintainer has"),
        ("/permission", (404, {"message": "Not Found"}), "whose owner has write access"),
    ],
)
async def test_what_cannot_be_checked_is_neither_taken_nor_declined(hub, repository, end, reply, why):
    hub.refusals[end] = reply

    with pytest.raises(Refused, match=why):
        await taken(hub, repository, [LABEL])


async def test_a_poll_that_finds_nothing_new_is_free_and_misses_no_new_page(hub, repository, monkeypatch):
    monkeypatch.setattr(api, "PER_PAGE", stand_in.PAGE)
    hub.open_issue(8, "A pull request", "", pull_request={})
    hub.open_issue(9, "More", None)
    for number in (7, 8):
        hub.label(number, *LABEL[1:])
    assert [issue["number"] for issue in await repository.labelled("agent")] == [7]

    hub.label(9, *LABEL[1:])
    for _ in range(2):
        counted = hub.counted
        assert [issue["number"] for issue in await repository.labelled("agent")] == [7, 9]
    assert hub.counted == counted


@pytest.mark.parametrize("status", [200, 403])
async def test_nothing_is_sent_while_a_rate_limit_lasts(hub, repository, status):
    limit = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 3000}
    hub.faults = [(status, {"errors": [{"message": "API rate limit exceeded"}]}, limit)]

    for call in (repository.api.query("{}"), repository.labelled("agent")):
        with pytest.raises(Refused, match="rate limit"):
            await call
    assert len(hub.requests) == 1


async def test_only_writers_reviews_and_finished_runs_of_our_own_branch_are_answered(hub, repository):
    async def feedback(known=()):
        return await repository.trusted_feedback(PUBLISHED, known, "x", Secrets.from_environment({}))

    hub.comment(100, "UNHEARD", by="maintainer")
    for by, state in [("reporter", "COMMENTED"), ("triager", "CHANGES_REQUESTED")]:
        hub.review(100, by, state, "UNHEARD", "UNHEARD")
    for state in ("APPROVED", "PENDING", "DISMISSED"):
        hub.review(100, "maintainer", state, "UNHEARD", "UNHEARD")
    hub.run_workflow(COMMIT, {"test": "UNHEARD"}, head_branch="notes", workflow_id=2, status="in_progress")
    hub.run_workflow("d" * 40, {"test": "UNHEARD"}, head_branch="notes")
    assert (await feedback()).quotation is None

    hub.review(100, "maintainer", "CHANGES_REQUESTED", "Say more.", "Here.")
    hub.run_workflow(COMMIT, {f"test {each}": "FAILED test_notes" for each in range(6)}, head_branch="notes")
    hub.run_workflow(COMMIT, {"test": "UNHEARD"}, head_branch="notes", head_repository={"full_name": "else/calc"})
    found = await feedback()

    assert all(words in found.quotation.text for words in ("> Say more.", "> Here.", "> FAILED test_notes"))
    assert "UNHEARD" not in found.quotation.text
    assert (await feedback(found.pulled.items)).quotation is None
