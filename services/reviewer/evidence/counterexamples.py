"""Runs the reviewers' counterexamples on a change's new tree. Each one that still fails is a fault."""

from collections.abc import Sequence

from wakeline.contracts.workspace import ChecksRequested
from wakeline.services.kit.text import one_line
from wakeline.services.reviewer.evidence.experiments import Experiments
from wakeline.services.reviewer.evidence.tester import MAX_OUTPUTS, JudgementDraft


def with_counterexamples(
    judgement: JudgementDraft, commands: Sequence[str], experiments: Experiments
) -> JudgementDraft:
    """Raises `RunsNeeded`."""
    outcomes = experiments.need(*(ChecksRequested.of_command(experiments.split.mix.after, each) for each in commands))
    for command, outcome in zip(commands, outcomes, strict=True):
        result, name = outcome.checks.command, one_line(command, 200)
        if result and result.passed:
            judgement = judgement.with_notes([f"A reviewer's counterexample now passes: `{name}`"])
            continue
        output = f"\n\n{result.transcript}" if result and len(judgement.counterexamples) < MAX_OUTPUTS else ""
        judgement = judgement.with_fault(f"A reviewer's counterexample still fails: `{name}`", output)
        judgement = judgement.model_copy(update={"counterexamples": (*judgement.counterexamples, command)})
    return judgement
