import pytest

from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.text import clip
from wakeline.services.workspace.sandboxes.output import Output, shown
from wakeline.services.workspace.snapshots.placeholders import ANY_CLIP, Placeholders, shown_in
from wakeline.services.workspace.tools.text_files import numbered, shortened

LINES = [f"line {number} of a long file" for number in range(3000)]
LONG, WIDE = "\n".join(LINES), "data = " + "x" * 50_000
SECRETS = Secrets(["hunter2-hunter2"])
CUT = "[... 1,500 more characters]"


def gained(before, after, *, read="", repository=""):
    placeholders = Placeholders(shown_in(read), SECRETS.mask, repository.__contains__)
    return placeholders.find_new(after.encode(), lambda: before and before.encode())


CUT_TEXTS = {
    "page": (LONG, numbered(LINES)),
    "long line": (WIDE, numbered([WIDE])),
    "grep": (WIDE, shortened(WIDE, 400)),
    "clip": (LONG, clip(LONG, 1000)),
    "output": (LONG, shown(Output(LONG[:900].encode(), 5000, LONG[-900:].encode()), SECRETS, 1000)),
    "redraws": (LONG, shown(Output(LONG.replace("\n", "\r").encode()), SECRETS, 1000)),
    "exit code": ("a = 1\n", "a = 1\n[Exit code 0]"),
    "mask": ("key = hunter2-hunter2\n", "key = [secret]\n"),
}


@pytest.mark.parametrize("kind", CUT_TEXTS)
def test_each_mark_is_found_when_it_is_copied_back(kind):
    whole, cut = CUT_TEXTS[kind]

    assert gained(whole, cut.replace("\n", "\r\n"), repository=cut), "into its own file, whoever showed it"
    assert gained(None, cut, read=cut), "into another file"
    assert not gained(cut, f"# More.\n{cut}", read=cut), "a file that really holds it can be edited"
    assert not gained(None, cut, read=cut, repository=cut), "and moved"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (None, f'assert cut.endswith("{CUT}")\n'),
        (LONG, f"A long line ends with `{CUT}`.\n"),
        (None, "For example:\n\n```\na\n[... 12 characters left out ...]\nb\n[Exit code 0]\n```\n"),
        (clip(LONG, 1000), clip(LONG.upper(), 900)),
        ("key = hunter2-hunter2\n", "key = vault[secret]\n"),
    ],
    ids=["a test", "prose", "an example", "a golden file", "code"],
)
def test_text_that_only_looks_like_a_mark_is_let_through(before, after):
    assert not gained(before, after, read=f'     7\t    assert "{CUT}"\n[secret]')


def test_after_a_compaction_any_clip_may_have_been_shown():
    placeholders = Placeholders({ANY_CLIP}, SECRETS.mask, lambda _: False)
    assert placeholders.find_new(clip(LONG, 1000).encode(), lambda: None)
