"""What a follow-up's words say with no model's help: whether it is small, and which kind of change it asks for."""

import re

from wakeline.contracts.commits import CommitKind, kind_in, strictest

MAX_SMALL_CHARS = 600
MAX_SMALL_ITEMS = 3

_LIST_ITEM = re.compile(r"(?m)^\s*(?:[-*\u2022]|\d+[.)])\s")
_CLAUSE_END = re.compile(r"[.;,!?](?:\s|$)|\n|\s(?:and|then|but|so|while|plus)\s")
_COURTESY = re.compile(r"^(?:(?:[-*\u2022]|\d+\)?|please|thanks|also|and|then|now|just|\w+ you)(?: |$))*")
_WANTS_A_PLAN = re.compile(r"(?:re)?plan\b|(?:make|write|draft|propose) an? (?:new )?plan\b|redesign|re-?architect")

_SOME = r"(?:(?:an?|the|its|their|some|more|one|two|another|missing|short|brief|one-line|unit|regression|\S+'s) )*"
_WORDING = rf"(?:(?:typos?|spelling|wording|link|note|line|entry|example|section) (?:in|of|to) {_SOME})?"
_DOCUMENT = r"(?:docstrings?|(?:doc )?comments?|jsdoc|docs|documentation|readme|changelog|\S+\.(?:md|rst))"
_ANY_DETAIL = r"(?: entry)?(?: (?:to|in|on|for|of|from|above|about|with|that|which|saying|explaining) .*)?"
_PART = r"(?:variables?|parameters?|arguments?|functions?|helpers?|methods?|constants?|class(?:es)?|modules?|imports?)"
_NAME = rf"{_SOME}(?:{_PART} )?`?[\w./]+(?:\(\))?`?(?: {_PART})?"
_WHERE = rf"(?: (?:in|from) {_NAME}| everywhere)?"

# The files show whether a `docs` or a `test` change is one, so any detail may follow. Nothing shows that of a
# refactoring, so its patterns leave no room to ask for a behaviour.
_CLAUSES: dict[CommitKind, str] = {
    "docs": (
        rf"(?:add|write|update|improve|fix|correct|remove|delete|reword|expand|shorten) {_SOME}{_WORDING}{_DOCUMENT}"
        rf"{_ANY_DETAIL}|document .*|give \S+ an? docstring|(?:explain|mention|describe|say) .* in {_SOME}{_DOCUMENT}"
    ),
    "test": rf"(?:add|write|fix) {_SOME}(?:flaky )?(?:tests?|test cases?){_ANY_DETAIL}",
    "refactor": (
        rf"(?:rename {_NAME}(?: to {_NAME})?|(?:refactor|simplify|tidy(?: up)?) {_NAME}"
        rf"|add {_SOME}type (?:hints?|annotations?)(?: to {_NAME})?|sort {_SOME}imports"
        rf"|(?:remove|delete) {_SOME}(?:unused|dead) (?:code|{_PART})"
        rf"|(?:extract|move) {_NAME} (?:into|to) (?:an?|its own) (?:new |helper )?{_PART}){_WHERE}"
    ),
    "fix": r"fix .*",
}


def is_small(text: str) -> bool:
    if len(text) > MAX_SMALL_CHARS or len(_LIST_ITEM.findall(text)) > MAX_SMALL_ITEMS:
        return False
    return not any(map(_WANTS_A_PLAN.match, _clauses(text)))


def kind_asked_for(text: str) -> CommitKind | None:
    """A kind that needs no new test is given only if every clause plainly asks for one. In doubt there is none."""
    if (named := kind_in(text)) or len(text) > MAX_SMALL_CHARS:
        return named
    first, *rest = _clauses(text) or [""]
    kind = _kind_of_clause(first)
    # A single word may go on with a list, as in "to add, sub and mul". If it asks for code, the files will show that.
    others = (each for each in rest if " " in each or kind not in ("docs", "test"))
    return strictest([kind, *map(_kind_of_clause, others)])


def _clauses(text: str) -> list[str]:
    clauses = (_COURTESY.sub("", " ".join(each.split())) for each in _CLAUSE_END.split(text.lower()))
    return list(filter(None, clauses))


def _kind_of_clause(clause: str) -> CommitKind | None:
    return next((kind for kind, pattern in _CLAUSES.items() if re.fullmatch(pattern, clause)), None)
