import os

import psutil
import pytest

from tests.services.workspace.git.sending import send
from tests.support.keys import openpgp_key, signatures, ssh_key
from tests.support.repositories import git, make_repository, plant
from tests.support.waiting import until
from wakeline.contracts.conductor import DeliveryRequested, PlannedCommit
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.git import Git
from wakeline.services.workspace.git import signing
from wakeline.services.workspace.git.checkout import inspect_repository
from wakeline.services.workspace.git.clone import Clone, File
from wakeline.services.workspace.git.delivery import deliver, pack_delivery, receive, sign_branch
from wakeline.services.workspace.git.uncommitted import pack_up

SIGNS = '#!/bin/sh\nexec ssh-keygen "$@"\n'


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("SSH_AUTH_SOCK", "SSH_ASKPASS", "DISPLAY", "WAYLAND_DISPLAY", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    return make_repository(tmp_path / "repo", {"a": "a"})


def clone_of(repo):
    clone = Clone(repo.parent / "cache", inspect_repository(repo, None))
    clone.prepare()
    return clone


def request(clone, *texts, extends=(), path="a"):
    trees = (clone.write_tree(clone.repository.base_tree, [File(path, "100755", text.encode())]) for text in texts)
    commits = [PlannedCommit(tree=tree, message="Café\n\nWakeline-Session: s", seconds=1) for tree in trees]
    return DeliveryRequested(branch="x", commits=commits, extends=extends)


def sign(clone, delivered):
    return sign_branch(clone.user, clone.repository.users_commit, delivered.branch, delivered.commits[-1])


def test_openpgp_by_the_users_global_config(repo, monkeypatch):
    (repo.parent / ".gitconfig").write_text("[commit]\ngpgSign = true\n")
    with openpgp_key(monkeypatch):
        clone = clone_of(repo)
        delivered = deliver(clone, request(clone, "b", "c"), 1)

        assert (signatures(repo, "main..x"), delivered.unsigned) == ("GG", None)
    assert git(repo, "log", "-1", "--format=%H %an %ct %s", "x") == f"{delivered.commits[-1]} Test User 1 Café"


def test_signed_commits_are_found_again_after_a_crash_and_by_a_follow_up(repo, tmp_path):
    def with_a_new_key(*texts, extends=()):
        """One key would give the same signature twice, which OpenPGP's does not."""
        (folder := tmp_path / str(len(list(tmp_path.iterdir())))).mkdir()
        ssh_key(repo, folder)
        return deliver(clone, request(clone, *texts, extends=extends), 1)

    clone = clone_of(repo)
    first = with_a_new_key("b")
    assert signatures(repo, "main..x") == "G" and with_a_new_key("b") == first

    second = with_a_new_key("b", "c", extends=first.commits)
    assert (second.branch, second.commits[0]) == ("x", first.commits[0])
    assert with_a_new_key("b", "c", extends=first.commits) == second

    git(repo, "switch", "x")
    third = with_a_new_key("b", "c", "d", extends=second.commits)
    assert (third.branch, third.commits[:2]) == ("x-2", second.commits)


async def test_a_branch_that_ran_elsewhere_is_signed_as_it_is_fetched(log, repo, tmp_path):
    ssh_key(repo, tmp_path)
    clone = await send(log, repo, tmp_path / "cache")
    first = pack_delivery(clone, request(clone, "b"), 1)
    second = pack_delivery(clone, request(clone, "b", "c", extends=first[0].commits), 1)

    fetched = [receive(Git.of_user(repo), clone.repository, *each) for each in (first, second, second)]

    assert [each.branch for each in fetched] == ["x"] * 3 and signatures(repo, "main..x") == "GG"


def test_the_commit_of_uncommitted_changes_is_signed_too(repo, tmp_path):
    ssh_key(repo, tmp_path)
    git(repo, "config", "format.signOff", "true")
    (repo / "b").write_text("mine")
    repository, (pack,) = pack_up(
        inspect_repository(repo, None), Secrets([]), tmp_path, uncommitted=True, to_send=False
    )
    clone = Clone(tmp_path / "cache", repository)
    clone.prepare({repository.included.pack: pack})

    assert deliver(clone, request(clone, "b"), 1).commits == (git(repo, "rev-parse", "x"),)
    assert signatures(repo, "main..x") == "GG" and "Signed-off-by: Test User" in git(repo, "log", "-1", "x~")


def test_a_signer_that_waits_is_ended_and_the_branch_is_delivered(repo, tmp_path, monkeypatch):
    ssh_key(repo, tmp_path)
    plant(tmp_path, {"waits": "#!/bin/sh\nexec tail -f $0\n"})
    git(repo, "config", "gpg.ssh.program", tmp_path / "waits")
    monkeypatch.setattr(signing, "SIGNING_SECONDS", 0.2)
    clone = clone_of(repo)

    delivered = deliver(clone, request(clone, "b", "c"), 1)

    assert "passphrase" in delivered.unsigned and signatures(repo, "main..x") == "NN"
    until(
        lambda: not any(str(tmp_path / "waits") in (p.info["cmdline"] or ()) for p in psutil.process_iter(["cmdline"]))
    )


@pytest.mark.parametrize("way", ["relative", "absolute", "link", "PATH", "key command", "included config", "hook"])
def test_no_file_of_a_checked_out_branch_is_run(repo, tmp_path, monkeypatch, way):
    ssh_key(repo, tmp_path)
    clone, ran = clone_of(repo), tmp_path / "ran"
    script = f"#!/bin/sh\ntouch {ran}\n"
    plant(tmp_path, {"elsewhere": script})
    (tmp_path / "link").symlink_to(repo / "tool")
    path, text, name, value = {
        "relative": ("tool", script, "gpg.ssh.program", "./tool"),
        "absolute": ("tool", script, "gpg.ssh.program", repo / "tool"),
        "link": ("tool", script, "gpg.ssh.program", tmp_path / "link"),
        "PATH": ("bin/ssh-keygen", script, "gpg.ssh.program", "ssh-keygen"),
        "key command": ("tool", script, "gpg.ssh.defaultKeyCommand", "sh tool"),
        "included config": ("shared", f'[gpg "ssh"]\nprogram = {tmp_path}/elsewhere\n', "include.path", "../shared"),
        "hook": ("hooks/commit-msg", script, "core.hooksPath", "hooks"),
    }[way]
    first = deliver(clone, request(clone, text, path=path), 1)
    git(repo, "switch", "x")
    git(repo, "config", name, value)
    if way == "key command":
        git(repo, "config", "--unset", "user.signingKey")
    monkeypatch.setenv("PATH", f"bin:{repo}/bin:{os.environ['PATH']}")

    second = deliver(clone, request(clone, text, f"{text}#", path=path, extends=first.commits), 1)

    assert (second.unsigned is None) == (way in ("PATH", "hook"))
    if second.unsigned:
        with pytest.raises(signing.NotSigned, match="check out the session's base"):
            sign(clone, second)
    assert not ran.exists()


def test_a_person_may_sign_with_a_program_of_their_checkout_and_follow_ups_go_on(repo, tmp_path):
    ssh_key(repo, tmp_path)
    plant(repo, {"tool": SIGNS, ".git/tool": SIGNS})
    git(repo, "config", "gpg.ssh.program", "./tool")
    clone = clone_of(repo)
    first = deliver(clone, request(clone, "b"), 1)
    assert "in your checkout" in first.unsigned

    assert sign(clone, first) == sign(clone, first) == ("x", git(repo, "rev-parse", "x"))
    git(repo, "config", "gpg.ssh.program", ".git/tool")
    second = deliver(clone, request(clone, "b", "c", extends=first.commits), 1)

    assert (second.branch, second.unsigned, signatures(repo, "main..x")) == ("x", None, "GG")
    with pytest.raises(signing.NotSigned, match="latest follow-up"):
        sign(clone, first)
