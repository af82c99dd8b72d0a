"""A batch's events, and those of its sessions, with only the fields that a test cares about."""

from wakeline.contracts.batches import BatchItemAdded, BatchItemStarted, BatchItemStopped, Work
from wakeline.contracts.evidence import ClaimResult, Evidence
from wakeline.contracts.reviewer import ReviewSubmitted
from wakeline.contracts.session import SessionEnded
from wakeline.contracts.worker import StartRequest

HOLDS = ClaimResult(holds=True, sentence="It holds.")


def added(item_id, goal="Fix it", **work):
    return BatchItemAdded(
        item_id=item_id, work=Work(request=StartRequest(goal=goal, repo="/project"), **work), by="test"
    )


def begun(item_id, session_id):
    return BatchItemStarted(item_id=item_id, session_id=session_id, allowance_usd=1)


def stopped(item_id, **fields):
    return BatchItemStopped(item_id=item_id, **{"epoch": 1, **fields})


def ended(outcome="verified", *, not_shown=None, **fields):
    shown = ClaimResult(holds=False, sentence=not_shown) if not_shown else HOLDS
    evidence = Evidence(green=HOLDS, kept=HOLDS, shown=shown, connected=HOLDS)
    return SessionEnded(outcome=outcome, **{"reasons": evidence.lines, "evidence": evidence, **fields})


def doubted(text):
    review = {"review_id": "r", "stage": "peer", "model": "b", "verdict": "approve", "comments": ""}
    return ReviewSubmitted(task_id="T1", concerns=[text], **review)
