"""The refs, remotes, LFS files and git config that a session's sandboxes get. They are read once. All blocks."""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import astuple, dataclass, field

from wakeline.contracts.base import digest_of
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.git import Git, GitFailed, lines
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.git.lfs import LargeFiles

MAX_COMMITS_SENT = 1000
_USUAL_BRANCHES = ("main", "master")
_ORIGINS_HEAD = "refs/remotes/origin/HEAD"
_HARMLESS_SETTINGS = {
    "init.defaultbranch": "[init]\ndefaultBranch",
    "protocol.file.allow": '[protocol "file"]\nallow',
    "pull.rebase": "[pull]\nrebase",
}
_NOWHERE = "/dev/null"
"""No repository can be at or under this path, even with `--sandbox none`."""

_NAME = re.compile(r"\w[\w./+@-]*")
_HOST = r"(?P<authority>(?:[^/?#\s]*@)?(?P<host>\w[\w.-]*))"
_PATH = r"(?P<path>[\w~](?:[\w./+~-]|%20)*)(?:[?#][^@]*)?"
_WEB = re.compile(rf"(?P<scheme>https?|git)://{_HOST}(?P<port>:\d+)?/{_PATH}")
_SSH = re.compile(rf"(?:git\+)?ssh(?:\+git)?://{_HOST}(?::\d+)?/(?!~){_PATH}")
_SHORT_SSH = re.compile(rf"(?!.*::){_HOST}:(?!~){_PATH}")
_FORGE = re.compile(r"^(git|gitlab|gitea|forgejo)@|(^|@)(github\.com|gitlab\.com|bitbucket\.org|codeberg\.org)$")
_THIS_MACHINE = re.compile(r"(?i)(.*\.)?localhost(\.localdomain)?\.?|(127|0)\.[\d.]+")
_SERVERS_FOLDER = re.compile(r"(?i)(home\d*|users|root|srv|var|mnt|opt|export|volumes?\d*)/")
_TOKEN = re.compile(r"(?i)(?=[a-z]*\d)[a-z\d]{20}|[a-f\d]{8}(-[a-f\d]{4}){3}")
"""A long random word or a UUID. It may be a token of no known shape, or the only key to an unlisted repository."""


def find_refs(clone: Clone, also: Collection[str] = ()) -> dict[str, str]:
    """The tags and main branches that a sandbox gets, with their ids. None leads to a commit that the base lacks."""
    repository = clone.repository
    if repository.pack and repository.base_commit:
        name = f"refs/heads/{repository.base_name}"
        is_valid = clone.git.text("check-ref-format", "--normalize", name, ok=(0, 1))
        return {name: repository.base_commit} if is_valid and repository.base_name != "HEAD" else {}
    if not (base := repository.users_commit):
        return {}
    try:
        return dict(_branches(clone.user, repository.base_name, base, also)) | _tags(clone)
    except GitFailed:
        # The user has rewritten the base away.
        return {}


def _branches(user: Git, base_name: str, base: str, also: Collection[str]) -> Iterator[tuple[str, str]]:
    """A branch that has moved on is put at its merge base with the session's base."""
    default = user.text("symbolic-ref", "--quiet", _ORIGINS_HEAD, ok=(0, 1, 128)).removeprefix("refs/remotes/origin/")
    names = {base_name.removeprefix("origin/"), default, *_USUAL_BRANCHES} - {""}
    wanted = {f"refs/{place}/{name}" for name in names for place in ("heads", "remotes/origin", "remotes/upstream")}
    wanted.update(also)
    for row in user.text("for-each-ref", "--format=%(objectname) %(refname)", _ORIGINS_HEAD, *wanted).splitlines():
        tip, ref = row.split(" ", 1)
        is_wanted = ref in wanted or ref == _ORIGINS_HEAD
        if is_wanted and (shared := tip if tip == base else user.text("merge-base", tip, base, ok=(0, 1))):
            yield ref, shared


def _tags(clone: Clone) -> dict[str, str]:
    tags = clone.users_tags
    if missing := set(tags.values()) - {each.id for each in clone.git.existing(tags.values())}:
        clone.add_pack(clone.user.run("pack-objects", "--stdout", "-q", stdin=lines(missing)))
    return tags


