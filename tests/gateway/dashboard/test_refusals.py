import ast
import re
from pathlib import Path

import pytest
from pydantic import ValidationError

from tests.gateway.dashboard.browsing import HOSTILE
from wakeline.contracts import memory_api
from wakeline.contracts.ask import Ask
from wakeline.contracts.base import Refused
from wakeline.gateway.dashboard.markup import with_code
from wakeline.gateway.dashboard.refusals import REMEDIES, as_sentence, page_problem

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize(
    ("model", "body", "words"),
    [
        (Ask, {"text": "a", "repo": "here"}, "Repository: it must be a full path, or an https address."),
        (Ask, {"text": "a", "base": "\0"}, "Base: it is not in a form that this field takes."),
        (Ask, {"text": "a", "budget_usd": -1}, "Budget: it must be more than 0."),
        (Ask, {}, "Text: it is empty."),
        (
            memory_api.Sampling,
            {"task_type_regex": "a", "min_samples": "x"},
            "Fewest samples: it must be a whole number.",
        ),
    ],
)
def test_a_field_that_is_not_valid_is_named_in_words(model, body, words):
    with pytest.raises(ValidationError) as raised:
        model(**body)
    assert page_problem(raised.value).detail == words


@pytest.mark.parametrize(
    ("detail", "words"),
    [
        ("repo: name the repository", "Repository: name the repository."),
        ("task_type_regex is not a regular expression: x", "Tasks to match: it is not a regular expression: x."),
        ("there is no item 'Q9'; `wakeline queue list` shows them", "There is no item 'Q9'."),
        ("its commit is gone; name a clone that has it with --repo", "Its commit is gone."),
        ("it is shallow; run `git fetch --unshallow`", "It is shallow; run `git fetch --unshallow`."),
        ("there is no profile 'a; b --c'", "There is no profile 'a; b --c'."),
        ("my notes.png: it is not a PNG", "my notes.png: it is not a PNG."),
    ],
)
def test_a_refusal_keeps_its_cause_and_loses_the_flags(detail, words):
    assert page_problem(Refused("invalid", detail)).detail == words


def texts_in(path):
    """Each string in a source file, with an X for what is filled in."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.JoinedStr):
            yield "".join(part.value if isinstance(part, ast.Constant) else "X" for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


def test_each_rewording_is_of_something_that_is_still_said():
    paths = [path for folder in ("contracts", "services", "gateway/views") for path in (ROOT / folder).rglob("*.py")]
    telling = [path for path in paths if re.search(r" --[a-z]|`wakeline |Refused\(", path.read_text())]
    said = "\n".join(text for path in telling for text in texts_in(path))
    assert [advice for advice in REMEDIES if not re.search(advice, said)] == []
    assert "--" not in as_sentence("no model is configured: pass --model, or run `wakeline init`")


def test_backticks_make_code_and_nothing_else_makes_html():
    assert with_code("Run `a <b> \\1`, ``` or `") == "Run <code>a &lt;b&gt; \\1</code>, ``` or `"
    assert re.findall("<[^>]*>", with_code(f"{HOSTILE} `{HOSTILE}`")) == ["<code>", "</code>"]
