"""Connected: the suite loads the changed code, which is seen by breaking that code on purpose."""

from wakeline.contracts.split import BROKEN_ON_PURPOSE, Package
from wakeline.services.reviewer.evidence.experiments import Experiments
from wakeline.services.reviewer.evidence.flags import listed
from wakeline.services.reviewer.evidence.runs import Run, paired


def unloaded(experiments: Experiments, command: str | None, after: Run) -> list[Package]:
    """The changed packages that the suite is not seen to load."""
    packages = experiments.split.packages
    tried = [each for each in packages if each.broken and (after.green or after.named("passed"))]
    outcomes = experiments.need(*(experiments.on(each.broken, command) for each in tried if each.broken))
    loaded = [each for each, its in zip(tried, outcomes, strict=True) if _notices(after, its.run(after.excused))]
    return [each for each in packages if each not in loaded]


def _notices(whole: Run, broken: Run) -> bool:
    """Beside a suite, a part such as a type check does not count, since it can fail on code that it never runs."""
    pairs = paired(whole, broken)
    return any(_fails(*pair) for pair in [pair for pair in pairs if pair[0].is_a_suite] or pairs)


def _fails(whole: Run, broken: Run) -> bool:
    result = broken.result
    if result is None or result.timed_out or not broken.red:
        return False
    if whole.tests and broken.tests:
        return any(broken.tests.get(name) != "passed" for name in whole.named("passed") if name not in whole.excused)
    # Where tests have names, a failure without any may be a linter's or a compiler's, and show nothing.
    return BROKEN_ON_PURPOSE in result.output or (whole.green and (not whole.tests or broken.reached_a_test))


def sentence_for(package: Package) -> str:
    files = f"{listed(package.files, 3)}, in {package.name}"
    if package.broken is None:
        return f"It is not known whether any suite loads {files}: Wakeline cannot break such files on purpose."
    return f"No suite loads {files}: with that broken on purpose, no test failed."
