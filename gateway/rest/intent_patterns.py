"""The requests that are too plain to need a model. The whole text must match, so "Add a status endpoint" does not."""

import re

from wakeline.contracts.session import Intent

_ID = r"(?=[a-z]*\d)[0-9a-hjkmnp-tv-z]"
_LATEST = r"(?:the |my )?(?:last |latest |current )?(?:session|run|task)s?"
_WHICH = rf"(?: (?:of |for )?(?:it|{_LATEST}|(?:session )?{_ID}{{4,11}}))?"
_PLAIN: dict[Intent, str] = {
    "status": (
        rf"(?:(?:what's|what is|show|show me) the )?(?:current )?(?:status|progress){_WHICH}"
        r"|(?:what's|what is) (?:running|going on|happening)|(?:how's|how is) it going|is it done(?: yet)?"
    ),
    "resume": rf"(?:resume|continue|carry on){_WHICH}",
}


def plain_intent(text: str) -> Intent | None:
    words = " ".join(text.lower().replace("\u2019", "'").split()).rstrip("?!. ").removeprefix("please ")
    return next((intent for intent, pattern in _PLAIN.items() if re.fullmatch(pattern, words)), None)


def named_session(text: str) -> str:
    """The id, or the start of one, that the text holds. Empty if it holds none."""
    found = re.search(rf"\b{_ID}{{4,11}}\b", text.lower())
    return found[0] if found else ""
