import pytest
from hypothesis import given
from hypothesis import strategies as st

from wakeline.contracts.base import Refused
from wakeline.contracts.workspace import CopiedRange
from wakeline.event_store.secrets import Secrets
from wakeline.services.workspace.snapshots.storage import apply_delta, to_delta

LINES = [f"line {number} of a long file\n".encode() for number in range(100)]
pieces = st.lists(st.sampled_from([b"a", b"b", b"\n", b"\r\n", b"\0", b"x" * 700, b"y" * 700 + b"\n"])).map(b"".join)


def parts_of(content, previous):
    return to_delta(content, lambda: previous, Secrets())


@given(pieces, pieces, pieces, pieces)
def test_a_file_is_what_it_owns_with_what_it_borrows(head, old, new, tail):
    parts = parts_of(head + new + tail, head + old + tail)

    assert apply_delta(parts.own, parts.borrowed, head + old + tail) == head + new + tail


def test_an_edit_stores_the_whole_of_its_lines_and_no_others():
    edited = [*LINES[:40], b"line 40 of token-1234 a long file\n", *LINES[41:]]

    assert parts_of(b"".join(edited), b"".join(LINES)).own == edited[40]
    assert parts_of(b"".join([*LINES, b"one more\n"]), b"".join(LINES)).own == b"one more\n"


def test_a_snapshot_cannot_borrow_without_end():
    with pytest.raises(Refused, match="over 100 MB"):
        apply_delta(b"", [CopiedRange(offset=0, source_offset=0, length=10**7)] * 20, bytes(10**7))
