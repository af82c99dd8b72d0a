import pytest

from tests.services.workspace.git.sending import send
from tests.support.repositories import git, make_repository, rewrite_history
from wakeline.contracts.base import Refused
from wakeline.contracts.conductor import DeliveryRequested, PlannedCommit
from wakeline.contracts.settings import Containers, Limits
from wakeline.contracts.worker import Sent
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.git import Git, GitFailed
from wakeline.services.workspace.environments.environments import temporary_workspace
from wakeline.services.workspace.git import packs
from wakeline.services.workspace.git.checkout import inspect_repository
from wakeline.services.workspace.git.clone import File
from wakeline.services.workspace.git.delivery import pack_delivery, receive, receive_without_base
from wakeline.services.workspace.sandboxes.confinement import Confinement


def deliver_a_file(clone, path="new.txt"):
    tree = clone.write_tree(clone.repository.base_tree, [File(path, "100644", b"new\n")])
    request = DeliveryRequested(branch="feature/x", commits=(PlannedCommit(tree=tree, message="Add"),))
    return pack_delivery(clone, request, 1)


async def test_the_base_goes_with_its_submodules_and_attributes_and_without_its_history(log, tmp_path):
    library = make_repository(tmp_path / "library", {"lib.py": "x = 1\n"})
    repo = make_repository(tmp_path / "repo", {"old.txt": log.secrets.values[0], ".gitattributes": "*.bin filter=lfs"})
    git(repo, "rm", "--quiet", "old.txt")
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", library, "vendor/library")
    git(repo, "commit", "--quiet", "--message", "Second")

    clone = await send(log, repo, tmp_path / "cache")

    assert "vendor/library/lib.py" in clone.entries_with_submodules(clone.repository.base_tree)
    assert clone.filters(["a.bin"]) == {"a.bin": "lfs"}
    assert b"old.txt" not in await log.get(clone.repository.pack)


async def test_a_visit_to_a_sent_repository_hides_the_whole_home_and_uses_its_cache(log, tmp_path):
    tools = tmp_path / "tools"
    (tools / "home/store").mkdir(parents=True)
    (tools / "home/store/log").touch()
    clone = await send(log, make_repository(tmp_path / "repo", {"a.txt": "a\n"}), tools / "home/cache")
    environ = {"HOME": str(tmp_path / "user"), "PATH": f"{tools}:/usr/bin:/bin"}

    async with temporary_workspace(log, clone, environ, Confinement("local", Limits(), Containers()), ()) as (
        _,
        workspace,
    ):
        await workspace.reset(clone.repository.base_tree)
        await workspace.sandbox.start("look", f"cd {tools} && find .", workspace.environ({}))
        seen = await workspace.sandbox.wait("look", 60)

    assert seen.output.head.split() == [b"."]
    assert workspace.backend.path.is_relative_to(tools / "home/cache/sessions")


@pytest.mark.parametrize(
    ("files", "object_format"), [({"a.txt": "a\n"}, "sha1"), ({}, "sha1"), ({"a.txt": "a\n"}, "sha256")]
)
async def test_a_branch_comes_back(log, tmp_path, files, object_format):
    git(tmp_path, "init", "--quiet", f"--object-format={object_format}", "repo")
    repo = make_repository(tmp_path / "repo", files)
    clone = await send(log, repo, tmp_path / "cache")

    branch = receive(Git.of_user(repo), clone.repository, *deliver_a_file(clone)).branch

    assert git(repo, "show", f"{branch}:new.txt") == "new"
    git(repo, "fsck", "--strict")


async def test_a_branch_comes_back_to_a_checkout_that_has_lost_the_base(log, tmp_path):
    repo = make_repository(make_repository(tmp_path / "repo", {"a": "a"}), {"b": "b"})
    clone = await send(log, repo, tmp_path / "cache")
    (delivered, pack), sent = deliver_a_file(clone), await log.get(clone.repository.pack)
    rewrite_history(repo, "b")

    here = receive_without_base(Git.of_user(repo), clone.repository, delivered, sent, pack)

    assert here.commits == delivered.commits and git(repo, "show", f"{here.branch}:b") == "b"
    git(repo, "fsck", "--strict")


async def test_a_delivery_that_is_not_sound_makes_no_branch(log, tmp_path):
    repo = make_repository(tmp_path / "repo", {"a.txt": "a\n"})
    clone = await send(log, repo, tmp_path / "cache")
    delivered, pack = deliver_a_file(clone)
    unsound = [
        deliver_a_file(clone, "git~1/config"),
        (delivered, pack[:-30]),
        (delivered.model_copy(update={"branch": "../HEAD"}), pack),
        (delivered.model_copy(update={"commits": (clone.repository.base_commit,)}), pack),
    ]

    for each in unsound:
        with pytest.raises(GitFailed):
            receive(Git.of_user(repo), clone.repository, *each)

    assert git(repo, "branch", "--format=%(refname:short)") == "main"


def test_a_repository_with_a_secret_or_over_the_limit_is_not_sent(tmp_path, monkeypatch):
    repository = inspect_repository(make_repository(tmp_path, {"conf/app.env": "KEY=sk-0123456789\n"}), None)

    with pytest.raises(Refused, match=r"^conf/app.env holds the value of one of your secret variables"):
        packs.pack_base(repository, Secrets(["sk-0123456789"]))
    monkeypatch.setattr(packs, "MAX_PACK_BYTES", 17)
    with pytest.raises(Refused, match="has 18 bytes to send, and the limit is 17"):
        packs.pack_base(repository, Secrets())


@pytest.mark.parametrize(
    "wrong", [{"root": "/"}, {"root": "a"}, {"folder": "../x"}, {"identity": "../x"}, {"pack": None}]
)
def test_a_sender_cannot_name_what_no_checkout_has(tmp_path, wrong):
    repository = inspect_repository(make_repository(tmp_path, {}), None).model_copy(update={"pack": "0" * 64})
    Sent(repository=repository)

    with pytest.raises(ValueError, match=r"must be|no pack"):
        Sent(repository=repository.model_copy(update=wrong))
