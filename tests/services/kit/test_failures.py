import os
import re

import pytest

from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.failures import HINTS, SAVED, SIGNS, clip_output, failures_in, with_note
from wakeline.services.workspace.inside.capture import MAX_FOLDER_BYTES, Capture, make_room
from wakeline.services.workspace.sandboxes.output import Output, shown

PASSES = """tests/test_errors.py::test_error_is_raised[ValueError: FAILED] PASSED [ 10%]
test_error (t.ErrorTest.test_error) ... ok
    ✓ throws TypeError: when it failed (1 ms)
ok 7 - error: 1 failed
    --- PASS: TestError/FAIL (0.00s)
test errors::panics_on_error ... ok
"""
NOISE = (PASSES + "ERROR retrying after 5 s\n") * 700
FAILURES = {
    "pytest": "______ test_total ______\n\n>       assert total() == 3\nE       assert 'FAILED' == 'PASSED'",
    "unittest": 'ERROR: test_a (t.A.test_a)\n---\nTraceback (most recent call last):\n  File "t.py", line 3\nOSError',
    "jest": "  ● cart adds\n\n    expect(received).toBe(expected)\n\n    Expected: 3\n    Received: 2",
    "vitest": " \x1b[41m FAIL \x1b[49m a.test.js > adds\nAssertionError: expected 2 to be 3",
    "mocha": "  1) cart\n       adds:\n     AssertionError [ERR_ASSERTION]: 2 == 3",
    "node": "not ok 301 - adds\n  ---\n  duration_ms: 0.3\n  failureType: 'testCodeFailure'\n  error: 'wrong'",
    "go": "    a_test.go:9: got 2\n--- FAIL: TestAdds (0.00s)",
    "go build": "./a.go:3:9: undefined: total",
    "cargo": "---- adds stdout ----\nthread 'adds' panicked at src/lib.rs:3:5:\n  left: 2\n right: 3",
    "rustc": "error[E0308]: mismatched types\n --> src/lib.rs:1:25",
    "gcc": "a.c:151:29: error: 'total' undeclared (first use in this function)\n  151 | return total;",
    "tsc": "a.ts(1,1): error TS2304: Cannot find name 'total'.",
    "eslint": "/r/a.js\n  1:1  error  'total' is not defined  no-undef",
    "ruff": "F821 Undefined name `total`\n --> a.py:1:7",
    "a long line": f"{'.' * 5000} Segmentation fault {'.' * 5000}",
}


def captured(text):
    capture, content = Capture(2**16, {"hints": HINTS, "patterns": SIGNS}), text.encode()
    for start in range(0, len(content), 50_000):
        capture.add(content[start : start + 50_000])
    (_, head), *excerpts, (offset, tail) = capture.pieces()
    return shown(Output(head, offset - len(head), tail, excerpts), Secrets(), 16_000)


@pytest.mark.parametrize("runner", FAILURES)
def test_a_failure_in_the_middle_survives_each_cut_with_the_lines_around_it(runner):
    first = captured(f"start\n{NOISE}{FAILURES[runner]}\n{NOISE}end")
    later = clip_output(with_note(first, f"{SAVED}/tmp/a.log.]"), 1500)

    for text, limit in ((first, 16_000), (later, 1500)):
        assert re.sub(r"\x1b\[\d+m", "", FAILURES[runner]).strip(".") in text and len(text) <= limit
        assert text.startswith("start\n") and text.endswith("\nend")
    assert "/tmp/a.log" in later


def test_a_flood_of_one_failure_hides_no_other():
    flood = "".join(f"FAILED test_a[{number}]\n" for number in range(20_000))
    assert "KeyError: 'rare'" in captured(f"{flood}KeyError: 'rare'\n{flood}")


def test_passing_tests_are_no_failures_whatever_their_names():
    assert failures_in(PASSES, 1000) == ""


def test_the_oldest_saved_outputs_make_room_for_a_new_one(tmp_path):
    for age in range(3):
        with (tmp_path / str(age)).open("wb") as file:
            file.truncate(MAX_FOLDER_BYTES // 3)
        os.utime(tmp_path / str(age), (0, 9 - age))
    make_room(str(tmp_path), MAX_FOLDER_BYTES // 3)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["0", "1"]
