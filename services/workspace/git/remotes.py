"""The user's remotes as a sandbox sees them: addresses that tools can read, with nothing private and no way to push."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from wakeline.event_store.secrets import Secrets
from wakeline.services.workspace.git.clone import Clone

NOWHERE = "/dev/null"
"""No repository can be at or under this path, also with `--sandbox none`."""

_NAME = re.compile(r"\w[\w./+@-]*")
_HOST = r"(?:[^/]*@)?(?P<host>\w[\w.-]*)"
_PATH = r"(?P<path>[\w~][\w./%+~-]*)(?:[?#][^@]*)?"
_WEB = re.compile(rf"(?P<scheme>https?|git)://{_HOST}(?P<port>:\d+)?/{_PATH}")
_SSH = re.compile(rf"(?:git\+)?ssh(?:\+git)?://{_HOST}(?::\d+)?/(?!home/|Users/|root/|~){_PATH}")
_SHORT_SSH = re.compile(rf"{_HOST}:(?!~){_PATH}")
_THIS_MACHINE = re.compile(r"(?i)(.*\.)?localhost|127\.[\d.]+")


def public_address(url: str) -> str | None:
    """None for a folder, and for all that is not plainly a host and a path. SSH becomes HTTPS, which needs no login."""
    if web := _WEB.fullmatch(url):
        host, address = web["host"], f"{web['scheme']}://{web['host']}{web['port'] or ''}/{web['path']}"
    elif ssh := _SSH.fullmatch(url) or _SHORT_SSH.fullmatch(url):
        host, address = ssh["host"], f"https://{ssh['host']}/{ssh['path']}"
    else:
        return None
    return None if _THIS_MACHINE.fullmatch(host) or Secrets().find(address) else address


@dataclass(frozen=True)
class Remotes:
    addresses: dict[str, str] = field(default_factory=dict)
    defaults: dict[str, str] = field(default_factory=dict)
    """The ref that each remote's `HEAD` names, by the ref of that `HEAD`."""
    upstreams: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The remote and its branch, by the local branch that follows it."""

    @classmethod
    def find(cls, clone: Clone) -> "Remotes":
        """Blocks."""
        if clone.repository.pack:
            return cls()
        user, found = clone.user, cls()
        for name, url in re.findall(r"(?m)^(\S+)\t(.*) \(fetch\)", user.text("remote", "-v", ok=(0, 128))):
            if _NAME.fullmatch(name):
                found.addresses[name] = public_address(url) or f"{NOWHERE}/{name}.git"
        if not found.addresses:
            return found
        form = "--format=%(refname) %(symref) %(upstream:remotename) %(upstream:remoteref)"
        heads = (f"refs/remotes/{name}/HEAD" for name in found.addresses)
        for row in user.text("for-each-ref", form, "refs/heads", *heads, ok=(0, 128)).split("\n"):
            ref, target, remote, theirs = (*row.split(" "), "", "", "")[:4]
            if target.startswith("refs/remotes/"):
                found.defaults[ref] = target
            elif remote in found.addresses and _NAME.fullmatch(ref) and _NAME.fullmatch(theirs):
                found.upstreams[ref.removeprefix("refs/heads/")] = (remote, theirs.removeprefix("refs/heads/"))
        return found

    def followed_by(self, branch: str) -> set[str]:
        """The ref of its upstream, if it has one."""
        return {"refs/remotes/" + "/".join(self.upstreams[branch])} if branch in self.upstreams else set()

    def of(self, refs: Collection[str]) -> "Remotes":
        """Without what it says of any other branch."""
        defaults = {head: target for head, target in self.defaults.items() if target in refs}
        upstreams = {branch: its for branch, its in self.upstreams.items() if f"refs/heads/{branch}" in refs}
        return Remotes(self.addresses, defaults, upstreams)

    def config(self, branch: str, base_name: str) -> str:
        """For the repository's own config, or every repository that a test makes would have them.

        The sandbox's `branch` follows what the base follows.
        """
        lines = []
        for name, address in self.addresses.items():
            lines += [f'[remote "{name}"]', f"url = {address}", f"pushurl = {NOWHERE}/{name}.git"]
            lines.append(f"fetch = +refs/heads/*:refs/remotes/{name}/*")
        own = {branch: self.upstreams[base_name]} if base_name in self.upstreams and _NAME.fullmatch(branch) else {}
        for name, (remote, theirs) in (self.upstreams | own).items():
            lines += [f'[branch "{name}"]', f"remote = {remote}", f"merge = refs/heads/{theirs}"]
        return "".join(f"{line}\n" for line in lines)
