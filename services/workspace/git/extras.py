"""What a session's sandboxes get from the user's git besides commits. It is read once, so all of them agree."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import astuple, dataclass, field

from wakeline.contracts.base import digest_of
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.git import Git, GitFailed
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.git.lfs import LargeFiles

MAX_COMMITS_SENT = 1000
_USUAL_BRANCHES = ("main", "master")
_ORIGINS_HEAD = "refs/remotes/origin/HEAD"


def find_landmarks(clone: Clone, also: Collection[str] = ()) -> dict[str, str]:
    """The object of each ref, all of which the clone then has. No commit that the base lacks comes with them."""
    repository = clone.repository
    if repository.pack and repository.base_commit:
        name = f"refs/heads/{repository.base_name}"
        is_branch = repository.base_name != "HEAD" and clone.git.text(
            "check-ref-format", "--normalize", name, ok=(0, 1)
        )
        return {name: repository.base_commit} if is_branch else {}
    if not (base := repository.users_commit):
        return {}
    try:
        return dict(_branches(clone.user, repository.base_name, base, also)) | _tags(clone, base)
    except GitFailed:
        # The user has rewritten the base away.
        return {}


def _branches(user: Git, base_name: str, base: str, also: Collection[str]) -> Iterator[tuple[str, str]]:
    """One that has moved on is where it left the base's history."""
    default = user.text("symbolic-ref", "--quiet", _ORIGINS_HEAD, ok=(0, 1, 128)).removeprefix("refs/remotes/origin/")
    names = {base_name.removeprefix("origin/"), default, *_USUAL_BRANCHES} - {""}
    wanted = {f"refs/{place}/{name}" for name in names for place in ("heads", "remotes/origin", "remotes/upstream")}
    wanted.update(also)
    for row in user.text("for-each-ref", "--format=%(objectname) %(refname)", _ORIGINS_HEAD, *wanted).splitlines():
        tip, ref = row.split(" ", 1)
        is_wanted = ref in wanted or ref == _ORIGINS_HEAD
        if is_wanted and (shared := tip if tip == base else user.text("merge-base", tip, base, ok=(0, 1))):
            yield ref, shared


def _tags(clone: Clone, base: str) -> dict[str, str]:
    form = "--format=%(refname) %(objectname) %(objecttype) %(*objecttype)"
    rows = [
        row.split(" ") for row in clone.user.text("for-each-ref", f"--merged={base}", form, "refs/tags").split("\n")
    ]
    tags = {row[0]: row[1] for row in rows if row[-1] != "tag" and row[0]}
    ids = list(tags.values())
    if missing := [id for id, size in zip(ids, clone.sizes(ids), strict=True) if not size] if ids else []:
        pack = clone.user.run("pack-objects", "--stdout", "-q", stdin="".join(f"{id}\n" for id in missing).encode())
        clone.add_pack(pack)
    return tags


def recent_history(clone: Clone, landmarks: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """For a sandbox that is sent its objects: the refs back to the nearest tag, and where its history ends."""
    if not (base := clone.repository.base_commit):
        return {}, []
    git = clone.git
    peeled = git.text("rev-parse", *(f"{id}^{{commit}}" for id in landmarks.values())).split() if landmarks else []
    commits = dict(zip(landmarks, peeled, strict=True))
    rows = git.text("rev-list", "--date-order", "--parents", f"--max-count={MAX_COMMITS_SENT}", base).splitlines()
    parents = {commit: rest for commit, *rest in map(str.split, rows)}
    age = {commit: number for number, commit in enumerate(parents)}
    ages = {ref: age[commit] for ref, commit in commits.items() if commit in age}
    nearest_tag = min((number for ref, number in ages.items() if ref.startswith("refs/tags/")), default=0)
    oldest = max([nearest_tag, *(number for ref, number in ages.items() if not ref.startswith("refs/tags/"))])
    whole = {commit for commit in list(parents)[:oldest] if parents[commit]}
    sent = {base, *(each for commit in whole for each in parents[commit])}
    return {ref: id for ref, id in landmarks.items() if commits[ref] in sent}, sorted(sent - whole)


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


_HARMLESS_SETTINGS = {
    "init.defaultbranch": "[init]\ndefaultBranch",
    "protocol.file.allow": '[protocol "file"]\nallow',
    "pull.rebase": "[pull]\nrebase",
}


@dataclass(frozen=True)
class GitExtras:
    landmarks: dict[str, str]
    large_files: LargeFiles
    config: str
    """Takes the place of the user's global config."""
    remotes: Remotes

    @classmethod
    def find(cls, clone: Clone) -> "GitExtras":
        """Blocks."""
        remotes = Remotes.find(clone)
        landmarks = find_landmarks(clone, remotes.followed_by(clone.repository.base_name))
        return cls(landmarks, LargeFiles(clone), _config(clone), remotes.of(landmarks))

    def fingerprint(self) -> str:
        found = [self.landmarks, self.large_files.sizes, self.config, astuple(self.remotes)]
        return digest_of(json.dumps(found, sort_keys=True).encode())


def _config(clone: Clone) -> str:
    """Of the user's own settings, it has only the few words that the repositories which tests make depend on."""
    lines = ["[user]", "name = Wakeline", "email = wakeline@localhost"]
    asked = ("config", "--global", "--includes", "--get-regexp", f"^({'|'.join(_HARMLESS_SETTINGS)})$")
    for line in () if clone.repository.pack else clone.user.text(*asked, ok=(0, 1, 128)).splitlines():
        key, _, value = line.partition(" ")
        if key in _HARMLESS_SETTINGS and value.replace("-", "").isalnum():
            lines.append(f"{_HARMLESS_SETTINGS[key]} = {value}")
    return "\n".join([*lines, ""])
