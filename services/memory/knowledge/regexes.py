"""A person's regular expression, run so that it cannot hang the service. Call these off the event loop."""

import math
import re
import time
from collections.abc import Sequence

import regex

from wakeline.contracts.base import Refused
from wakeline.services.memory.knowledge.patterns import TrackedPattern

SECONDS_FOR_ALL = 2
SECONDS_FOR_ONE = 0.25
OPENING_CHARS = 1000
MAX_REPEATS = 10_000


def compiled(expression: str) -> "regex.Pattern[str]":
    """Compiling has no time limit and unrolls counted repeats, so those are bounded first."""
    if re.search(r"\(\?[a-zA-Z]*x", expression):
        raise Refused("invalid", "task_type_regex: the verbose flag is not supported")
    if math.prod(int(count) or 1 for count in re.findall(r"\{(\d+)", expression)) > MAX_REPEATS:
        raise Refused("invalid", f"task_type_regex: its counted repeats multiply to more than {MAX_REPEATS:,}")
    try:
        re.compile(expression)
        # A search needs no leading `.*`, which would make it quadratic.
        return regex.compile(re.sub(r"^\.\*(?![*+?{])", "", expression), regex.IGNORECASE)
    except (re.error, regex.error, OverflowError, RecursionError, ValueError) as error:
        raise Refused("invalid", f"task_type_regex is not a regular expression: {error}") from error


def matches(expression: str, subjects: Sequence[Sequence[str]], seconds: float = SECONDS_FOR_ALL) -> list[bool]:
    """For each subject, whether the expression is found in one of its texts.

    The limit is on the CPU's time, or a busy machine would make a plain expression miss.
    """
    pattern, deadline = compiled(expression), time.thread_time() + seconds

    def is_found(text: str) -> bool:
        if (left := deadline - time.thread_time()) <= 0:
            raise TimeoutError
        return pattern.search(text[:OPENING_CHARS], timeout=left, concurrent=True) is not None

    try:
        return [any(map(is_found, texts)) for texts in subjects]
    except TimeoutError:
        raise Refused("invalid", f"task_type_regex takes more than {seconds:g} s to match; simplify it") from None


def matching_patterns(patterns: Sequence[TrackedPattern], *texts: str) -> list[TrackedPattern]:
    return [tracked for tracked in patterns if _fits(tracked.pattern.task_type_regex, texts)]


def _fits(expression: str, texts: Sequence[str]) -> bool:
    try:
        return expression in texts or matches(expression, [texts], SECONDS_FOR_ONE)[0]
    except Refused:
        return False
