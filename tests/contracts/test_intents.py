import pytest

from wakeline.contracts.ask import named_session, plain_intent


@pytest.mark.parametrize(
    ("text", "intent"),
    [
        ("Status?", "status"),
        ("what is the status of session 4k2m", "status"),
        ("What is the current status of my sessions?", "status"),
        ("Please resume the last session.", "resume"),
        ("resume 4k2mzz", "resume"),
        ("Add a status endpoint", None),
        ("status page", None),
        ("resume uploads", None),
        ("continue the refactoring", None),
        ("don't resume", None),
    ],
)
def test_only_a_text_that_is_nothing_but_the_request_needs_no_model(text, intent):
    assert plain_intent(text) == intent


def test_a_word_is_not_taken_for_a_session():
    assert (named_session("resume 4K2M"), named_session("what happened")) == ("4k2m", "")
