import pytest

from wakeline.services.planner.routing import by_its_wording


@pytest.mark.parametrize(
    ("text", "intent"),
    [
        ("Add a status endpoint", "code"),
        ("Please make uploads resume\nafter a crash.", "code"),
        ("Where is the status code set?", "research"),
        ("How does rounding work?", "research"),
        ("How is my last session going?", "status"),
        ("What happened?", None),
        ("Update me on the status", None),
        ("Add a cache, or not?", None),
        ("Don't add anything", None),
        ("Pick up where you left off", None),
    ],
)
def test_without_a_model_only_a_plain_order_or_question_is_routed(text, intent):
    assert by_its_wording(text) == intent