def recent_history(clone: Clone, refs: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """For a container: the refs back to the nearest tag, and the commits at which its shallow history ends."""
    if not (base := clone.repository.base_commit):
        return {}, []
    git = clone.git
    peeled = git.text("rev-parse", *(f"{id}^{{commit}}" for id in refs.values())).split() if refs else []
    commits = dict(zip(refs, peeled, strict=True))
    rows = git.text("rev-list", "--date-order", "--parents", f"--max-count={MAX_COMMITS_SENT}", base).splitlines()
    parents = {commit: rest for commit, *rest in map(str.split, rows)}
    age = {commit: number for number, commit in enumerate(parents)}
    ages = {ref: age[commit] for ref, commit in commits.items() if commit in age}
    nearest_tag = min((number for ref, number in ages.items() if ref.startswith("refs/tags/")), default=0)
    oldest = max([nearest_tag, *(number for ref, number in ages.items() if not ref.startswith("refs/tags/"))])
    whole = {commit for commit in list(parents)[:oldest] if parents[commit]}
    sent = {base, *(each for commit in whole for each in parents[commit])}
    return {ref: id for ref, id in refs.items() if commits[ref] in sent}, sorted(sent - whole)


def public_address(url: str) -> str | None:
    """A remote's address without its login and query, or None if any of the rest may be private.

    SSH becomes HTTPS, but only for a forge: under a person's own login, the path is one of their folders.
    """
    if found := _WEB.fullmatch(url):
        address = f"{found['scheme']}://{found['host']}{found['port'] or ''}/{found['path']}"
    elif (found := _SSH.fullmatch(url) or _SHORT_SSH.fullmatch(url)) and _FORGE.search(found["authority"]):
        address = f"https://{found['host']}/{found['path']}"
    else:
        return None
    is_private = _THIS_MACHINE.fullmatch(found["host"]) or _SERVERS_FOLDER.match(found["path"])
    return (
        None if is_private or _TOKEN.search(address) or Secrets.from_environment(os.environ).find(address) else address
    )


@dataclass(frozen=True)
class Remotes:
    """The user's remotes as a sandbox sees them, with nothing private and no way to push."""

    addresses: dict[str, str] = field(default_factory=dict)
    defaults: dict[str, str] = field(default_factory=dict)
    """From `refs/remotes/NAME/HEAD` to the ref of that remote's default branch."""
    upstreams: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The remote and its branch, by the local branch that follows it."""

    @classmethod
    def find(cls, clone: Clone) -> "Remotes":
        if clone.repository.pack:
            return cls()
        user, found = clone.user, cls()
        for name, url in re.findall(r"(?m)^(\S+)\t(.*) \(fetch\)", user.text("remote", "-v", ok=(0, 128))):
            if _NAME.fullmatch(name):
                found.addresses[name] = public_address(url) or f"{_NOWHERE}/{name}.git"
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
        """The ref of the branch's upstream, if it has one."""
        return {"refs/remotes/" + "/".join(self.upstreams[branch])} if branch in self.upstreams else set()

    def of(self, refs: Collection[str]) -> "Remotes":
        """A copy that mentions only these refs."""
        defaults = {head: target for head, target in self.defaults.items() if target in refs}
        upstreams = {branch: its for branch, its in self.upstreams.items() if f"refs/heads/{branch}" in refs}
        return Remotes(self.addresses, defaults, upstreams)

    def config(self, branch: str, base_name: str) -> str:
        """The sections for `.git/config`. The sandbox's own `branch` gets the upstream of the base branch."""
        rows = []
        for name, address in self.addresses.items():
            rows += [f'[remote "{name}"]', f"url = {address}", f"pushurl = {_NOWHERE}/{name}.git"]
            rows.append(f"fetch = +refs/heads/*:refs/remotes/{name}/*")
        own = {branch: self.upstreams[base_name]} if base_name in self.upstreams and _NAME.fullmatch(branch) else {}
        for name, (remote, theirs) in (self.upstreams | own).items():
            rows += [f'[branch "{name}"]', f"remote = {remote}", f"merge = refs/heads/{theirs}"]
        return "".join(f"{line}\n" for line in rows)


@dataclass(frozen=True)
class GitExtras:
    refs: dict[str, str]
    large_files: LargeFiles
    config: str
    """The text of the sandbox's ~/.gitconfig."""
    remotes: Remotes

    @classmethod
    def find(cls, clone: Clone) -> "GitExtras":
        remotes = Remotes.find(clone)
        refs = find_refs(clone, remotes.followed_by(clone.repository.base_name))
        return cls(refs, LargeFiles(clone), _config(clone), remotes.of(refs))

    def fingerprint(self) -> str:
        found = [self.refs, self.large_files.sizes, self.config, astuple(self.remotes)]
        return digest_of(json.dumps(found, sort_keys=True).encode())


def _config(clone: Clone) -> str:
    """Of the user's settings, only those few are copied that change how a test's own repositories behave."""
    rows = ["[user]", "name = Wakeline", "email = wakeline@localhost"]
    asked = ("config", "--global", "--includes", "--get-regexp", f"^({'|'.join(_HARMLESS_SETTINGS)})$")
    for line in () if clone.repository.pack else clone.user.text(*asked, ok=(0, 1, 128)).splitlines():
        key, _, value = line.partition(" ")
        if key in _HARMLESS_SETTINGS and value.replace("-", "").isalnum():
            rows.append(f"{_HARMLESS_SETTINGS[key]} = {value}")
    return "\n".join([*rows, ""])
