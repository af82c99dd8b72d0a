"""What a follow-up's words say with no model's help: whether it is small, and which kind of change it asks for."""

import re

from wakeline.contracts.commits import CommitKind, kind_in, strictest
from wakeline.contracts.session import Quotation

MAX_SMALL_CHARS = 600
MAX_SMALL_QUOTED_CHARS = 6000
MAX_SMALL_ITEMS = 3

_LIST_ITEM = re.compile(r"(?m)^\s*(?:[-*\u2022]|\d+[.)])\s")
_CLAUSE_END = re.compile(r"[.;,!?](?:\s|$)|\n|\s(?:and|then|but|so|while|plus)\s")
_COURTESY = re.compile(r"^(?:(?:[-*\u2022]|\d+\)|please|also|and|then|now|just|next|(?:can|could|would) you)\s+)*")
_WANTS_A_PLAN = re.compile(r"(?:re)?plan\b|(?:make|write|draft|propose) an? (?:new )?plan\b|redesign|re-?architect")

_SOME = r"(?:(?:an?|the|its|their|some|more|one|two|another|missing|short|brief|one-line|unit|regression|\S+'s) )*"
_REWORD = rf"(?:add|write|update|improve|fix|correct|remove|delete|reword|expand|shorten) {_SOME}"
_TYPO_IN = rf"(?:(?:typos?|spelling|wording|note|line|entry|example|section) (?:in|of|to) {_SOME})?"
_THEN_WHERE = r"(?: entry)?(?:$| (?:to|in|on|for|of|from|above|about|with|that|which|saying|explaining)\b)"
_CODE_NAME = r"\w[._/]\w|`|\(\)|\b(?:function|method|class|module|file|code|line|why|explain\w*)\b"
_FIX = re.compile(r"\b(?:fix\w*|bugs?|crash\w*|broken|breaks|wrong\w*|incorrect\w*|fail\w*)\b")
_NO_NEW_BEHAVIOUR: dict[CommitKind, str] = {
    "docs": (
        rf"{_REWORD}{_TYPO_IN}(?:docstrings?|doc comments?|jsdoc|docs|documentation|(?:readme|changelog)(?:\.\w+)?)"
        rf"{_THEN_WHERE}|document \S|give \S+ an? docstring$"
        # "Add comments to posts" is a feature.
        rf"|(?=.*(?:{_CODE_NAME}|typo)){_REWORD}{_TYPO_IN}comments?{_THEN_WHERE}"
    ),
    "test": rf"(?:add|write) {_SOME}(?:tests?|test cases?){_THEN_WHERE}",
    "refactor": (
        r"(?:rename|refactor|inline|simplify|tidy|reformat)\b|sort (?:the )?imports\b"
        rf"|(?:remove|delete) {_SOME}(?:unused|dead) |add {_SOME}type (?:hints?|annotations?)\b"
        r"|(?:extract|move) .*\b(?:function|helper|method|constant|class|module)\b"
    ),
}


def is_small(text: str, quoted: Quotation | None) -> bool:
    is_short = len(text) <= MAX_SMALL_CHARS and len(quoted.text if quoted else "") <= MAX_SMALL_QUOTED_CHARS
    wants_a_plan = any(map(_WANTS_A_PLAN.match, _clauses(text)))
    return is_short and len(_LIST_ITEM.findall(text)) <= MAX_SMALL_ITEMS and not wants_a_plan


def kind_asked_for(text: str) -> CommitKind | None:
    """A kind that needs no new test is given only if every clause plainly asks for one. In doubt there is none."""
    if named := kind_in(text):
        return named
    first, *rest = _clauses(text) or [""]
    # A single word belongs to the clause before it, as in "to add, sub and mul".
    return strictest(map(_kind_of_clause, [first, *(each for each in rest if " " in each or _FIX.search(each))]))


def _clauses(text: str) -> list[str]:
    clauses = (_COURTESY.sub("", " ".join(each.split())) for each in _CLAUSE_END.split(text.lower()))
    return [each for each in clauses if each and _COURTESY.sub("", f"{each} ")]


def _kind_of_clause(clause: str) -> CommitKind | None:
    kind = next((kind for kind, pattern in _NO_NEW_BEHAVIOUR.items() if re.match(pattern, clause)), None)
    # Documentation and tests may be about a failure. A refactoring that mends one is a fix.
    return "fix" if kind in (None, "refactor") and _FIX.search(clause) else kind
