"""Whether two runs gave the same results by test, though their reports write the names differently."""

import re
from collections import Counter

STATUSES = ("passed", "failed", "skipped")


def counts(run):
    found = Counter(status for status, *_ in run.tests)
    return ", ".join(f"{found[status]} {status}" for status in STATUSES if found[status]) or "none"


def words(name):
    """With a space on both sides of each word, so that `in` finds only whole ones. The time of day is no word."""
    name = re.sub(r"\d\d:\d\d:\d\d(\.\d+)?", "", name)
    return " ".join(["", *re.findall(r"[^\W_]+", name), ""])


def unmatched(outside, inside):
    """The outside tests that have no inside test of their own, with their status and each part of their name."""
    free = {status: [words(name) for its, name in inside if its == status] for status in STATUSES}
    # The longest goes first, or `adds` could take the partner of `adds twice`.
    for status, *parts in sorted(outside, key=lambda test: -len(words(" ".join(test[1:])))):
        wanted = [words(part) for part in reversed(parts)]
        if fitting := [name for name in free[status] if wanted[0] in name and all(part in name for part in wanted)]:
            free[status].remove(min(fitting, key=lambda name: _distance(name, wanted)))
        else:
            yield f"`{' '.join(filter(None, parts))}` ({status})"


def _distance(name, wanted):
    """A module's words can also occur in a test's own name, so a name that has them besides is nearer."""
    rest = " ".join(name.rsplit(wanted[0], 1))
    return not all(part in rest for part in wanted[1:]), not name.endswith(wanted[0]), len(name)


def difference(outside, inside):
    """Why the runs are not the same, or None."""
    if inside.command is None:
        return "no test command ran"
    if not inside.tests:
        return f"no results by test from `{inside.command}`, which exited with {inside.exit}"
    if lost := list(unmatched(outside.tests, inside.tests)):
        return f"{len(lost)} missing or with another status, such as {lost[0]}"
    if more := len(inside.tests) - len(outside.tests):
        return f"{more} more than outside, from `{inside.command}`"
    if outside.exit == 0 and inside.exit != 0:
        return f"`{inside.command}` exited with {inside.exit}"
    return None
