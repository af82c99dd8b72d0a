import time
from contextlib import nullcontext
from unittest.mock import Mock

import pytest
from pydantic import ValidationError

from tests.gateway.story import started
from tests.support.github import TOKEN, GitHub
from tests.support.stand_ins import standing_in
from wakeline.cli.actions import github
from wakeline.contracts.base import Refused
from wakeline.contracts.gateway import GitHubRequest
from wakeline.contracts.github import GitHubAccess, GitHubHost
from wakeline.contracts.session import SessionEnded
from wakeline.gateway.github.api import GitHubApi
from wakeline.gateway.github.quoting import Remark, quote
from wakeline.gateway.rest.endpoint import Gateway
from wakeline.gateway.rest.github import read_feedback

ISSUES = "repos/acme/calc/issues"


@pytest.fixture
def hub(tmp_path):
    with standing_in(GitHub(tmp_path)) as hub:
        yield hub


@pytest.fixture
async def rest(hub):
    async with GitHubApi.connect(GitHubAccess(api_url=f"{hub.url}/api/v3", token=TOKEN)) as rest:
        yield rest


async def test_a_list_is_read_whole_through_a_rate_limit_a_fault_and_a_move(hub, rest):
    hub.lists["issues"] = list(range(5))
    moved = (301, {}, {"Location": f"{hub.url}/api/v3/{ISSUES}"})
    hub.faults = [(403, {"message": "secondary rate limit"}, {"Retry-After": 0}), (502, b"<html>"), moved]

    assert await rest.every(ISSUES) == list(range(5))


async def test_a_long_rate_limit_is_reported_and_not_tried_again(hub, rest):
    hub.faults = [(403, {}, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 3000})]

    with pytest.raises(Refused, match="rate limit is used up"):
        await rest.every(ISSUES)
    assert len(hub.requests) == 1


@pytest.mark.parametrize(
    ("status", "header", "value"), [(302, "Location", "{}/x"), (200, "Link", '<{}/x>; rel="next"')]
)
async def test_no_other_host_is_followed(hub, rest, tmp_path, status, header, value):
    with standing_in(GitHub(tmp_path)) as other:
        hub.faults = [(status, [], {header: value.format(other.url)})]
        with pytest.raises(Refused, match=r"is not github\.api_url"):
            await rest.every(ISSUES)
    assert other.requests == []


@pytest.mark.parametrize(
    ("remote", "name"),
    [
        ("https://github.com/acme/calc.js.git", "acme/calc.js"),
        ("git@github.com:acme/calc.git", "acme/calc"),
        ("ssh://git@github.com/acme/calc", "acme/calc"),
        ("https://github.com.example.com/acme/calc", None),
        ("https://github.com@example.com/acme/calc", None),
        ("https://github.com/acme/..", None),
    ],
)
def test_only_a_remote_on_the_site_has_a_name(remote, name):
    assert GitHubHost().repository_at(remote) == name


def test_a_token_is_not_sent_in_the_clear():
    with pytest.raises(ValidationError, match="https"):
        GitHubHost(api_url="http://example.com/api/v3")


def test_a_quotation_marks_every_line_drops_what_the_page_hides_and_keeps_to_its_limit():
    first = Remark("1", "Issue", "one\r\ntwo\u2028three<!-- hidden\n -->\n```\n<!-- code -->\n```")
    text, shown = quote("Fix it.", [first, Remark("2", "Comment", "x" * 2000)], 1000)

    assert "> Issue\n> one\n> two\n> three\n> ```\n> <!-- code -->\n> ```\n\n(1 more did not fit.)" in text
    assert shown == 1
    assert len(quote("Fix it.", [Remark("1", "Issue", "x\n" * 2000), first], 1000)[0]) <= 1000


def test_a_comment_that_is_never_closed_is_left_out_from_the_line_that_it_starts():
    remark = Remark("1", "Issue", "It chokes on <!-- here.\n\n<!-- hidden")

    assert quote("", [remark], 1000)[0] == "\n\n> Issue\n> It chokes on <!-- here."


async def test_a_gateway_calls_only_its_own_github_and_no_refusal_repeats_a_token(log, hub, tmp_path):
    ended = SessionEnded(outcome="verified", reasons=(), branch="work", commit="c" * 40)
    await log.append("s1", "test", [started(), ended])
    gateway, theirs = Gateway(log, github=GitHubAccess(api_url=f"{hub.url}/api/v3", token=TOKEN)), "their-own-1234"

    async def refusal(**request):
        with pytest.raises(Refused) as refused:
            await read_feedback(gateway, GitHubRequest(**request), "s1")
        return refused.value.detail

    assert "no open pull request" in await refusal(repository="acme/calc")
    assert "cannot see the session's checkout" in await refusal()
    with standing_in(GitHub(tmp_path)) as other:
        elsewhere = {"api_url": f"{other.url}/api/v3"}
        for access in (elsewhere, elsewhere | {"token": theirs}):
            assert "yours must be the same" in await refusal(repository="acme/calc", access=access)
    assert other.requests == []
    hub.faults = [(401, {"message": f"Bad credentials {theirs}"})]
    access = {"api_url": gateway.github.api_url, "token": theirs}
    assert "credentials [secret]" in await refusal(repository="acme/calc", access=access)
    assert hub.requests[-1].headers["Authorization"] == f"Bearer {theirs}"


@pytest.mark.parametrize(
    ("url", "is_sent"), [("", True), ("http://[::1]:1", True), ("https://a.invalid", True), ("http://a.invalid", False)]
)
async def test_a_command_never_sends_its_token_to_a_gateway_in_the_clear(tmp_path, monkeypatch, url, is_sent):
    monkeypatch.setenv("WAKELINE_HOME", str(tmp_path))
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    monkeypatch.setenv("WAKELINE_URL", url)

    with nullcontext() if is_sent else pytest.raises(Refused, match="plain HTTP"):
        assert (await github._access(Mock(address="a host"))).token == TOKEN
