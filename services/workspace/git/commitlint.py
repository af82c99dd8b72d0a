"""The rules that a commitlint config spells out. It may be a program, so it is only read as text."""

import json
import re
from collections.abc import Mapping
from typing import NamedTuple

from wakeline.contracts.conventions import Conventions

FILE = re.compile(r"\.commitlintrc(\.\w+)?|commitlint\.config\.\w+|package\.json")
SHORTEST_LIMIT = 20
MAX_VALUES = 500
_COMMENT = re.compile(r"(?m)/\*[\s\S]*?\*/|(^|\s)(//|#).*")
_WORD = re.compile(r"""(["'`])(.*?)\1|([\w./@-]+)""")
_NEXT_KEY = r"""(?<![\w-])[\w-]+(:\s|["']\s*:)"""
_ANGULAR_TYPES = ("build", "ci", "docs", "feat", "fix", "perf", "refactor", "revert", "style", "test")
_CAPITAL_CASES = {"sentence-case", "sentencecase"}


class _Rule(NamedTuple):
    always: bool
    values: tuple[str, ...]


def applied(learnt: Conventions, files: Mapping[str, str]) -> Conventions:
    """Its rules go before what the history shows."""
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
        return _COMMENT.sub("", text) if FILE.fullmatch(name) else ""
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
