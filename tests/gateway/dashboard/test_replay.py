import pytest

from tests.gateway.dashboard.transcripts import OPENING, completed, edited, said, used
from tests.gateway.story import ENDED, envelopes, forked, replied, started
from wakeline.contracts.conductor import TaskMoved
from wakeline.contracts.session import CancelRequested
from wakeline.gateway.dashboard import replay
from wakeline.gateway.dashboard.comparison import compare
from wakeline.gateway.dashboard.replay import KEYFRAME_EVERY, ReplayIndex
from wakeline.gateway.views import session
from wakeline.gateway.views.cached_session import CachedSession


def indexed(history):
    cached = CachedSession(extensions={ReplayIndex: ReplayIndex()})
    for envelope in history:
        cached.add(envelope)
    return cached.extension(ReplayIndex)


def step(number, command="ls"):
    return [replied(0.25), used(str(number), command=command), completed(str(number)), edited(str(number))]


def test_the_view_at_every_event_is_the_fold_up_to_it():
    moves = [TaskMoved(task_id="T1", phase=phase) for phase in ("checking", "queued")]
    history = envelopes(*OPENING, *[replied(0.25), *moves] * (KEYFRAME_EVERY // 2))
    index = indexed(history)

    expected = session.SessionState()
    for position, envelope in enumerate(history):
        expected = session.evolve(expected, envelope)
        assert index.view_at(position) == expected.view


def test_a_frame_holds_nothing_from_later_and_stays_small_in_a_long_session():
    index = indexed(envelopes(*OPENING, *(event for number in range(1200) for event in step(number)), said("The end")))

    early, late = replay.frame(index, 6, None), replay.frame(index, index.last, None)

    assert [edit.seq for edit in early.changes.edits] == [7]
    assert max(card.envelope.seq for card in early.cards) <= 7
    assert (early.costs, late.costs) == ([("m", 0.25)], [("m", 300)])
    assert (early.previous, early.next) == (0, 10)
    assert len(late.cards) <= replay.CONVERSATION_EVENTS
    assert len(late.changes.edits) + late.changes.earlier_edits == 1200
    assert len(replay.tracks(index)[1].marks["edit"]) <= replay.SLOTS + 1


@pytest.mark.parametrize("cancelled", ["s1", "s2"])
def test_each_ending_in_a_fork_says_whether_its_own_session_was_cancelled(cancelled):
    events = {"s1": [started()], "s2": [forked()]}
    events[cancelled].append(CancelRequested(by="ana"))
    owned = [(name, event) for name, own in events.items() for event in (*own, ENDED)]
    history = envelopes(*(event for _, event in owned))
    index = indexed(
        each.model_copy(update={"session_id": name}) for each, (name, _) in zip(history, owned, strict=True)
    )

    cards = replay.frame(index, index.last, None).cards

    assert {card.envelope.session_id: card.line.words for card in cards if card.envelope.event == ENDED} == {
        name: f"Session ended as {'cancelled' if name == cancelled else 'failed'}" for name in events
    }


def test_a_fork_is_compared_from_the_last_shared_event_and_parts_at_the_first_call_that_differs():
    shared = [*OPENING, *step(1)]
    parent = indexed(envelopes(*shared, *step(2), *step(3, "make"), *step(4)))
    fork = indexed(envelopes(*shared, forked(), *step(2), *step(3, "pytest")))

    found = compare(parent, fork)

    assert found.shared.seq == len(shared)
    assert [(side.steps, side.cost_usd) for side in (found.parent, found.fork)] == [(3, 0.75), (2, 0.5)]
    assert (found.first_difference.parent.words, found.first_difference.fork.words) == ("Bash make", "Bash pytest")
