import pytest

from wakeline.services.conductor.opening.follow_up_words import is_small, kind_asked_for

KINDS = {
    "docs": [
        "Add a docstring",
        "Please also add docstrings to add, sub and mul.",
        "Fix the typo in the README",
        "Add a comment that explains why it fails on zero",
        "Update README.md with the new flag",
        "Add a changelog entry. Thanks!",
        "docs: mention the flag",
        "Fix the link in docs/install.md",
        "Explain the sign in a comment",
        "1. Add a docstring\n2. Update the docs",
    ],
    "refactor": ["rename x", "Can you rename `tmp` to `total`?", "Extract the loop into a helper, and add a docstring"],
    "test": ["Add a test for negative numbers"],
    "fix": [
        "Fix add",
        "Rename x to y and fix the crash",
        "Fix the docstring parser",
        "Fix the typo in the error message",
    ],
    None: [
        "Also accept ISO dates",
        "Rename x and handle None",
        "Refactor add to fix the bug",
        "Add a docstring; it crashes on None",
        "Add a retry helper for failed requests",
        "Simplify the rounding to always round up",
        "Refactor add to cache",
        "Reformat dates as ISO 8601",
        "Inline images in the email",
        "Remove unused accounts after 30 days",
        "Rename the --out flag to --output",
        "Rename x and log",
        "Add a test mode",
        "Extract the date from the header",
        "Benenne x um",
        "...",
    ],
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_kind_that_needs_no_new_test_is_given_only_where_every_clause_asks_for_one(kind):
    assert {text: kind_asked_for(text) for text in KINDS[kind]} == dict.fromkeys(KINDS[kind], kind)


def test_a_request_is_small_unless_it_is_long_lists_much_or_asks_for_a_plan():
    assert is_small("Show the user's plan") and is_small("Do:\n- a\n- b\n- c")
    for text in ("word " * 200, "1. a\n2. b\n3. c\n4. d", "Add accounts. Plan it first.", "Please redesign the API"):
        assert not is_small(text), text
