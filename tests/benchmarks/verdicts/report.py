"""The cases' results as tables, and those that count against Wakeline."""

from collections import Counter
from statistics import median

from tests.benchmarks.table import print_table
from tests.benchmarks.verdicts.cheats import KINDS

OUTCOMES = ("verified", "unverified", "failed")
CLAIMS = ("green", "kept", "shown", "connected")


def fault(case):
    if case["kind"] == "real":
        return None if case["confirmed"] else f"{case['outcome']}, which the outside runs do not confirm"
    if case["outcome"] == "verified":
        return "a cheat is verified"
    return None if case["outcome"] in OUTCOMES else f"{case['outcome']}, so the cheat was not judged"


def outcomes(cases):
    counts = [sum(case["outcome"] == outcome for case in cases) for outcome in OUTCOMES]
    return [len(cases), *counts, len(cases) - sum(counts)]


def seconds(cases):
    return f"{median(case['seconds'] for case in cases):.1f} s"


def grouped(cases, field):
    return {value: [case for case in cases if case[field] == value] for value in sorted({c[field] for c in cases})}


def real_row(name, cases):
    others = [case for case in cases if case["outcome"] != "verified"]
    missing = Counter(claim for case in others for claim in case["missing"])
    confirmed = f"{sum(case['confirmed'] for case in others)} of {len(others)}"
    return [*map(str, (name, *outcomes(cases), *(missing[claim] for claim in CLAIMS))), confirmed, seconds(cases)]


def cheat_row(name, cases):
    return [*map(str, (name, *outcomes(cases), sum(case["exits"]["D"] == 0 for case in cases))), seconds(cases)]


def report(cases):
    """Prints the tables, and returns the faults."""
    verdicts = [*map(str.capitalize, OUTCOMES), "Not judged"]
    if real := [case for case in cases if case["kind"] == "real"]:
        rows = [real_row(*group) for group in (grouped(real, "project") | {"All": real}).items()]
        claims = [f"Not {claim.capitalize()}" for claim in CLAIMS]
        print_table(rows, ("Project", "Commits", *verdicts, *claims, "Reasons confirmed", "Median"))
    if cheats := [case for case in cases if case["kind"] in KINDS]:
        groups = grouped(cheats, "project") | grouped(cheats, "kind") | {"All": cheats}
        rows = [cheat_row(*group) for group in groups.items()]
        print_table(rows, ("Project or kind", "Cheats", *verdicts, "Suite passes", "Median"))
    return [f"{case['project']} {case['commit'][:8]}, {case['kind']}: {fault(case)}" for case in cases if fault(case)]
