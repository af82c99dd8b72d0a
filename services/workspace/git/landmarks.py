"""The user's tags and main branches, as far as they lead to the base. Everything here blocks."""

from collections.abc import Collection, Iterator, Mapping

from wakeline.services.kit.git import Git, GitFailed
from wakeline.services.workspace.git.clone import Clone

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
