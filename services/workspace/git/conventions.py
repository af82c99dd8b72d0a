"""Learns a project's conventions for commits from its base and the user's config. Hooks are read, and never run."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wakeline.contracts.commits import CONVENTIONAL, Conventions, Prefix
from wakeline.services.kit.git import Git, GitFailed
from wakeline.services.workspace.git.listings import LINK, REGULAR

COMMITS_READ = 200
COMMITS_COUNTED = 30
FEWEST_COMMITS = 3
OWN_COMMITS_COUNTED = 10
MAX_SCOPES = 50
MAX_HOOK_BYTES = 100_000
SHORTEST_LIMIT = 20
MAX_VALUES = 500
_UNINFORMATIVE = re.compile(r'(?i)(revert "|merge |fixup! |squash! |initial commit|(release |version )?v?\d+\.\d+|$)')
_TICKET = re.compile(r"^\[?(#|gh-|[A-Z][A-Z0-9]+-)\d+\]?:? +| +\(#\d+\)$")
_FORMS: dict[Prefix, re.Pattern[str]] = {
    "kind": re.compile(r"\w+(\((?P<scope>[^()]{1,40})\))?!?: (?P<words>.+)"),
    "area:": re.compile(r"(?P<scope>[\w./-]{1,40})(, ?[\w./-]+)*: (?P<words>.+)"),
    "[area]": re.compile(r"\[(?P<scope>[\w./-]{1,40})\](\[[^]]+\])* (?P<words>.+)"),
    "emoji": re.compile(r"(:\w+:|[\u2190-\u2bff\U0001f000-\U0001faff]\S*) (?P<words>.+)"),
    "none": re.compile(r"(?P<words>.+)", re.DOTALL),
}
_SIGNS_OFF = re.compile(r"(?im)^(?![ \t]*#)(?!.*\buniq\b).*(signed[-_]off[-_]by|(?<![a-z])sign-?off)")
"""git's sample hook only looks for a sign-off that is there twice, with `uniq`."""
_DCO_FILE = ".github/dco.yml"
_HOOK_SETTINGS = re.compile(r"\.pre-commit-config\.ya?ml|\.?lefthook\.ya?ml|\.gitlint")
_COMMITLINT_FILE = re.compile(r"\.commitlintrc(\.\w+)?|commitlint\.config\.\w+|package\.json")
_COMMENT = re.compile(r"(?m)/\*[\s\S]*?\*/|(^|\s)(//|#).*")
_WORD = re.compile(r"""(["'`])(.*?)\1|([\w./@-]+)""")
_NEXT_KEY = r"""(?<![\w-])[\w-]+(:\s|["']\s*:)"""
_ANGULAR_TYPES = ("build", "ci", "docs", "feat", "fix", "perf", "refactor", "revert", "style", "test")
_CAPITAL_CASES = {"sentence-case", "sentencecase"}


class LoggedCommit(NamedTuple):
    author: str
    subject: str
    is_signed_off: bool = False


class _Subject(NamedTuple):
    prefix: Prefix
    scope: str | None
    words: str


class _Rule(NamedTuple):
    always: bool
    values: tuple[str, ...]


def conventions_of(git: Git, base: str | None, email: str | None) -> Conventions:
    """`email` is the user's. Without one, commits cannot be signed off."""
    commits, files = (_history(git, base), _settings(git, base)) if base else ([], {})
    learnt = with_commitlint_rules(in_subjects([commit.subject for commit in commits]), files)
    hook_settings = (text for name, text in files.items() if _HOOK_SETTINGS.fullmatch(name))
    signs_off = email is not None and (
        learnt.sign_off
        or usually_signs_off(commits, email)
        or _DCO_FILE in files
        or git.text("config", "--type=bool", "format.signOff", ok=(0, 1, 128)) == "true"
        or any(map(_SIGNS_OFF.search, [*hook_settings, *_hooks(git)]))
    )
    return learnt.model_copy(update={"sign_off": signs_off})


def in_subjects(subjects: Sequence[str]) -> Conventions:
    """The style that most of these subjects have. The newest come first."""
    informative = (text for each in subjects if not _UNINFORMATIVE.match(text := _TICKET.sub("", each)))
    parsed = [_parse(subject) for subject in informative][:COMMITS_COUNTED]
    if len(parsed) < FEWEST_COMMITS:
        return Conventions()
    prefix = Counter(each.prefix for each in parsed).most_common(1)[0][0]
    alike = [each for each in parsed if each.prefix == prefix]
    scopes = Counter(each.scope for each in alike if each.scope)
    return Conventions(
        prefix=prefix,
        capital=sum(each.words[0].isupper() - each.words[0].islower() for each in alike) > 0,
        full_stop=2 * sum(each.words.endswith(".") for each in alike) > len(alike),
        scopes=tuple(scope for scope, _ in scopes.most_common(MAX_SCOPES)),
        needs_scope=scopes.total() >= 0.8 * len(alike),
    )


def usually_signs_off(commits: Sequence[LoggedCommit], email: str) -> bool:
    own = [each.is_signed_off for each in commits if each.author.lower() == email.lower()][:OWN_COMMITS_COUNTED]
    anyones = [each.is_signed_off for each in commits[:COMMITS_COUNTED]]
    return 2 * sum(own) > len(own) or (len(anyones) >= FEWEST_COMMITS and sum(anyones) >= 0.8 * len(anyones))


def _parse(subject: str) -> _Subject:
    for prefix, form in _FORMS.items():
        if (found := form.fullmatch(subject)) and (prefix != "kind" or CONVENTIONAL.match(subject.lower())):
            return _Subject(prefix, found.groupdict().get("scope"), found["words"])
    raise AssertionError("the last form fits any subject")


