"""A commit's message, the names that its tests need, and the code that a coder must not be told. It blocks."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from wakeline.contracts.base import Refused
from wakeline.contracts.cuts import first_words
from wakeline.contracts.evaluation import CommitAccount, DescribeCommit, NewName, PastCommit
from wakeline.services.kit.git import Git, GitFailed, printable
from wakeline.services.kit.grammars import grammar_for
from wakeline.services.kit.paths import PathClassifier
from wakeline.services.kit.symbols import symbols_in
from wakeline.services.workspace.git.past_commits import AS_COMMITTED
from wakeline.services.workspace.split import inline_tests

MAX_NAMES = 40
MAX_ANSWER_LINES = 1_000
MAX_FILE_BYTES = 1_000_000
MAX_MESSAGE_CHARS = 10_000
_CONSTRUCTOR = re.compile(r"\.(__init__|constructor|initialize)$")
_ATTRIBUTE = re.compile(r"\w\.(\w+) *=(?!=)")
_WORD = re.compile(r"\b[^\W\d]\w*")
_VARIABLE = re.compile(r"(?m)^(?:export )?(?:(?:const|let|var) )?(?P<name>[A-Za-z_]\w*) *(?::[^=\n]+)?=(?!=)")
_LINE_OF_CODE = re.compile(r"(?=.*(?:[=*+<>%&|]|\w[(\[]|^return )).{10,200}")
_MERGE_SUBJECT = re.compile(r"Merge (pull request|branch|remote-tracking branch|tag|commit|PR) .*")


def describe_commit(request: DescribeCommit) -> CommitAccount:
    repository, commit = request.repository, request.commit
    git, sides = Git.of_user(Path(repository.root)), PathClassifier(request.test_paths, repository.folder)
    assert commit.parent, "a commit with no parent is never checked"
    try:
        before = _changed_texts(git, commit.commit, commit.parent)
        after = _changed_texts(git, commit.parent, commit.commit)
        message = _message(git, commit)
    except GitFailed as error:
        raise Refused("bad_request", f"git cannot read {commit.commit[:12]}: {error}") from error
    return CommitAccount(
        message=first_words(message, MAX_MESSAGE_CHARS),
        names=tuple(new_names(before, after, sides)[:MAX_NAMES]),
        answer=tuple(answer_lines(before, after, sides)[:MAX_ANSWER_LINES]),
    )


def answer_lines(before: Mapping[str, str], after: Mapping[str, str], sides: PathClassifier) -> list[str]:
    """The source's new lines, but for those that read as prose."""
    sources = [path for path in after if grammar_for(path) and not sides.is_test(path)]
    old, new = (
        dict.fromkeys(line.strip().rstrip(" ;:,{") for path in sources for line in texts.get(path, "").splitlines())
        for texts in (before, after)
    )
    return [printable(line) for line in new if line not in old and _LINE_OF_CODE.fullmatch(line)]


def new_names(before: Mapping[str, str], after: Mapping[str, str], sides: PathClassifier) -> list[NewName]:
    """Those that the tests' new lines mention. A name that only the code uses is part of the answer."""
    used: set[str] = set()
    for path, text in after.items():
        old, new = (_tests_in(path, each, sides).splitlines() for each in (before.get(path, ""), text))
        used.update(_WORD.findall("\n".join(set(new) - set(old))))
    sources = [path for path in after if not sides.is_test(path)]
    unheard_of = used - {word for path in sources for word in _WORD.findall(before.get(path, ""))}
    return [
        NewName(path=printable(path), name=name, signature=first_words(" ".join(signature.split()), 500))
        for path in sources
        for name, signature in _needed(path, before.get(path, ""), after[path], used, unheard_of)
    ]


def _needed(path: str, old: str, new: str, used: set[str], unheard_of: set[str]) -> Iterator[tuple[str, str]]:
    known, defined = dict(_signatures(path, old)), dict(_signatures(path, new))
    for name, signature in defined.items():
        owner, _, called = _CONSTRUCTOR.sub("", name).rpartition(".")
        gained = set(_WORD.findall(signature)) - set(_WORD.findall(known.get(name, "")))
        # An old name that has moved into a new type, which no test names, tells only how the answer is built.
        is_reached = not owner or owner in known or owner in used or called in unheard_of
        if called in used and is_reached and (name not in known or gained & used):
            yield name, signature
    attributes = unheard_of.intersection(_ATTRIBUTE.findall(new)) - {name.rpartition(".")[2] for name in defined}
    yield from ((name, f".{name}") for name in sorted(attributes) if grammar_for(path))


def _tests_in(path: str, text: str, sides: PathClassifier) -> str:
    if sides.is_test(path):
        return text
    find = inline_tests.FINDERS.get(PurePosixPath(path).suffix)
    return inline_tests.test_part(find, text) if find else ""


def _signatures(path: str, text: str) -> Iterator[tuple[str, str]]:
    if (language := grammar_for(path)) is None:
        return
    if find := inline_tests.FINDERS.get(PurePosixPath(path).suffix):
        text = inline_tests.mix(find, text, tests="")
    yield from ((found["name"], found["name"]) for found in _VARIABLE.finditer(text))
    content = text.encode()
    for symbol in symbols_in(text, language):
        yield symbol.name, content[slice(*symbol.signature)].decode(errors="replace")


def _changed_texts(git: Git, other: str, commit: str) -> dict[str, str]:
    """The files that differ between the two, as `commit` has them."""
    ids = {path: id for path, mode, id in git.changes(other, commit) if mode.startswith("100")}
    small = [each.id for each in git.existing(set(ids.values())) if (each.size or 0) <= MAX_FILE_BYTES]
    contents = dict(zip(small, git.contents(small), strict=True))
    return {path: contents[id].decode("utf-8-sig", "replace") for path, id in ids.items() if id in contents}


def _message(git: Git, commit: PastCommit) -> str:
    """The subject that git or a forge gives a merge says nothing, so the merged commits speak in its place."""
    span = (f"^{commit.parent}", commit.commit, "--")
    own, *merged = git.records("log", "-z", "--topo-order", "--max-count=11", "--format=%B", *AS_COMMITTED, *span)
    if not (merged and _MERGE_SUBJECT.match(own)):
        return printable(own)
    told = (_MERGE_SUBJECT.sub("", each, count=1).strip() for each in (own, *reversed(merged)))
    return printable("\n\n".join(dict.fromkeys(filter(None, told))))
