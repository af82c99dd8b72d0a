import codecs
import time
from datetime import UTC, datetime

import pytest

from wakeline.cli.queue_input import MAX_FILE_BYTES, deadline_of, read_goals
from wakeline.contracts.base import Refused

NOW = datetime(2030, 3, 30, 21, 0, tzinfo=UTC)
"""22:00 in Berlin, on the night in which its clocks go forward."""


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("text", "goals"),
    [
        ("One\n\nTwo  \n", ["One", "Two"]),
        ("# Tonight\n- [ ] One\n- [x] Done\n  long ago\n* Two\n3. Three\n-\n", ["One", "Two", "Three"]),
        ("One\n  and more\n#12 is broken\n--help is wrong", ["One\n  and more", "#12 is broken", "--help is wrong"]),
        ("---\n# One\n\n- a\n- b\n--- \nTwo\n---\n", ["# One\n\n- a\n- b", "Two"]),
        ("# Tonight\n  - One\n    more\n  + Two\n  + [x] Done\n", ["One\n    more", "Two"]),
        ("Tonight\n===\n<!-- Not\nthis -->\n- One\n\n* * *\n- Two\n", ["One", "Two"]),
        (
            "- Parse\n```yaml\n---\n# a\nb: 1\n```\n```c``` fails",
            ["Parse\n```yaml\n---\n# a\nb: 1\n```", "```c``` fails"],
        ),
        ("<!-- Soon --> One\nTwo\n<!-- Not this --> \n", ["<!-- Soon --> One", "Two"]),
        ("One\n~~~\n---\n~~~\n---\nTwo", ["One\n~~~\n---\n~~~", "Two"]),
    ],
)
def test_a_file_gives_the_same_goals_however_it_was_saved(tmp_path, text, goals, ending):
    (file := tmp_path / "goals").write_bytes(codecs.BOM_UTF8 + text.replace("\n", ending).encode())

    assert read_goals(str(file)) == goals


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "cannot be read"),
        (b"# Nothing\n", "has no goals"),
        ("One".encode("utf-16"), "UTF"),
        (b"Go\n" * 1001, "at most 1,000"),
        (b"x" * (MAX_FILE_BYTES + 1), "over the limit"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, content, words):
    if content:
        (tmp_path / "goals").write_bytes(content)

    with pytest.raises(Refused, match=words):
        read_goals(str(tmp_path / "goals"))


@pytest.fixture
def in_berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("23:00", "30 22:00"),
        ("7:00", "31 05:00"),
        ("22:00", "31 20:00"),
        ("8h", "31 05:00"),
        ("1h30m", "30 22:30"),
        ("2030-03-31T07:00", "31 05:00"),
        ("2030-03-31 07:00Z", "31 07:00"),
    ],
)
def test_a_deadline_is_by_this_machine_s_clock(in_berlin, text, utc):
    assert f"{deadline_of(text, NOW).astimezone(UTC):%d %H:%M}" == utc


@pytest.mark.parametrize("text", ["", "7", "25:00", "-1h", "soon"])
def test_a_deadline_that_is_no_time_is_refused(text):
    with pytest.raises(Refused, match="is not a time"):
        deadline_of(text, NOW)
