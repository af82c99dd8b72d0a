"""A signature gives a commit a new id each time. So delivered commits are found again by their content. It blocks."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

from wakeline.services.kit.git import Git
from wakeline.services.workspace.git.signing import Commit, NotSigned, Signer


def read(git: Git, ids: Sequence[str]) -> list[Commit]:
    return [Commit(id, raw) for id, raw in zip(ids, git.contents(ids), strict=True)] if ids else []


def chain(git: Git, base: str | None, tip: str, most: int | None = None) -> list[Commit]:
    """The commits from the base to the tip, the oldest first."""
    ids = git.text("rev-list", "--first-parent", "--reverse", tip, *([f"^{base}"] if base else []), "--").split()
    return read(git, ids[:most])


def longest_shared(git: Git, base: str | None, wanted: Sequence[Commit], tips: Iterable[str]) -> list[Commit]:
    """The most of `wanted`, from its start, that one of these tips has, signed or not."""

    def shared(tip: str) -> list[Commit]:
        found = chain(git, base, tip, len(wanted))
        rows = zip(found, wanted, [base, *(each.id for each in found)], strict=False)
        return [row[0] for row in takewhile(lambda row: _is_a_twin(*row), rows)]

    return max(map(shared, dict.fromkeys(tips)), key=len, default=[])


def _is_a_twin(commit: Commit, wanted: Commit, parent: str | None) -> bool:
    return commit.content == wanted.content and commit.header("parent") == ([parent] if parent else [])


def branches(git: Git) -> dict[str, str]:
    rows = git.text("for-each-ref", "--format=%(refname:strip=2) %(objectname)", "refs/heads").split("\n")
    return {name: commit for name, _, commit in (row.partition(" ") for row in rows if row)}


def namesakes(git: Git, wanted: str) -> dict[str, str]:
    """The branches that a delivery to this name can have made, in the order in which it tries their names."""
    return {name: tip for name, tip in branches(git).items() if name.startswith((wanted, wanted.replace("/", "-")))}


def holders(git: Git, branch: str, commit: str) -> Iterator[tuple[str, str]]:
    """The name and the tip of each branch that is as it was delivered, but for signatures."""
    if git.resolve(f"{commit}^{{commit}}"):
        (delivered,), found = read(git, [commit]), namesakes(git, branch)
        tips = zip(found, read(git, list(found.values())), strict=True)
        yield from ((name, tip.id) for name, tip in tips if tip.content == delivered.content)


def as_it_is_now(git: Git, branch: str, commit: str) -> str:
    """A delivered commit, or the one that took its place when it was signed."""
    return next((tip for _, tip in holders(git, branch, commit)), commit)


def copied(
    git: Git, commits: Sequence[Commit], onto: str | None, signer: Signer | None
) -> tuple[list[str], str | None]:
    """The commits one upon another, each signed until signing fails, and why it failed."""
    made, failure = list[str](), None
    for commit in commits:
        parent = made[-1] if made else onto
        try:
            if signer and not failure:
                made.append(signer.sign(commit, parent))
                continue
        except NotSigned as error:
            failure = str(error)
        made.append(git.text("hash-object", "-w", "-t", "commit", "--stdin", stdin=commit.with_parent(parent)))
    return made, failure
