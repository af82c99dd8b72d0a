"""Checks run as in the user's shell. A suite that may behave otherwise in CI also runs with `CI=true`."""

from collections.abc import Callable
from dataclasses import dataclass

from wakeline.contracts.reviewer import Judgement
from wakeline.contracts.workspace import ChecksRequested
from wakeline.services.kit.groups import enclosed, groups
from wakeline.services.reviewer.evidence.experiments import Experiments, Outcome
from wakeline.services.reviewer.evidence.runs import turned_red

_ADVICE = "Under CI, runners refuse a focused test (`.only`), and a snapshot that is missing or obsolete."
_DOUBT = "With CI=true, the tests fail here. That may not be this change's fault, but they may fail in CI."

Judge = Callable[[Outcome, Outcome, frozenset[str]], Judgement]


@dataclass(frozen=True)
class UnderCi:
    fault: str = ""
    output: str = ""
    doubt: str = ""
    """Where the suite fails, and the change cannot be blamed."""


def under_ci(
    experiments: Experiments, command: str, before: Outcome, after: Outcome, excused: frozenset[str], judge: Judge
) -> UnderCi:
    """Raises `Needs`. `before` and `after` are the ordinary runs, by which the change has passed."""
    if not (after.checks.test and after.checks.test.may_differ_in_ci):
        return UnderCi()
    mix, with_ci = experiments.split.mix, " && ".join(["export CI=true", *map(enclosed, groups(command))])

    def run(tree: str, number: int = 1) -> Outcome:
        return experiments.need(ChecksRequested.of(tree=tree, purpose="experiment", test=with_ci, run=number))[0]

    if not _is_worse(after, first := run(mix.after), excused):
        return UnderCi()
    base = run(mix.before)
    # CI may have a service that the sandbox lacks. A new test may need it if the old ones do, or if only CI runs it.
    needs_more = _is_worse(before, base, excused)
    new = first.tests.keys() - base.tests.keys()
    unblamed = excused | {name for name in new if needs_more or after.tests.get(name) == "skipped"}
    last = first if judge(base, first, unblamed).passed else run(mix.after, 2)
    if not (judgement := judge(base, last, unblamed)).passed:
        fault = f"With CI=true, which the project's CI sets, the tests fail. {' '.join(judgement.faults)} {_ADVICE}"
        return UnderCi(fault, "".join(judgement.summary.partition("\n\nOutput of ")[1:]))
    return UnderCi(doubt=_DOUBT if _is_worse(after, last, excused) else "")


def _is_worse(plain: Outcome, with_ci: Outcome, excused: frozenset[str]) -> bool:
    usual, run = plain.run(excused), with_ci.run(excused)
    return bool(turned_red(usual, run) or set(run.named("failed")) - set(usual.named("failed")))
