"""Runs the reviewers' counterexamples on a change's new tree. Each one that still fails is a fault."""

from collections.abc import Sequence

from wakeline.contracts.check_results import CommandResult
from wakeline.contracts.workspace import ChecksRequested
from wakeline.services.kit.text import one_line
from wakeline.services.reviewer.evidence.experiments import Experiments
from wakeline.services.reviewer.evidence.tester import MAX_OUTPUTS, JudgementDraft

_MET_BY_TESTS = "passes only with the changes to test files, so the code itself may not be mended"


def with_counterexamples(
    judgement: JudgementDraft, commands: Sequence[str], experiments: Experiments, repeat: int
) -> JudgementDraft:
    """Raises `RunsNeeded`."""
    asked = [ChecksRequested.of_command(experiments.split.mix.after, each) for each in commands]
    failures = _failures([each.again(later) for each in asked for later in range(repeat)], experiments)
    passing = [command for command in commands if command not in failures]
    met_by_tests = _needing_new_tests(passing, experiments)
    for command in passing:
        note = f"A reviewer's counterexample {_MET_BY_TESTS if command in met_by_tests else 'now passes'}: "
        note += f"`{one_line(command, 200)}`"
        judgement = judgement.with_notes([note], flags=(*judgement.flags, *[note] * (command in met_by_tests)))
    for count, (command, result) in enumerate(failures.items()):
        output = f"\n\n{result.transcript}" if result and count < MAX_OUTPUTS else ""
        judgement = judgement.with_fault(f"A reviewer's counterexample still fails: `{one_line(command, 200)}`", output)
    return judgement.model_copy(update={"counterexamples": tuple(failures), "met_by_tests": met_by_tests})


def _needing_new_tests(commands: Sequence[str], experiments: Experiments) -> tuple[str, ...]:
    """A coder can gut a script or add a fixture that a command uses. It is no fault, as the defect may be in a test."""
    split = experiments.split
    if split.old_tests_at_least == split.mix.after:
        return ()
    asked = [ChecksRequested.of_command(split.old_tests_at_least, each, split.mix) for each in commands]
    return tuple(_failures(asked, experiments))


def _failures(asked: Sequence[ChecksRequested], experiments: Experiments) -> dict[str, CommandResult | None]:
    results = (outcome.checks.command for outcome in experiments.need(*asked))
    runs = zip(asked, results, strict=True)
    return {str(check.command): result for check, result in runs if not (result and result.passed)}
