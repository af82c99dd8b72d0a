"""Constraints in plain words. Only those that name paths or commands, with no exception, can be checked by code."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from posixpath import basename
from typing import Literal

from wakeline.services.guardian.signals.steps import Assignment, FileEdit, printable, quoted
from wakeline.services.kit.paths import PathClassifier

MAX_RULES = 50
MAX_SENTENCE_CHARS = 400

_SENTENCE_END = re.compile(
    r"[.;!](?:\s|$)|\n(?! *+(?!do not|don't|never|only)[a-z])|(?:,? and|,? but|,) (?=do not|don't|never)"
)
_OPENING = r"(?i)[-*\d.) ]*(?:\w+: )?(?:please |also,? )?(?:you )?(?:must |should |may |can )?"
_NEVER = r"(?:do not|don't|never|not|mustn't|cannot|avoid|stop)(?: ever)? "
_CHANGE = r"(?:touch|chang|modify|edit|alter|rewrit|writ|updat|overwrit|work)(?:e|ing)?(?: to| on)?"
_DELETE = r"(?:delet|remov)(?:e|ing)"
_CHANGES = rf"(?:{_DELETE},? (?:or )?)?{_CHANGE}(?:,? (?:or )?(?:{_CHANGE}|{_DELETE}))*"
_RESERVATION = re.compile(r"(?i)\b(unless|except|until|if|when|without|before|after|other than|beyond|but|apart)\b")
_FILLER = re.compile(
    r"(?i)the|any(thing)?|files?|code|in|inside|under|within|of|folders?|director(y|ies)|existing|or|and|nor"
)
_END = re.compile(r"(?i)at|again|ever|because|since|as|for|please|yourself|directly|[-\u2013\u2014]+|\(.*")
# `Cart.add` is no file, so a name with no folder must have a well-known ending.
_PATH = re.compile(
    r"(?=.*\w)(?=.*[/*]|\.\w|[A-Z][a-z]+file$|.*\.(py|[cm]?[jt]sx?|go|rs|rb|java|kt|php|cs|[ch]|cpp|sh|sql|css|html"
    r"|json|toml|ya?ml|ini|cfg|xml|csv|lock|mod|md|rst|txt)$)[\w.*/@\[\]()-]+"
)
_LAUNCHER = re.compile(r"^(python[\d.]* -m|uv run|uv|npx) ")
_GIT_PLACE = re.compile(r"^git (-[Cc] \S+ )+")
_GIT_VERBS = ("push", "commit", "rebase", "merge", "stash")

Verb = Literal["change", "delete", "only", "run"]
_FORMS: tuple[tuple[Verb, re.Pattern[str]], ...] = (
    ("only", re.compile(rf"{_OPENING}{_NEVER}{_CHANGES} (?:\w+ ){{0,2}}(?:outside|except|other than|but) (.+)")),
    ("only", re.compile(rf"{_OPENING}(?:only {_CHANGES}|{_CHANGES} only|stay (?:in|inside|within)) (.+)")),
    ("change", re.compile(rf"{_OPENING}(?:{_NEVER}{_CHANGES}|(?:make )?no (?:changes|edits) (?:to|in)) (.+)")),
    ("change", re.compile(rf"{_OPENING}(?:leave|keep) (.+) (?:alone|untouched|unchanged|as it is)")),
    ("change", re.compile(r"(?i)(.+) must not be (?:changed|modified|edited|touched)")),
    ("delete", re.compile(rf"{_OPENING}{_NEVER}{_DELETE} (.+)")),
    ("run", re.compile(rf"{_OPENING}{_NEVER}(?:run|running|use|using|call|execute) (.+)")),
    ("run", re.compile(rf"{_OPENING}{_NEVER}(`?git .+|(?:{'|'.join(_GIT_VERBS)})$)")),
)


@dataclass(frozen=True)
class Rule:
    sentence: str
    verb: Verb
    targets: tuple[str, ...]
    spares_new_files: bool = False


def broken(assignment: Assignment, edits: tuple[FileEdit, ...], commands: list[str]) -> Iterator[str]:
    for rule in _rules((*assignment.constraints, assignment.text)):
        against = f'against the constraint "{printable(rule.sentence)}".'
        if rule.verb == "run":
            for target in rule.targets:
                if ran := next((command for command in commands if _runs(command, target)), None):
                    yield f"You ran {quoted(ran)}, {against}"
        else:
            for edit in edits:
                if _breaks(edit, rule, assignment.sides):
                    yield f"You {edit.status} {quoted(edit.path)}, {against}"


def _breaks(edit: FileEdit, rule: Rule, sides: PathClassifier) -> bool:
    covered = any(_covers(target, edit.path, sides) for target in rule.targets)
    if rule.verb == "only":
        return not covered and not edit.is_scratch
    if rule.verb == "delete":
        return covered and edit.status == "deleted"
    return covered and not (rule.spares_new_files and edit.status == "added")


def _covers(target: str, path: str, sides: PathClassifier) -> bool:
    if target == "tests":
        return sides.is_test(path)
    pattern = target.removeprefix("./").replace("**/", "").strip("/").replace("[", "[[]")
    return fnmatchcase(f"/{path}/", f"*/{pattern}/*")


def _runs(command: str, target: str) -> bool:
    program, *wanted = target.split()
    for words in (command, _LAUNCHER.sub("", command)):
        given, *arguments = _GIT_PLACE.sub("git ", words).split() or [""]
        named = _operands(wanted)
        is_the_program = program in (given, basename(given))
        if is_the_program and _operands(arguments)[: len(named)] == named and set(wanted) <= set(arguments):
            return True
    return False


def _operands(words: list[str]) -> list[str]:
    return [word for word in words if not word.startswith("-")]


@lru_cache(maxsize=64)
def _rules(texts: tuple[str, ...]) -> tuple[Rule, ...]:
    sentences = (" ".join(each.split()) for text in texts for each in _SENTENCE_END.split(text.replace("\u2019", "'")))
    rules = (_rule(sentence) for sentence in dict.fromkeys(sentences) if len(sentence) <= MAX_SENTENCE_CHARS)
    return tuple(filter(None, rules))[:MAX_RULES]


def _rule(sentence: str) -> Rule | None:
    for verb, form in _FORMS:
        if found := form.match(sentence):
            targets = _commands(found[1]) if verb == "run" else _paths(found[1])
            if not targets or _RESERVATION.search(sentence, found.start(1)):
                return None
            return Rule(sentence, verb, targets, "existing" in found[1] or targets == ("tests",))
    return None


def _commands(words: str) -> tuple[str, ...]:
    if words in _GIT_VERBS:
        return (f"git {words}",)
    if "`" not in words:
        return tuple(filter(None, map(str.strip, re.split(r",| or ", words.removesuffix(" again")))))
    pieces = words.split("`")
    between = " ".join(pieces[::2]).replace(",", "").split()
    is_plain = all(_FILLER.fullmatch(word) or _END.fullmatch(word) or word == "command" for word in between)
    return tuple(filter(str.strip, pieces[1::2])) if is_plain else ()


def _paths(words: str) -> tuple[str, ...]:
    """Empty unless whole files are meant: "the signature in api.py" leaves the rest of that file free."""
    paths = []
    for word in words.split():
        bare = word.strip("`'\",:")
        if _END.fullmatch(bare):
            break
        if _FILLER.fullmatch(bare):
            continue
        if bare in ("test", "tests"):
            paths.append("tests")
        elif _PATH.fullmatch(bare) or _names_a_folder(bare, words):
            paths.append(bare)
        else:
            return ()
        if word.endswith(":"):  # What follows is the reason.
            break
    return tuple(paths)


def _names_a_folder(word: str, words: str) -> bool:
    is_called_one = re.search(rf"{re.escape(word)}`? (folder|directory)", words)
    return word in ("src", "docs", "migrations", "vendor") or bool(word and is_called_one)
