import pickle
from dataclasses import replace
from itertools import cycle, islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.steps import bash, edit, flags, follow
from wakeline.services.guardian.signals import Assignment, FileEdit, StepHistory, ToolStep, observe

RED = "AssertionError: 3 != 4\n1 failed"


def repeated(steps, count):
    return list(islice(cycle(steps), count))


@pytest.mark.parametrize("length", [2, 3, 5, 8])
def test_a_cycle_is_named_after_three_rounds(length):
    round_ = [bash(f"cat {number}.py", f"text {number}") for number in range(length)]
    assert flags(round_ * 3) == [(3 * length, "cycle")]


def test_a_longer_cycle_is_no_progress():
    round_ = [bash(f"cat {number}.py", f"text {number}") for number in range(15)]
    assert flags(round_ * 2) == [(25, "no_progress")]


def test_a_cycle_that_goes_on_is_named_again_after_as_long_again():
    _, signals = follow(repeated([bash("ls", "a.py"), bash("pytest", RED, 1), bash("cat a.py", "x")], 27))
    assert [signal.number for signal in signals] == [9, 18, 27]
    assert signals[0].detail == "You ran `ls`, `pytest`, `cat a.py` in a cycle 3 times with the same results."


def test_times_durations_and_addresses_are_not_news():
    outputs = [f"2026-01-0{n} 10:00:0{n} <A at 0x7f00a{n}c0> /tmp/tmpa{n}x: ok in {n}.5s" for n in (1, 2, 3)]
    assert flags([bash("make", output) for output in outputs]) == [(3, "retry")]


def test_near_identical_failures_are_retries():
    commands = ["pip install left", "pip install -U left", "pip install  left"]
    assert flags([bash(command, "ERROR: no network", 1) for command in commands]) == [(3, "retry")]


def test_a_refused_edit_that_is_sent_again_is_a_retry():
    refused = ToolStep(
        0, "Edit", {"file_path": "a.py", "old_string": "x"}, "a.py: old_string is not there", is_error=True
    )
    assert flags([refused] * 3) == [(3, "retry")]


def test_searches_that_find_nothing_are_not_retries():
    assert flags([bash(f"grep -rn {word} src/app/billing --include=*.py", "", 1) for word in "abcde"]) == []


def test_the_same_error_after_five_different_edits():
    steps = [(edit("a.py", f"v{n}", f"v{n + 1}"), bash("pytest", f"a.py:{n}: {RED}", 1)) for n in range(5)]
    assert flags([step for pair in steps for step in pair]) == [(10, "same_error")]


@pytest.mark.parametrize(
    "results",
    [[(f"AssertionError: {n} != 0", 1) for n in range(20)], [("9 passed", 0)] * 20, [(RED, 1), ("9 passed", 0)] * 10],
    ids=["new failures", "refactoring", "test first"],
)
def test_an_edit_and_test_loop_is_left_alone(results):
    steps = [(edit("a.py", f"v{n}", f"v{n + 1}"), bash("pytest", *result)) for n, result in enumerate(results)]
    assert flags([step for pair in steps for step in pair]) == []


def test_one_command_that_gives_new_files_each_time_is_progress():
    trail, signals = follow([replace(bash("./next.sh"), tree=f"tree{n}") for n in range(30)])
    assert trail.progressed
    assert signals == []
    assert not observe(trail, replace(bash("./next.sh"), tree="tree3"), Assignment())[0].progressed


def test_edits_that_undo_each_other_twice():
    there, back = edit("a.py", "<", "<="), edit("a.py", "<=", "<")
    assert flags([there, back, there]) == []
    assert flags([there, back] * 4) == [(4, "undo"), (8, "undo")]


def test_stashing_to_compare_is_no_undo():
    away = replace(bash("git stash", "Saved"), edits=edit("a.py", "new", "old").edits)
    back = replace(bash("git stash pop", "Dropped"), edits=edit("a.py", "old", "new").edits)
    assert flags([away, bash("pytest a", "a"), back, away, bash("pytest b", "b"), back]) == []


def test_reading_everything_again_is_no_progress_unless_the_context_was_compacted():
    reads = [bash(f"cat {n}.py", f"text {n}") for n in range(10)]
    assert flags(reads + reads[::-1]) == [(20, "no_progress")]
    assert follow(reads[::-1], trail=follow(reads)[0].after_compaction())[1] == []


@pytest.mark.parametrize(
    "round_",
    [
        [ToolStep(0, "Monitor", {"id": "1"}, "status: running")],
        [ToolStep(0, "Monitor", {"id": "1"}, "status: running"), bash("cat build.log", "compiling")],
        [bash("sleep 5 && cat done", "cat: done: No such file", 1)],
        [bash("sleep 5"), bash("curl localhost", "Failed to connect", 7), bash("tail log", "starting")],
        [bash("./job show 7", "Status: queued")],
        [ToolStep(0, "write_stdin", {"session_id": 1, "chars": ""}, "")],
    ],
)
def test_waiting_on_a_job_is_no_loop(round_):
    assert flags(round_ * 30) == []


def test_watching_a_job_that_has_ended_is_a_retry():
    assert flags([ToolStep(0, "Monitor", {"id": "1"}, "status: completed (exit code 0)")] * 3) == [(3, "retry")]


def test_the_trail_stays_the_same_size():
    def work(first, last):
        return [replace(edit(f"lib/{n}.py", "", f"v{n}", "added"), tree=str(n)) for n in range(first, last)]

    early, _ = follow(work(1000, 1500))
    late, _ = follow(work(1500, 4000), trail=early)
    assert len(pickle.dumps(late)) < 1.05 * len(pickle.dumps(early))


@pytest.mark.parametrize("piece", ["1", "1.", " ", "\n", "'", '"\\', "<<a\n", "a=b ", "do not edit ", "remove ", "/"])
def test_a_flood_of_one_piece_of_text_is_survived(piece):
    text = piece * (200_000 // len(piece))
    change = FileEdit("tests/test_a.py", "modified", f"-def test_a():\n+{text}")
    step = ToolStep(1, "Bash", {"command": text}, text, exit_code=1, edits=(change,), said=text)
    trail, _ = observe(StepHistory(), step, Assignment(constraints=(text,), text=text, test_command=text))
    assert len(pickle.dumps(trail)) < 5000


texts = st.text(max_size=20) | st.sampled_from(["ls", "sleep 1", "pytest", RED, "\ud800", "`\x1b[2J"])
edits = st.builds(edit, texts, texts, texts, st.sampled_from(["added", "modified", "deleted"]))
steps = st.builds(bash, texts, texts, st.integers(0, 1)) | edits


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(steps, min_size=1, max_size=4), texts)
def test_evidence_is_one_short_printable_line(round_, rule):
    for signal in follow(round_ * 6, Assignment(("a/b.py",), (f"never run `{rule}`", "only change src/")))[1]:
        assert signal.detail.isprintable()
        assert len(signal.detail) < 800


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(texts, max_size=30), st.integers(0, 1))
def test_steps_that_all_give_new_output_are_never_a_loop(commands, code):
    assert flags([bash(command, f"Error in case_{n}", code) for n, command in enumerate(commands)]) == []
