import pytest

from tests.gateway.story import ENDED, created, envelopes, gate, started
from wakeline.contracts.base import Refused
from wakeline.contracts.model.commands import AnswerGate, SendMessage, decide
from wakeline.contracts.model.fold import fold
from wakeline.gateway.telegram import cards
from wakeline.gateway.views import session as view
from wakeline.gateway.views.wording import branch_command


def history_of(*events):
    return envelopes(started(), created("T1"), created("T2"), *events)


def session_of(*events):
    return view.fold(history_of(*events)).view


@pytest.mark.parametrize(
    ("askers", "fields", "answered"),
    [
        (["T1"], {}, "q0"),
        (["T1"], {"may_answer": False}, None),
        (["T1"], {"may_answer": False, "task_id": "T1"}, None),
        (["T1"], {"task_id": "T2"}, None),
        (["T1", "T2"], {}, None),
        (["T1", "T2"], {"task_id": "T2"}, "q1"),
        (["T1", "T1"], {"task_id": "T1"}, None),
    ],
)
def test_a_message_answers_only_a_lone_question_and_only_if_it_may(askers, fields, answered):
    session = fold(history_of(*(gate(f"q{n}", "question", task_id=task_id) for n, task_id in enumerate(askers))))

    assert getattr(decide(SendMessage(text="Blue", **fields), session)[0], "gate_id", None) == answered


@pytest.mark.parametrize("comment", ["", " \t\r\n", "\u00a0\u3000"])
def test_no_rejection_without_a_reason_can_end_a_session(comment):
    session = fold(history_of(*(gate(kind, kind) for kind in ("plan", "final", "task", "host", "question"))))

    def reject(gate_id):
        return decide(AnswerGate(gate_id=gate_id, approved=False, comment=comment), session)[0]

    for name in ("plan", "final"):
        with pytest.raises(Refused, match=r"needs a reason.*wakeline cancel s1"):
            reject(name)
    assert not any(reject(name).approved for name in ("task", "host", "question"))


def test_the_way_to_a_branch_is_shown_only_when_work_is_left_over():
    ended = session_of(ENDED)

    def with_task(phase, branch):
        task = ended.tasks[0].model_copy(update={"phase": phase, "workspace_id": "w"})
        return ended.model_copy(update={"tasks": (task,), "ending": ENDED.model_copy(update={"branch": branch})})

    assert branch_command(ended) is None
    assert branch_command(with_task("done", "b")) is None
    assert (
        branch_command(with_task("done", None)) == branch_command(with_task("cancelled", "b")) == "wakeline branch s1"
    )
    assert "wakeline branch s1" in cards.status(with_task("failed", None)).text


def test_the_telegram_button_that_cancels_a_task_says_so_and_its_confirmation_names_the_same_gate():
    asked = gate("T1.ask", "question", task_id="T1", by_guardian=True)
    _, no = cards.gate("s1", asked, "").buttons
    (yes,) = cards.confirmation(session_of(asked), asked, no).buttons

    assert (no.label, yes.label, yes.gate) == ("Cancel the task", "Yes, cancel it", cards.gate_key(asked))