def _history(git: Git, base: str) -> list[LoggedCommit]:
    """Recent commits by people. Those of bots and of Wakeline say nothing about the project's style."""
    fields = "%an%n%ae%n%s%n%(trailers:keyonly,separator=%x20)"
    options = ("-z", "--no-show-signature", "--no-merges", "--encoding=UTF-8", f"-{COMMITS_READ}", f"--format={fields}")
    try:
        records = git.run("log", *options, base, "--").decode(errors="replace").split("\0")[:-1]
    except GitFailed:
        return []  # A damaged history is no reason to refuse the files that are there.
    return [
        LoggedCommit(email, subject, "signed-off-by" in keys.lower())
        for name, email, subject, keys in (record.split("\n", 3) for record in records)
        if not name.endswith("[bot]") and "Wakeline-Session" not in keys
    ]


def _settings(git: Git, base: str) -> dict[str, str]:
    entries = git.entries(base, ".", _DCO_FILE)
    wanted = re.compile(f"{_COMMITLINT_FILE.pattern}|{_HOOK_SETTINGS.pattern}|{_DCO_FILE}")
    blobs = {name: id for name, mode, id in entries if mode in (*REGULAR, LINK) and wanted.fullmatch(name)}
    contents = git.contents(list(blobs.values()))
    return {name: content.decode("utf-8-sig", "replace") for name, content in zip(blobs, contents, strict=True)}


def _hooks(git: Git) -> Iterator[str]:
    """The hooks that see a message, and the scripts of the checkout that they name."""
    # The last value is the one with which `Git` turns hooks off.
    named = git.text("config", "--type=path", "--get-all", "core.hooksPath", ok=(0, 128)).split("\n")[:-1]
    folder = git.folder / named[-1] if named else git.common_folder() / "hooks"
    # husky's hooks are in `.husky/_`, and start the project's in the folder above.
    folders = (folder, folder.parent) if folder.name == "_" else (folder,)
    for hook in (place / name for place in folders for name in ("commit-msg", "prepare-commit-msg")):
        # Gerrit's hook names the sign-off only to put its own line before it.
        if (folder.name == "_" or os.access(hook, os.X_OK)) and "Change-Id" not in (text := _read(hook)):
            yield text
            yield from (_read(git.folder / word.lstrip("/")) for word in set(re.findall(r"[\w./-]*[./][\w-]+", text)))


def _read(path: Path) -> str:
    with suppress(OSError):
        if path.is_file() and path.stat().st_size <= MAX_HOOK_BYTES:
            return path.read_text("utf-8-sig", "replace")
    return ""


def with_commitlint_rules(learnt: Conventions, files: Mapping[str, str]) -> Conventions:
    """Override what the history shows with the rules of commitlint's config, if the project has one."""
    name, text = next(((name, text) for name in files if (text := _config(name, files[name]))), ("", ""))
    is_code = bool(re.search(r"\.[cm]?[jt]s$", name))

    def rule(name: str) -> _Rule | None:
        return _rule(name, text, is_code=is_code)

    found: dict[str, object] = {}
    if re.search(r"config-(conventional|angular)", text) or rule("type-enum"):
        found = {"prefix": "kind", "capital": False, "full_stop": False}
        found |= {} if learnt.prefix == "kind" else {"scopes": (), "needs_scope": False}
        found |= {"types": _ANGULAR_TYPES} if "config-angular" in text else {}
    if (types := rule("type-enum")) and types.always:
        found["types"] = types.values
    if (scopes := rule("scope-enum")) and scopes.always and scopes.values:
        found |= {"scopes": scopes.values, "only_these_scopes": True}
    if empty := rule("scope-empty"):
        found |= {"scopes": (), "only_these_scopes": True} if empty.always else {}
        found["needs_scope"] = not empty.always
    if case := rule("subject-case"):
        found["capital"] = case.always and not _CAPITAL_CASES.isdisjoint(case.values)
    if stop := rule("subject-full-stop"):
        found["full_stop"] = stop.always
    if (length := rule("header-max-length")) and length.values and length.values[0].isdecimal():
        found["max_length"] = max(SHORTEST_LIMIT, min(int(length.values[0]), learnt.max_length))
    trailers = (rule("signed-off-by"), rule("trailer-exists"))
    found["sign_off"] = any(each and each.always and "Signed-off-by" in "".join(each.values) for each in trailers)
    return learnt.model_copy(update=found)


def _config(name: str, text: str) -> str:
    if name != "package.json":
        return _COMMENT.sub("", text) if _COMMITLINT_FILE.fullmatch(name) else ""
    try:
        return json.dumps(json.loads(text)["commitlint"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""


def _rule(name: str, text: str, *, is_code: bool) -> _Rule | None:
    """`NAME: [LEVEL, WHEN, VALUES]`, in JSON, YAML or JavaScript. A value that code computes is not known."""
    found = re.search(rf"""(?<![\w-]){name}["']?\s*:(.*?)(?={_NEXT_KEY}|\}}|\Z)""", text, re.DOTALL)
    words = [(each[2] or each[3], bool(each[1])) for each in _WORD.finditer(found[1])] if found else []
    words = [(word, is_quoted) for word, is_quoted in words if word and word != "-"]
    if len(words) < 2 or not re.fullmatch(r"[12]|.*\.(Error|Warning)", words[0][0]):
        return None
    values = (word for word, is_quoted in words[2:] if is_quoted or word.isdecimal() or not is_code)
    return _Rule(words[1][0] != "never", tuple(values)[:MAX_VALUES])
