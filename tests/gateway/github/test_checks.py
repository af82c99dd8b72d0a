from datetime import datetime

import pytest

from tests.support.github import FINE_GRAINED, TOKEN, GitHub, job_log, serving_github
from wakeline.contracts.github import GitHubAccess
from wakeline.contracts.session import MAX_QUOTED_CHARS
from wakeline.event_store.secrets import Secrets
from wakeline.gateway.github import checks
from wakeline.gateway.github.api import GitHubApi
from wakeline.gateway.github.checks import EXCERPT_CHARS, excerpt
from wakeline.gateway.github.quoting import quote

COMMIT = "c" * 40
FAILED = "E   assert '<!-- a -->' == ''"


@pytest.fixture
def hub(tmp_path):
    with serving_github(tmp_path) as hub:
        yield hub


async def read(hub: GitHub, token=TOKEN, known=()):
    async with GitHubApi.connect(GitHubAccess(api_url=f"{hub.url}/api/v3", token=token)) as rest:
        failed = checks.FailedChecks(rest, "acme/calc", COMMIT, Secrets())
        return await failed.read(known), "\n".join(failed.unread)


@pytest.mark.parametrize("token", [TOKEN, FINE_GRAINED])
async def test_a_failed_job_is_told_once_with_its_step_and_log_whose_host_gets_no_token(hub, token):
    hub.run_workflow(COMMIT, {"lint": None, "test": FAILED})
    hub.run_workflow("d" * 40, {"other commit": FAILED})

    remarks, unread = await read(hub, token)

    assert quote("", remarks, MAX_QUOTED_CHARS)[0].strip().splitlines() == [
        "> Failed job: CI / test, at the step: Run the tests",
        "> Run make test",
        "> make test",
        f"> {FAILED}",
        "> ##[error]Process completed with exit code 1.",
    ]
    assert [request.headers["Authorization"] for request in hub.storage.requests] == [None]
    assert ("checks of apps other than Actions" in unread) == (token == FINE_GRAINED)


@pytest.mark.parametrize(
    ("lacking", "headings"),
    [("actions", ["Failed check: test", "Failed check: deploy"]), ("statuses", ["Failed job: CI / test"])],
)
async def test_a_missing_permission_is_named_and_the_rest_is_read(hub, lacking, headings):
    hub.run_workflow(COMMIT, {"test": FAILED})
    hub.lists[f"commits/{COMMIT}/status"] = [{"id": 1, "context": "deploy", "state": "error", "description": None}]
    hub.permissions[TOKEN].remove(lacking)

    remarks, unread = await read(hub)

    assert [remark.heading.partition(",")[0] for remark in remarks] == headings
    assert f"takes the permission {lacking}=read" in unread


@pytest.mark.parametrize(
    ("fault", "cause"), [("expired", "HTTP 410"), ("lost", "gave HTTP 404"), ("huge", "over the limit of 10 bytes")]
)
async def test_a_job_whose_log_cannot_be_read_is_still_named(hub, monkeypatch, fault, cause):
    (job,) = hub.run_workflow(COMMIT, {"test": FAILED})
    match fault:
        case "expired":
            hub.expired_logs.add(job["id"])
        case "lost":
            hub.storage.files.clear()
        case "huge":
            monkeypatch.setattr(checks, "MAX_LOG_BYTES", 10)

    (remark,), unread = await read(hub)

    assert (remark.heading, remark.text) == (
        "Failed job: CI / test, at the step: Run the tests",
        "(Its log was not read.)",
    )
    assert "Could not read the log of test" in unread and cause in unread
    assert "sig=" not in unread


async def test_a_large_matrix_leaves_room_for_comments_and_its_other_logs_come_with_the_next_pull(hub):
    hub.run_workflow(COMMIT, {f"test {number}": "a line of output\n" * 5000 for number in range(6)})

    first, unread = await read(hub)
    second, _ = await read(hub, known={remark.id for remark in first})

    text, shown = quote("", first, MAX_QUOTED_CHARS - 5000)
    assert (shown, text.count("lines left out"), "only the first 4" in unread) == (6, 4, True)
    assert [("exit code 1" in remark.text, remark.heading[17:23]) for remark in second] == [
        (True, "test 4"),
        (True, "test 5"),
    ]


async def test_only_a_workflows_latest_run_counts_even_if_it_goes_on_or_never_started(hub):
    hub.run_workflow(COMMIT, {"replaced": FAILED})
    hub.run_workflow(COMMIT, {"early": FAILED}, conclusion=None)
    hub.run_workflow(COMMIT, {}, workflow_id=2, name="Docs", conclusion="startup_failure")

    remarks, _ = await read(hub, FINE_GRAINED)

    assert [each.heading.partition(",")[0] for each in remarks] == ["Failed workflow: Docs", "Failed job: CI / early"]


def test_an_excerpt_has_the_command_and_the_end_of_the_step_that_failed():
    log = job_log("x" * 9000 + "\n" + "".join(f"line {number}\n" for number in range(2000)) + "y" * 9000)

    lines = excerpt(log, datetime.fromisoformat("2026-03-01T02:00:02.000-08:00")).splitlines()

    assert (lines[0], lines[-3], lines[-1][:9]) == ("Run make test", "line 1999", "##[error]")
    assert "lines left out" in lines[1]
    assert sum(map(len, lines)) <= EXCERPT_CHARS


@pytest.mark.parametrize(("log", "text"), [("", "(The log is empty.)"), ("no\r\nmarks", "no\nmarks")])
def test_a_log_that_marks_no_error_is_given_as_it_is(log, text):
    assert excerpt(log, None) == text


def test_a_long_line_is_cut_between_words_so_that_no_half_of_a_secret_is_left():
    assert excerpt("word " * 99 + "0123456789", None) == "word " * 98 + "word…"
