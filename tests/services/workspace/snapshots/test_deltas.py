import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wakeline.contracts.base import Refused
from wakeline.contracts.workspace import CopiedRange
from wakeline.event_store.secrets import Secrets
from wakeline.services.workspace.snapshots.deltas import Patched, to_delta
from wakeline.services.workspace.snapshots.long_lines import with_short_lines

LINES = [f"line {number} of a long file\n".encode() for number in range(100)]
SECRET = "swordfish-1234-swordfish"
NOISE = random.Random(0).randbytes(1_000_000)
ONE_LINE = json.dumps([{"id": n, "token": NOISE[n * 20 :][:20].hex()} for n in range(15_000)]).encode()
parts = [b"a", b"\n", b"\r\n", b"\0", b"x" * 700, b"y" * 700 + b"\n", NOISE[:5000], ONE_LINE[:9000], SECRET.encode()]
versions = st.lists(st.sampled_from(parts)).map(b"".join)


def delta_of(content, previous, *secrets):
    return to_delta(content, lambda: previous, Secrets(secrets))


def flipped(content, *places):
    changed = bytearray(content)
    for place in places:
        changed[place] ^= 1
    return bytes(changed)


@given(st.lists(versions, max_size=5), st.sampled_from([(), (SECRET,)]))
def test_a_file_is_what_it_owns_with_what_it_borrows_and_owns_no_secret(contents, secrets):
    file = Patched(previous := SECRET.encode())
    for content in contents:
        if (delta := delta_of(content, previous, *secrets)) is None:
            assert secrets and SECRET.encode() in content and SECRET.encode() not in previous
            continue
        file.apply(delta.own, delta.borrowed)
        previous = content

        assert bytes(file) == content
        assert not secrets or SECRET.encode() not in delta.own


def test_an_edit_stores_the_whole_of_its_lines_and_no_others():
    edited = [*LINES[:40], b"line 40 of token-1234 a long file\n", *LINES[41:]]

    assert delta_of(b"".join(edited), b"".join(LINES)).own == edited[40]
    assert delta_of(b"".join([*LINES, b"one more\n"]), b"".join(LINES)).own == b"one more\n"


@pytest.mark.parametrize(
    "content",
    [ONE_LINE, NOISE, NOISE.hex().encode(), bytes(10**6), b"".join(LINES) * 400, SECRET.encode() + ONE_LINE],
    ids=["one line", "binary", "one word", "zeros", "repeated lines", "with a secret"],
)
@pytest.mark.parametrize(
    "change",
    [
        lambda old: flipped(old, 400_000),
        lambda old: flipped(old, 30, 300_000, -1),
        lambda old: b"new" + old[:500_000] + b"more" + old[500_000:] + b"end",
        lambda old: b"new" + old[:100_000] + old[600_000:] + b"end",
        lambda old: old[500_000:] + old[:500_000],
    ],
    ids=["a byte", "three places", "insertions", "a large deletion", "a move"],
)
def test_a_small_change_to_a_large_file_stores_little(content, change):
    delta = delta_of(changed := change(content), content, SECRET)
    (file := Patched(content)).apply(delta.own, delta.borrowed)

    assert bytes(file) == changed
    assert len(delta.own) + 60 * len(delta.borrowed) < 20_000


def test_a_word_that_is_edited_or_near_an_edit_is_stored_whole_or_not_at_all():
    for place in range(5000, 5080):
        own = delta_of(changed := flipped(ONE_LINE, place), ONE_LINE).own
        start = changed.index(own)

        assert start + 200 < place < start + len(own) - 200
        assert changed[start - 1 : start] == own[-1:] == b'"'


def test_a_snapshot_cannot_borrow_without_end():
    with pytest.raises(Refused, match="over 100 MB"):
        Patched(bytes(10**7)).apply(b"", [CopiedRange(offset=0, source_offset=0, length=10**7)] * 20)


def test_a_patch_shows_what_changed_in_a_long_line_and_counts_the_rest():
    old = ONE_LINE.decode()
    new = old.replace('"id": 4000,', '"id": "é",').replace('"id": 9000,', '"id": null,')
    lines = ["@@ -1,3 +1,4 @@", f" {old}", f"-{old}", f"+{new}", f"+{old[::-1]}", "+" + "short " * 1000, ""]

    heading, context, removed, added, unrelated, *rest = with_short_lines("\n".join(lines), is_judged=False).split("\n")

    assert [heading, *rest] == [lines[0], *lines[5:]]
    assert '"id": 4000,' in removed and '"id": "é",' in added and '"id": null,' in added
    assert added.count("unchanged bytes ...]") == 3 and max(map(len, (context, removed, added))) < 1500
    assert unrelated.startswith(lines[4][:10_000]) and unrelated.endswith("more bytes ...]")


START, HIDDEN, END = NOISE[:20_000].hex(), f"{'a' * 5000};skip();{'b' * 5000}", NOISE[20_000:40_000].hex()


@pytest.mark.parametrize(
    "lines",
    [
        [f"+{START}{HIDDEN}"],
        ["-" + START, f"+{START}{END}{HIDDEN}"],
        [f"-{HIDDEN}", " live code:", f"+{HIDDEN}"],
        [f"-{START}{HIDDEN}{END}", f"+{START}{HIDDEN}{END}{HIDDEN}{START}"],
    ],
    ids=["in a new line", "after a large change", "in a line that moved", "in a copy"],
)
def test_a_patch_that_is_judged_hides_no_change(lines):
    assert "skip()" in with_short_lines("\n".join(lines), is_judged=True).split("\n")[-1]
