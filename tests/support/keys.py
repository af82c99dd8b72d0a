"""Throwaway signing keys, in a throwaway home."""

import subprocess
import tempfile
from contextlib import contextmanager

from tests.support.repositories import git


def ssh_key(repo, folder, passphrase=""):
    """Has the repository sign with a new key, and trust it. Gives the key's file."""
    key = folder / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-a", "1", "-N", passphrase, "-f", key], check=True)
    (folder / "signers").write_text(f"test@example.com {key.with_suffix('.pub').read_text()}")
    settings = {"gpg.format": "ssh", "user.signingKey": key, "gpg.ssh.allowedSignersFile": folder / "signers"}
    for name, value in (settings | {"commit.gpgSign": "true"}).items():
        git(repo, "config", name, value)
    return key


@contextmanager
def openpgp_key(monkeypatch):
    """For the test user. Its folder has a short name, as the agent's socket needs."""
    with tempfile.TemporaryDirectory() as home:
        monkeypatch.setenv("GNUPGHOME", home)
        try:
            new_key = ["--quick-generate-key", "Test User <test@example.com>", "ed25519", "sign"]
            subprocess.run(["gpg", "--batch", "--passphrase", "", *new_key], check=True, capture_output=True)
            yield
        finally:
            subprocess.run(["gpgconf", "--kill", "gpg-agent"], check=True)


def signatures(repo, commits):
    """git's verdict on each, the oldest first: G for good, and N for none."""
    return "".join(git(repo, "log", "--reverse", "--format=%G?", commits).split())
