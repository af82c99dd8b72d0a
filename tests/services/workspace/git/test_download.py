import threading
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.github import TOKEN, serving_github
from tests.support.repositories import git
from tests.support.stand_ins import standing_in
from tests.support.tls import loopback_tls
from wakeline.contracts.base import Refused
from wakeline.contracts.github import GitHubAccess
from wakeline.services.kit.git import Git
from wakeline.services.workspace.git import download
from wakeline.services.workspace.git.branches import target_checkout
from wakeline.services.workspace.git.checkout import inspect_repository
from wakeline.services.workspace.git.delivery import is_rewritten


@pytest.mark.parametrize(
    ("url", "why"),
    [
        ("https://me:hunter2@git.test/a/b", "no user name or password"),
        ("https://git.test@other.test/a/b", "no user name or password"),
        ("http://git.test/a/b", "must look like"),
        ("file:///tmp/a", "must look like"),
        ("git@git.test:a/b", "must look like"),
        ("https://git.test/a/../b", "must look like"),
        ("https://git.test/a/b?token=hunter2", "must look like"),
        ("https://git.test.other.test/a/b", "only from git.test;"),
        ("https://git.test:8443/a/b", "add git.test:8443 to"),
    ],
)
def test_an_address_is_https_on_a_listed_host_with_no_credentials(url, why):
    with pytest.raises(Refused, match=why) as refused:
        download.root_for(url, ["git.test"])
    assert "hunter2" not in refused.value.detail


def test_the_spellings_of_an_address_give_one_root():
    spellings = ("https://git.test/a/b.js", "https://GIT.test:443/a/b.js.git", "https://git.test/a/b.js/")
    assert {download.root_for(url, ["git.test"]) for url in spellings} == {"/repositories/git.test/a/b.js"}


def test_a_clone_that_is_behind_the_downloaded_base_is_told_to_fetch_first(world):
    clone, began = world.folder / "clone", datetime.now(UTC) - timedelta(seconds=5)
    git(world.project(), "clone", "--quiet", ".", clone)
    world.branch({"NOTES.md": "x\n"}, "Write notes")
    downloaded = inspect_repository(world.repo, None).model_copy(update={"url": "https://git.test/a/b"})

    with pytest.raises(Refused, match="`git fetch` it"):
        target_checkout(downloaded, began, clone)
    git(clone, "fetch", "--quiet", "origin", "main")  # As if the base had been rewritten away.
    assert target_checkout(downloaded, began, clone).folder == clone

    git(world.repo, "branch", "--force", "main", "work")
    git(clone, "fetch", "--quiet")
    on_main = downloaded.model_copy(update={"base_name": "main"})
    assert not is_rewritten(Git.of_user(clone), downloaded.base_commit, on_main)


class Replying:
    def __init__(self, answer):
        self.answer = answer


def test_a_download_is_bounded_follows_no_redirect_and_shows_the_token_to_no_other_host(world, monkeypatch):
    tls, released = loopback_tls(world.folder, monkeypatch), threading.Event()

    def get(url, base=None):
        with download.downloaded(url, base, access, world.folder) as repository:
            return repository

    def refusal(url, base=None, **limits):
        with monkeypatch.context() as patch, pytest.raises(Refused) as refused:
            for name, value in limits.items():
                patch.setattr(download, name, value)
            get(url, base)
        return refused.value.detail

    with (
        serving_github(world.folder / "hub", tls) as hub,
        standing_in(Replying(lambda asked: (302, b"", {"Location": hub.url + asked.path})), tls) as moved,
        standing_in(Replying(lambda _: released.wait(60) and (404, b"")), tls) as silent,
    ):
        hub.host(world.project({"zeros": "0" * 500_000}))
        url, access = f"{hub.url}/acme/calc", GitHubAccess(api_url=f"{hub.url}/api/v3", token=TOKEN)
        assert "no redirect is followed" in refusal(f"{moved.url}/acme/calc")
        assert not hub.requests and [each.headers["Authorization"] for each in moved.requests] == [None]
        assert "took more than" in refusal(f"{silent.url}/acme/calc", MAX_SECONDS=0)
        released.set()
        assert (get(url).base_commit, get(url, "main").base_name) == (world.git("rev-parse", "HEAD"), "main")
        assert "none at that address" in refusal(f"{url}/tree/main")
        assert "nope not found" in refusal(url, "nope")
        for limit in ({"MAX_PACK_BYTES": 10}, {"MAX_PACK_BYTES": 400_000}, {"MAX_ENTRIES": 2}):
            assert "over the limit" in refusal(url, **limit)
        access = GitHubAccess(api_url=access.api_url)
        assert "private or does not exist" in refusal(url)
    assert not list(world.folder.glob("download-*"))
