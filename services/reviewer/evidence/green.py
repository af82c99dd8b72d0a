"""Green: the suite passes on the new code, on the dependencies that it declares."""

import re

from wakeline.contracts.evidence import ClaimResult
from wakeline.services.reviewer.evidence.experiments import Experiments
from wakeline.services.reviewer.evidence.flags import listed
from wakeline.services.reviewer.evidence.runs import Run

_BUILT_FROM = {(".so", ".node"): r"\.(?!proto$)\w+$", ("_pb2.py", ".pb.go"): r"\.proto$"}
_NOT_BUILT_IN = re.compile(r"(^|/)(examples?|samples?|docs?|bench(es|marks?)?)/")


def green(experiments: Experiments, before: Run, after: Run, repeat: int) -> ClaimResult:
    if (result := after.result) is None:
        return ClaimResult.of(False, "There is no test command, so nothing was tested. Name one with --test.")
    command, failed = f"`{result.command}`", after.named("failed")
    if after.has_no_tests:
        return ClaimResult.of(False, f"{command} ran no tests.")
    if not after.surely_green:
        failing = failed or after.excused_failures
        names = f" Failing: {listed(failing, 3)}." if failing else ""
        parts = [part for part in after.parts if part.result and not part.result.passed]
        endings = [f"{part.title} {part.ending}.{part.result.never_ran}" for part in parts[:3] if part.result]
        return ClaimResult.of(False, " ".join(endings) + names, failing)
    if failed:
        return ClaimResult.of(False, f"{command} exits with 0, but reports as failed: {listed(failed, 3)}.", failed)
    if after.says_less_than(before):
        return ClaimResult.of(
            False, f"{command} exits with 0, but no longer reports its tests, so none is known to run."
        )
    if doubt := _old_builds(experiments, after):
        return ClaimResult.of(False, doubt)
    times = f" {repeat} times in a row" if repeat > 1 else ""
    count = f" ({len(after.named('passed')):,} passed)" if after.tests else ""
    aside = f", but for the quarantined {listed(after.excused_failures)}" if after.excused_failures else ""
    return ClaimResult.of(True, f"{command} passes{times}{count}{aside}.")


def _old_builds(experiments: Experiments, after: Run) -> str | None:
    """The runs cannot see this where the same change also has code that the tests do load."""
    if folders := [path for path in (after.result.old_builds if after.result else ()) if path.endswith("/")]:
        return (
            f"The tests ran on the checkout's earlier build of {listed(folders, 3)}, whose sources have changed. "
            "Its package's `build` script is missing or fails here, so the test command has to build it."
        )
    if catalogs := [path for path in (after.result.old_builds if after.result else ()) if path.endswith(".mo")]:
        return (
            f"The tests ran on the checkout's earlier {listed(catalogs, 3)}, whose translations have changed. "
            "msgfmt is missing or fails here, so the test command has to compile them."
        )
    for products, sources in _BUILT_FROM.items():
        old = [path for path in (after.result.old_builds if after.result else ()) if path.endswith(products)]
        changed = [path for path in experiments.split.built_sources if re.search(sources, path)]
        # A folder such as `examples` counts only where a module was built inside it.
        aside = {path: found[2] for path in changed if (found := _NOT_BUILT_IN.search(path))}
        changed = [path for path in changed if path not in aside or any(aside[path] in each.split("/") for each in old)]
        if old and changed:
            return (
                f"{listed(changed, 3)} changed, but the tests ran on the checkout's earlier build of {listed(old, 3)}. "
                "The test command has to build it."
            )
    return None
