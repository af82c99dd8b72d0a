"""The commands that reviewers showed to fail. Each belongs to the session, so no new plan or coder can shed it."""

from dataclasses import dataclass

from wakeline.contracts.conductor import GateAnswered, GateOpened
from wakeline.contracts.frozen import replace
from wakeline.contracts.reviewer import ReviewSubmitted


@dataclass(frozen=True)
class Counterexample:
    command: str
    review: ReviewSubmitted
    waiver: GateAnswered | None = None


Counterexamples = tuple[Counterexample, ...]


def after_review(known: Counterexamples, review: ReviewSubmitted) -> Counterexamples:
    return (*known, Counterexample(review.counterexample.command, review)) if review.counterexample else known


def after_answer(known: Counterexamples, gate: GateOpened, answer: GateAnswered) -> Counterexamples:
    """Only a person waives, and only what their gate showed them."""
    if answer.automatic or not answer.approved:
        return known
    return tuple(replace(each, waiver=answer) if each.command in gate.counterexamples else each for each in known)
